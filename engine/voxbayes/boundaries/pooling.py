"""Average evidence, position and normal along the surface that the sites themselves trace.

A long flat filter would leave streaks along the tangents of a curved surface; this follows it.
"""

import numpy as np

from voxbayes.boundaries.parameters import T
from voxbayes.boundaries.sites import Sites
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs

NONE, OUTSIDE = -1, -2
_RING = np.array([(a, b) for a in (-1, 0, 1) for b in (-1, 0, 1) if a or b], np.float32)


def owners(sites: Sites, blank: np.ndarray) -> np.ndarray:
    """For each cell, the site in it or a cell across from it; else its value in `blank`."""
    owner = blank.copy()
    _claim_cells(sites.position, sites.normal, sites.strength, owner)
    return owner


def pool(sites: Sites, owner: np.ndarray, radius: float, signed: bool, tuning) -> Sites:
    """One pass over a ring of neighbours; `signed` keeps apart steps of opposite sense."""
    given = np.column_stack([sites.position, sites.normal, sites.strength])
    out = Sites(*map(np.empty_like, (sites.position, sites.normal, sites.strength)))
    tuning = np.array(tuning, np.float32)
    over_slabs(
        lambda a, b: _pool(
            given, owner, radius, signed, tuning, a, b, out.position, out.normal, out.strength
        ),
        len(sites),
    )
    return out


@kernel
def cell_at(shape: tuple[int, int, int], z: float, y: float, x: float) -> tuple[int, int, int]:
    """The nearest cell of the lattice."""
    k = min(max(int(z + 0.5), 0), shape[0] - 1)
    return k, min(max(int(y + 0.5), 0), shape[1] - 1), min(max(int(x + 0.5), 0), shape[2] - 1)


@kernel
def _claim_cells(
    position: np.ndarray, normal: np.ndarray, strength: np.ndarray, owner: np.ndarray
) -> None:
    # A site's own cell is claimed last, so that no neighbour's flank can take it.
    for flanks in (True, False):
        for s in range(len(strength)):
            nz, ny, nx = normal[s, 0], normal[s, 1], normal[s, 2]
            stride = 1 / max(abs(nz), abs(ny), abs(nx))
            for side in range(-1 if flanks else 0, 2 if flanks else 1, 2):
                t = side * stride
                z, y, x = position[s, 0] + t * nz, position[s, 1] + t * ny, position[s, 2] + t * nx
                cell = cell_at(owner.shape, z, y, x)
                rival = owner[cell]
                if not flanks or rival < 0 or strength[rival] < strength[s]:
                    owner[cell] = s


@kernel
def _pool(
    given: np.ndarray,
    owner: np.ndarray,
    radius: float,
    signed: bool,
    tuning: np.ndarray,
    start: int,
    stop: int,
    position: np.ndarray,
    normal: np.ndarray,
    strength: np.ndarray,
) -> None:
    slack, bend, own, vote, unbend, power = tuning
    flat = len(owner) == 1
    for s in range(start, stop):
        pz, py, px, nz, ny, nx, here = given[s]
        across_z = abs(nz) >= max(abs(ny), abs(nx))
        across_y = not across_z and abs(ny) >= abs(nx)
        total, count, mass = own * here, own, own * here**power
        mz, my, mx = mass * nz, mass * ny, mass * nx
        cz = cy = cx = vz = vy = vx = shift = spread = turn = 0.0
        for r in range(len(_RING)):
            a, b = _RING[r, 0], _RING[r, 1]
            tz, ty, tx = 0.0 if across_z else a, a if across_z else 0.0 if across_y else b, b
            tx = tx if across_z or across_y else 0.0
            if flat and tz != 0:
                continue
            rise = tz * nz + ty * ny + tx * nx
            tz, ty, tx = tz - rise * nz, ty - rise * ny, tx - rise * nx
            reach = radius / np.sqrt(tz * tz + ty * ty + tx * tx)
            o = owner[cell_at(owner.shape, pz + reach * tz, py + reach * ty, px + reach * tx)]
            count += 0.5 if o == OUTSIDE else 1.0
            other = given[max(o, 0)]
            uz, uy, ux = other[0] - pz, other[1] - py, other[2] - px
            cosine = nz * other[3] + ny * other[4] + nx * other[5]
            sign = -1.0 if cosine < 0 and not signed else 1.0
            oz, oy, ox = sign * other[3], sign * other[4], sign * other[5]
            # Two patches of one sphere have a chord at right angles to their mean normal.
            gap = 0.5 * (uz * (nz + oz) + uy * (ny + oy) + ux * (nx + ox))
            fit = max(1 - (gap / slack) ** 2, 0) * max(1 - ((1 - sign * cosine) / bend) ** 2, 0)
            fit *= o >= 0
            total += fit * other[6]
            w = fit * other[6] ** power
            mass += w
            mz, my, mx = mz + w * oz, my + w * oy, mx + w * ox
            cz, cy, cx = cz + w * uz, cy + w * uy, cx + w * ux
            vz, vy, vx = vz + w * gap * uz, vy + w * gap * uy, vx + w * gap * ux
            shift += w * gap
            spread += w * (uz * uz + uy * uy + ux * ux)
            turn += w * (uz * oz + uy * oy + ux * ox)
        mz, my, mx, cz, cy, cx = mz / mass, my / mass, mx / mass, cz / mass, cy / mass, cx / mass
        shift /= mass
        spread = spread / mass - (cz * cz + cy * cy + cx * cx) + 0.1 * radius**2
        # Neighbours that lie to one side would drag the normal round the bend with them.
        curvature = unbend * (turn / mass - (cz * mz + cy * my + cx * mx)) / spread
        tilt = vote / spread
        mz -= curvature * cz + tilt * (vz / mass - shift * cz)
        my -= curvature * cy + tilt * (vy / mass - shift * cy)
        mx -= curvature * cx + tilt * (vx / mass - shift * cx)
        length = np.sqrt(mz * mz + my * my + mx * mx) + 1e-20
        normal[s, 0], normal[s, 1], normal[s, 2] = mz / length, my / length, mx / length
        position[s, 0], position[s, 1], position[s, 2] = (
            pz + shift * nz,
            py + shift * ny,
            px + shift * nx,
        )
        strength[s] = total / count
