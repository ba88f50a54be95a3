"""Let steps and ridges explain each other away, so that one wall gives one surface."""

from functools import partial

import numpy as np

from voxbayes.boundaries.components import label
from voxbayes.boundaries.parameters import BoundaryParameters
from voxbayes.boundaries.region import grown
from voxbayes.boundaries.sites import OUTSIDE, Sites, cell_at
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs, thread_map

_SITES_PER_TASK = 16_384
_PARALLEL = 0.53
"""The least cosine between the normals of rivals."""
_OPPOSED = 0.8
"""The same for the two flanks of a wall."""


def settle_rivals(
    steps: Sites,
    ridges: Sites,
    grey: np.ndarray | None,
    blank: np.ndarray,
    parameters: BoundaryParameters,
) -> Sites:
    """The sites that no stronger one across the surface accounts for.

    `grey` is the ridge channel's image, or None where there are only steps.
    """
    step_owner, ridge_owner = thread_map(lambda sites: sites.owners(blank), (steps, ridges))
    far, (reach, ridge_reach) = parameters.echo_reach_cells, parameters.rival_reach_cells
    echo = strongest_rival(steps, steps, step_owner, (-far, far), signed=True, apart=1)[0]
    kept = echo < steps.contrast
    if grey is None:
        return steps[kept]

    ratio, width = _walls(steps, step_owner, ridges, ridge_owner, grey, parameters)
    # The stronger flank speaks for a wall, from nearer its middle the more alike the two are.
    kept &= (ratio <= 1) | (ratio * parameters.wall_symmetry[0] > 1)
    share = np.interp(ratio, parameters.wall_symmetry, [0, 1]) * (ratio <= 1)
    steps = steps.moved(share * width / 2)
    steps.strength[:] *= np.hypot(1, 0.7 * share)
    steps.unit[:] *= parameters.step_favour
    steps = steps[kept]

    # A ridge has a step on each flank, and a step has a faint ridge on its bright side.
    over_step = strongest_rival(steps, ridges, ridge_owner, (-1, ridge_reach))[0]
    over_ridge = strongest_rival(ridges, steps, steps.owners(blank), (-reach, reach))[0]
    return steps[over_step < steps.contrast] + ridges[over_ridge < ridges.contrast]


def _walls(
    steps: Sites,
    step_owner: np.ndarray,
    ridges: Sites,
    ridge_owner: np.ndarray,
    grey: np.ndarray,
    parameters: BoundaryParameters,
) -> tuple[np.ndarray, np.ndarray]:
    """For a step on a wall too thick for the ridge filter: the far flank's contrast over its
    own, and the wall's width. The ratio is 0 for any other step.
    """
    reversed_steps, span = Sites(steps.rows.copy()), (0, parameters.wall_cells)
    reversed_steps.normal[:] *= -1
    flank, width = strongest_rival(steps, reversed_steps, step_owner, span, _OPPOSED, signed=True)
    middle = steps.moved(width / 2)
    cells = middle.cells(grey.shape)

    surveyed = np.r_[grey.ravel()[::11][step_owner.ravel()[::11] != OUTSIDE], grey.flat[cells[0]]]
    median, highlight = np.quantile(surveyed, [0.5, 0.98])
    flank *= grey.ravel()[cells] > median + parameters.wall_brightness * (highlight - median)
    if len(grey) > 1:  # the sides of a finger have no sheet between them
        flank *= strongest_rival(middle, ridges, ridge_owner, (-1.5, 1.5))[0] > 0.3 * flank
    ratio = flank / steps.contrast
    # A short bright patch beside a lumen is not the lumen's wall, and must not move its edge.
    band = np.zeros(grey.shape, bool)
    band.ravel()[cells[(ratio > 0.4) & (ratio < 2.5)]] = True
    return ratio * (label(grown(band, 1))[1].ravel()[cells] > parameters.wall_size_cells), width


def strongest_rival(
    sites: Sites,
    rivals: Sites,
    owner: np.ndarray,
    span: tuple[float, float],
    least_cosine: float = _PARALLEL,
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
