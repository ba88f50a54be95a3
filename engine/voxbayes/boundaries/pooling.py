"""Average strength, position and normal along the surface that the sites themselves trace.

A long flat filter leaves streaks along the tangents of a curved surface; this follows it.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from voxbayes.boundaries.sites import OUTSIDE, Sites, agreement, cell_at, misfit
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs

_SITES_PER_TASK = 16_384
_RING = np.array([(1, 0), (-1, 0), (0, 1), (0, -1), (1, 1), (1, -1), (-1, 1), (-1, -1)], np.float32)


class Pooling(NamedTuple):
    """Which neighbours count, and how much.

    Attributes:
        slack: How far off a patch's sphere a neighbour may lie, in cells.
        bend: The greatest 1 - cos(angle) between their normals.
        own_weight: Of a faint site itself, against 1 for each neighbour.
        self_reliance: The strength at which a site counts as much as its whole ring.
        tilt: How far the neighbours' positions, not only their normals, turn the normal.
        signed: Whether normals that point opposite ways belong to different surfaces.
    """

    slack: float
    bend: float
    own_weight: float
    self_reliance: float
    tilt: float
    signed: bool = False


def pool(sites: Sites, owner: np.ndarray, radii: Iterable[float], pooling: Pooling) -> Sites:
    """One pass over a ring of neighbours for each radius; `owner` is `sites.owners(...)`."""
    rows, rules = sites.rows, np.array(pooling, np.float32)
    for radius in radii:
        given, rows = rows, np.empty_like(rows)
        work = partial(_pool, given, owner, np.float32(radius), rules, rows)
        over_slabs(work, len(rows), _SITES_PER_TASK)
    return Sites(rows)


@kernel
def _pool(
    rows: np.ndarray,
    owner: np.ndarray,
    radius: np.float32,
    rules: np.ndarray,
    out: np.ndarray,
    start: int,
    stop: int,
) -> None:
    slack, bend, own_weight, self_reliance = rules[0], rules[1], rules[2], rules[3]
    tilt, signed, flat = rules[4], rules[5] > 0, len(owner) == 1
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    ring = 2 if flat else len(_RING)
    for s in range(start, stop):
        pz, py, px, here = rows[s, 0], rows[s, 1], rows[s, 2], rows[s, 6]
        nz, ny, nx = rows[s, 3], rows[s, 4], rows[s, 5]
        # The ring is laid out on the two axes that lie most nearly in the patch.
        facing_z = abs(nz) >= max(abs(ny), abs(nx))
        facing_x = not facing_z and abs(nx) > abs(ny)
        count = own_weight + np.float32(ring) * (here / self_reliance) ** 4
        mass = count * here + np.float32(1e-9)
        mz, my, mx = mass * nz, mass * ny, mass * nx
        cz = cy = cx = vz = vy = vx = shift = spread = turn = zero
        for r in range(ring):
            a, b = _RING[r, 0], _RING[r, 1]
            tz = zero if facing_z else b
            ty = b if facing_z else a if facing_x else zero
            tx = zero if facing_x else a
            rise = tz * nz + ty * ny + tx * nx
            tz, ty, tx = tz - rise * nz, ty - rise * ny, tx - rise * nx
            reach = radius / np.sqrt(tz * tz + ty * ty + tx * tx)
            found = owner[cell_at(owner.shape, pz + reach * tz, py + reach * ty, px + reach * tx)]
            count += half if found == OUTSIDE else one
            o = np.uint32(max(found, 0))
            gap, cosine = misfit(rows, s, o)
            w = agreement(gap / slack, (one - (cosine if signed else abs(cosine))) / bend)
            w *= rows[o, 6] * np.float32(found >= 0)
            aligned = np.copysign(w, cosine)
            uz, uy, ux = rows[o, 0] - pz, rows[o, 1] - py, rows[o, 2] - px
            oz, oy, ox = aligned * rows[o, 3], aligned * rows[o, 4], aligned * rows[o, 5]
            mass += w
            mz, my, mx = mz + oz, my + oy, mx + ox
            cz, cy, cx = cz + w * uz, cy + w * uy, cx + w * ux
            vz, vy, vx = vz + w * gap * uz, vy + w * gap * uy, vx + w * gap * ux
            shift += w * gap
            spread += w * (uz * uz + uy * uy + ux * ux)
            turn += uz * oz + uy * oy + ux * ox
        share = one / mass
        mz, my, mx, shift = mz * share, my * share, mx * share, shift * share
        cz, cy, cx = cz * share, cy * share, cx * share
        spread = spread * share - (cz * cz + cy * cy + cx * cx) + np.float32(0.1) * radius * radius
        # Neighbours that all lie to one side would drag the normal round the bend with them.
        curvature = (turn * share - (cz * mz + cy * my + cx * mx)) / spread
        mz -= curvature * cz + tilt / spread * (vz * share - shift * cz)
        my -= curvature * cy + tilt / spread * (vy * share - shift * cy)
        mx -= curvature * cx + tilt / spread * (vx * share - shift * cx)
        length = np.sqrt(mz * mz + my * my + mx * mx) + np.float32(1e-20)
        out[s, 0], out[s, 1], out[s, 2] = pz + shift * nz, py + shift * ny, px + shift * nx
        out[s, 3], out[s, 4], out[s, 5] = mz / length, my / length, mx / length
        out[s, 6], out[s, 7] = mass / count, rows[s, 7]
