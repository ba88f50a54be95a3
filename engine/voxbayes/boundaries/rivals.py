"""Let step and ridge explain each other away, so that one wall gives one surface."""

import numpy as np

from voxbayes.boundaries.pooling import cell_at
from voxbayes.boundaries.sites import Sites
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs


def strongest_rival(
    sites: Sites, rivals: Sites, owner: np.ndarray, near: float, far: float, sense: int
) -> np.ndarray:
    """The greatest strength among parallel `rivals` from `near` to `far` along each normal."""
    found = np.zeros(len(sites), np.float32)
    theirs = np.column_stack([rivals.position, rivals.normal, rivals.strength])
    over_slabs(
        lambda a, b: _search(
            sites.position[a:b], sites.normal[a:b], theirs, owner, near, far, sense, found[a:b]
        ),
        len(sites),
    )
    return found


@kernel
def _search(
    position: np.ndarray,
    normal: np.ndarray,
    theirs: np.ndarray,
    owner: np.ndarray,
    near: float,
    far: float,
    sense: int,
    found: np.ndarray,
) -> None:
    """sense 1: rival's normal the same way; 2: rival's normal points at us; 0: any."""
    for s in range(len(found)):
        pz, py, px = position[s]
        nz, ny, nx = normal[s]
        for t in range(int(near), int(far) + 1):
            o = owner[cell_at(owner.shape, pz + t * nz, py + t * ny, px + t * nx)]
            if o < 0:
                continue
            z, y, x, oz, oy, ox, strength = theirs[o]
            cosine = nz * oz + ny * oy + nx * ox
            away = (z - pz) * nz + (y - py) * ny + (x - px) * nx
            if abs(cosine) < 0.6 or not near <= away <= far:
                continue
            if sense == 1 and (cosine < 0 or abs(away) < 1) or sense == 2 and away * cosine > 1:
                continue
            found[s] = max(found[s], strength)
