"""Find rims that face each other, and span the holes between them."""

from dataclasses import dataclass

import numpy as np

from voxbayes.boundaries.evidence import Evidence
from voxbayes.boundaries.measure import interpolate
from voxbayes.boundaries.pairs import Pairs
from voxbayes.boundaries.parameters import BoundaryParameters
from voxbayes.boundaries.pooling import Pooling, pool
from voxbayes.boundaries.rivals import strongest_rival
from voxbayes.boundaries.sites import NOBODY, OUTSIDE, Sites, cell_at, misfit
from voxbayes.kernels import inlined, kernel
from voxbayes.threads import over_slabs

_RIMS_PER_TASK = 1024
_POINT_SPACING = 0.7
_LEAST_FACING = 0.4
_BOW_STEP = 0.06
"""Of its width: a rib is tried bowed by up to two such steps each way."""
_BOW_COST = 0.2
_RIDGE_SUPPORT = 0.5
_CLEAR_CELLS = 3
_MOST_ENERGY = 2.5
_STIFF = Pooling(slack=2.0, bend=0.5, own_weight=1.0, self_reliance=np.inf, tilt=1.0)


@dataclass(frozen=True, eq=False)
class Membranes:
    """One row for each cell that a membrane crosses.

    Attributes:
        sites: Its patch there, with the wide filters' strength along its rib.
        rims: The two sites, (n, 2), that hold that rib.
        energy: The rib's.
        width: The rib's length in cells.
    """

    sites: Sites
    rims: np.ndarray
    energy: np.ndarray
    width: np.ndarray


def span_holes(
    sites: Sites, pairs: Pairs, sure: np.ndarray, evidence: Evidence, parameters: BoundaryParameters
) -> Membranes:
    """Throw a rib from each rim of the `sure` sites to the rim that it best continues into."""
    blank, widest = evidence.blank, max(parameters.widest_gap_cells, 1)
    rim, outward = _rims(sites, pairs, sure, parameters.ndim)
    # Rims are sorted into boxes as wide as the widest gap, so a partner is in a touching box.
    boxes = (np.array(blank.shape) // widest + 3).astype(np.int64)
    index = (sites.position[rim] // widest + 1).astype(int)
    box = np.ravel_multi_index(tuple(index.T), tuple(boxes), "clip")
    order = np.argsort(box, kind="stable")
    rim, outward, box = rim[order], outward[order], box[order]
    starts = np.searchsorted(box, np.arange(boxes.prod() + 1))

    ends, sheets = sites[rim], sites[sure]
    taken = sheets.owners(blank)
    step, ridge = evidence.noises[0], evidence.noises[-1]
    cells = ends.cells(blank.shape)
    units = np.column_stack([n.channel.gain.ravel()[cells] / n.at(ends) for n in (step, ridge)])
    # Speckle looks more like a ridge than like a step, so a ridge must be stronger to count.
    units[:, 1] *= 0 if ridge is step else _RIDGE_SUPPORT
    costs = (
        widest,
        parameters.membrane_cost,
        parameters.membrane_stretch,
        parameters.membrane_bend,
        parameters.membrane_kink,
        parameters.membrane_shear,
    )
    pull = float(parameters.membrane_pull)
    images = step.channel.grey, ridge.channel.grey

    def ribs(start: int, stop: int) -> np.ndarray:
        partner, energy = np.empty(stop - start, np.int64), np.empty(stop - start)
        _match(ends.rows, outward, box, starts, boxes, np.array(costs), partner, energy, start)
        points = np.empty((len(partner) * int(widest / _POINT_SPACING + 1), 12), np.float32)
        used = _bow(ends.rows, partner, energy, taken, *images, units, pull, points, start)
        return points[:used].copy()

    points = np.concatenate(over_slabs(ribs, len(rim), _RIMS_PER_TASK) or [ribs(0, 0)])
    points = points[Sites(points).strongest_in_each_cell(blank.shape)]
    # Relaxing the ribs against each other and the rims makes one stiff membrane of them.
    ends.strength[:] = 1
    held = Sites(points[:, :8]) + ends
    patches = Sites(pool(held, held.owners(blank), (1.5, 1.5), _STIFF).rows[: len(points)])
    patches.strength[:] = points[:, 6]

    # A membrane beside a sure sheet is a tent over a crease, not a patch over a hole.
    beside = strongest_rival(patches, sheets, taken, (-_CLEAR_CELLS, _CLEAR_CELLS), 0.3)[0] > 0
    free = (taken.ravel()[patches.cells(blank.shape)] == NOBODY) & ~beside
    kept = patches.strongest_in_each_cell(blank.shape)
    kept = kept[free[kept]]
    patches, (chance, _, support, width, *holders) = patches[kept], points[kept, 6:].T
    patches.strength[:] = support
    return Membranes(patches, rim[np.column_stack(holders).astype(int)], -np.log(chance), width)


def _rims(sites: Sites, pairs: Pairs, sure: np.ndarray, ndim: int) -> tuple[np.ndarray, np.ndarray]:
    """The sure sites whose sure neighbours lie to one side, and the unit vectors away from them."""
    share = sure[pairs.other] / np.maximum(pairs.total(sure[pairs.other]), 1)[pairs.site]
    centre = sites.position.T
    for _ in range(2):
        centre = np.array([pairs.total(share * axis[pairs.other]) for axis in centre])
    outward = sites.position - centre.T
    outward -= np.sum(outward * sites.normal, axis=1, keepdims=True) * sites.normal
    length = np.linalg.norm(outward, axis=1)
    rim = np.flatnonzero(sure & (length > 0.5) & (pairs.total(share) > 0))
    return rim, (outward[rim] / length[rim, None]).astype(np.float32)


@kernel
def _match(
    ends: np.ndarray,
    outward: np.ndarray,
    box: np.ndarray,
    starts: np.ndarray,
    boxes: np.ndarray,
    costs: np.ndarray,
    partner: np.ndarray,
    energy: np.ndarray,
    start: int,
) -> None:
    """For each rim from `start` on, the facing rim with the least stretching and bending."""
    widest, least, stretch = costs[0], costs[1], costs[2]
    bend, kink, shear = costs[3], costs[4], costs[5]
    for n in range(len(partner)):
        a, partner[n], energy[n] = start + n, -1, 4.0
        for row in range(9):
            middle = box[a] + ((row // 3 - 1) * boxes[1] + row % 3 - 1) * boxes[2]
            first, last = min(max(middle - 1, 0), len(starts) - 1), min(middle + 2, len(starts) - 1)
            for b in range(starts[first], starts[max(last, 0)]):
                z, y, x = ends[b, 0] - ends[a, 0], ends[b, 1] - ends[a, 1], ends[b, 2] - ends[a, 2]
                squared = z * z + y * y + x * x
                if not 3 < squared < widest * widest:
                    continue
                width = np.sqrt(squared)
                ahead = (z * outward[a, 0] + y * outward[a, 1] + x * outward[a, 2]) / width
                back = -(z * outward[b, 0] + y * outward[b, 1] + x * outward[b, 2]) / width
                if min(ahead, back) < _LEAST_FACING:
                    continue
                gap, cosine = misfit(ends, a, b)
                cost = stretch * width + bend * 2 * (1 - abs(cosine)) + kink * (gap / width) ** 2
                cost += least + shear * (2 - ahead - back)
                if cost < energy[n]:
                    partner[n], energy[n] = b, cost


@inlined
def _on_rib(
    ends: np.ndarray, a: int, b: int, bow: float, t: float
) -> tuple[float, float, float, float, float, float]:
    """Position and normal a share `t` of the way along the rib from `a` to `b`."""
    uz, uy, ux = ends[b, 0] - ends[a, 0], ends[b, 1] - ends[a, 1], ends[b, 2] - ends[a, 2]
    far = np.copysign(1.0, misfit(ends, a, b)[1]) * t
    leaving = (1 - t) * (uz * ends[a, 3] + uy * ends[a, 4] + ux * ends[a, 5])
    arriving = far * (uz * ends[b, 3] + uy * ends[b, 4] + ux * ends[b, 5])
    nz, ny = (1 - t) * ends[a, 3] + far * ends[b, 3], (1 - t) * ends[a, 4] + far * ends[b, 4]
    nx = (1 - t) * ends[a, 5] + far * ends[b, 5]
    length = np.sqrt(nz * nz + ny * ny + nx * nx)
    nz, ny, nx = nz / length, ny / length, nx / length
    # The cubic that leaves each rim along its sheet bends the least; the bow is added to it.
    rise = t * (1 - t) * (arriving - leaving + 16 * bow * t * (1 - t))
    z, y = ends[a, 0] + t * uz + rise * nz, ends[a, 1] + t * uy + rise * ny
    return z, y, ends[a, 2] + t * ux + rise * nx, nz, ny, nx


@kernel
def _bow(
    ends: np.ndarray,
    partner: np.ndarray,
    energy: np.ndarray,
    taken: np.ndarray,
    step_image: np.ndarray,
    ridge_image: np.ndarray,
    units: np.ndarray,
    pull: float,
    points: np.ndarray,
    start: int,
) -> int:
    """Let the filters pull each rib to its least energy, and write points along it.

    A point is a site's row with exp(-energy) for strength, then support, width and both rims.
    """
    used = 0
    for n in range(len(partner)):
        a, b = start + n, partner[n]
        if b < 0:
            continue
        z, y, x = ends[b, 0] - ends[a, 0], ends[b, 1] - ends[a, 1], ends[b, 2] - ends[a, 2]
        width = np.sqrt(z * z + y * y + x * x)
        count = int(width / _POINT_SPACING)
        least, best_bow, best_support = _MOST_ENERGY, 0.0, 0.0
        for trial in range(-2, 3):
            bow, step, ridge, blocked = _BOW_STEP * width * trial, 0.0, 0.0, 0.0
            for point in range(count):
                t = (point + 0.5) / count
                z, y, x, nz, ny, nx = _on_rib(ends, a, b, bow, t)
                owner = taken[cell_at(taken.shape, z, y, x)]
                crosses_sheet = owner >= 0 and 1.5 < t * width < width - 1.5
                blocked += np.inf if owner == OUTSIDE else 4.0 * crosses_sheet
                # Near the rims the filters only see the sheets again, so the middle counts most.
                weight = 30 * (t * (1 - t)) ** 2
                for side in range(-1, 2):
                    sz, sy, sx = z + side * nz, y + side * ny, x + side * nx
                    step += 0.5 * weight * side * interpolate(step_image, sz, sy, sx)
                    ridge += weight * (2 - 3 * abs(side)) * interpolate(ridge_image, sz, sy, sx)
            support = max(abs(step) * units[a, 0], ridge * units[a, 1]) / count
            cost = (energy[n] + _BOW_COST * trial**2) / (1 + pull * support**2) + blocked / count
            if cost < least:
                least, best_bow, best_support = cost, bow, support
        for point in range(count if least < _MOST_ENERGY else 0):
            row = points[used]
            place = _on_rib(ends, a, b, best_bow, (point + 0.5) / count)
            row[0], row[1], row[2], row[3], row[4], row[5] = place
            row[6], row[7], row[8], row[9] = np.exp(-least), 1, best_support, width
            row[10], row[11] = a, b
            used += 1
    return used
