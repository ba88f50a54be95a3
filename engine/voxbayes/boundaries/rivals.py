"""Let steps and ridges explain each other away, so that one wall gives one surface."""

from functools import partial

import numpy as np

from voxbayes.boundaries.parameters import BoundaryParameters, T
from voxbayes.boundaries.components import label
from voxbayes.boundaries.region import grown
from voxbayes.boundaries.sites import Sites, cell_at
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs

_SITES_PER_TASK = 16_384


def settle_rivals(
    steps: Sites, ridges: Sites, grey: np.ndarray | None, blank: np.ndarray, parameters: BoundaryParameters
) -> Sites:
    """The sites that no stronger one across the surface accounts for.

    `grey` is the ridge channel's image, or None where bright bands are not walls.
    """
    step_owner, far = steps.owners(blank), parameters.echo_reach_cells
    cone = T.get("cone", 0.6)
    echo = strongest_rival(steps, steps, step_owner, (-far, far), cone, signed=True, apart=1)[0]
    kept = echo < steps.contrast
    if grey is None:
        return steps[kept]
    ridge_owner, reach = ridges.owners(blank), parameters.rival_reach_cells

    wall, opposite = (0, parameters.wall_cells), Sites(steps.rows.copy())
    opposite.normal[:] *= -1
    flank, width = strongest_rival(steps, opposite, step_owner, wall, T.get("wcone", 0.8), signed=True)
    middle = Sites(steps.rows.copy())
    middle.position[:] += width[:, None] / 2 * steps.normal
    median, highlight = np.quantile(grey.ravel()[::11][blank.ravel()[::11] == -1], [0.5, 0.98])
    bright = median + parameters.wall_brightness * (highlight - median)
    flank *= grey.ravel()[middle.cells(grey.shape)] > bright
    if len(blank) > 1:  # opposite walls of a tube have no sheet between them
        sheet = strongest_rival(middle, ridges, ridge_owner, (-1.5, 1.5), cone)[0]
        flank *= sheet > T.get("sheet", 0.3) * flank
    # The stronger flank speaks for the wall, from nearer its middle the more alike the two are.
    ratio = flank / steps.contrast
    if T.get("wlen", 160.0):
        cells, alike = middle.cells(grey.shape), np.minimum(ratio, 1 / np.maximum(ratio, 1e-9)) > T.get("walike", 0.4)
        band = np.zeros(grey.shape, bool)
        band.ravel()[cells[alike]] = True
        ratio *= label(grown(band, 1))[1].ravel()[cells] > T.get("wlen", 160.0)
    kept &= (ratio <= 1) | (ratio * parameters.wall_symmetry[0] > 1)
    share = np.interp(ratio, parameters.wall_symmetry, [0, 1]) * (ratio <= 1)
    moved = Sites(steps.rows.copy())
    moved.position[:] += (share * width / 2)[:, None] * steps.normal
    moved.strength[:] *= 1 + T.get("wb", 0.22) * share
    moved.unit[:] *= parameters.step_favour
    steps = moved[kept]

    # A ridge has a step on each flank, and a step has a faint ridge on its bright side.
    over_step = strongest_rival(steps, ridges, ridge_owner, (-1, reach), cone)[0]
    over_ridge = strongest_rival(ridges, steps, steps.owners(blank), (-reach, reach), cone)[0]
    return steps[over_step < steps.contrast] + ridges[over_ridge < ridges.contrast]


def strongest_rival(
    sites: Sites,
    rivals: Sites,
    owner: np.ndarray,
    span: tuple[float, float],
    least_cosine: float,
    *,
    signed: bool = False,
    apart: float = 0,
) -> np.ndarray:
    """The contrast of each site's strongest parallel rival, then its distance: shape (2, n).

    Rivals lie within `span` along the site's normal, at least `apart` from it, and are found
    through their `owner` map. With `signed`, their normals must point the same way.
    """
    found = np.zeros((2, len(sites)), np.float32)
    limits = np.array([*span, least_cosine, signed, apart], float)
    work = partial(_search, sites.rows, rivals.rows, owner, limits, found)
    over_slabs(work, len(sites), _SITES_PER_TASK)
    return found


@kernel
def _search(
    rows: np.ndarray,
    rivals: np.ndarray,
    owner: np.ndarray,
    limits: np.ndarray,
    found: np.ndarray,
    start: int,
    stop: int,
) -> None:
    near, far, least_cosine, signed, apart = limits[0], limits[1], limits[2], limits[3], limits[4]
    for s in range(start, stop):
        z, y, x, nz, ny, nx = rows[s, 0], rows[s, 1], rows[s, 2], rows[s, 3], rows[s, 4], rows[s, 5]
        for t in range(int(near), int(far) + 1):
            o = owner[cell_at(owner.shape, z + t * nz, y + t * ny, x + t * nx)]
            if o < 0 or rivals[o, 6] * rivals[o, 7] <= found[0, s]:
                continue
            cosine = nz * rivals[o, 3] + ny * rivals[o, 4] + nx * rivals[o, 5]
            away = (rivals[o, 0] - z) * nz + (rivals[o, 1] - y) * ny + (rivals[o, 2] - x) * nx
            parallel = (cosine if signed else abs(cosine)) >= least_cosine
            if parallel and near <= away <= far and abs(away) >= apart:
                found[0, s], found[1, s] = rivals[o, 6] * rivals[o, 7], away
