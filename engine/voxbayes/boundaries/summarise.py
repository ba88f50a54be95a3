"""From the chains' sums to posterior maps on the image's own grid."""

from collections.abc import Sequence

import numpy as np

from voxbayes.boundaries.lattice import Lattice
from voxbayes.boundaries.measure import main_axis
from voxbayes.boundaries.result import Boundaries
from voxbayes.boundaries.sampler import Chain
from voxbayes.kernels import inlined, kernel
from voxbayes.threads import over_slabs
from voxbayes.volume import Grid

_LEAST_MEAN = 0.004
_PATCH_RADIUS = 1.5
_PATCH_DEPTH = 1.4
_LEAST_COVER = 0.62
"""A voxel this near the middle of no patch is past the rim."""
_SLAB = 8


def summarise(chains: Sequence[Chain], placed: np.ndarray) -> np.ndarray:
    """For each site: mean, normal (3), its RMS angle in degrees, and the chains' disagreement."""
    field, sums = chains[0].field, np.sum([chain.sums for chain in chains], axis=0)
    table = np.empty((len(sums), 6), np.float32)
    table[:, 0] = placed * sums[:, 0] / sum(len(chain.trace) for chain in chains)
    _normals(sums, field.measured, field.precision, field.ndim, table)
    table[:, 5] = placed * np.std([chain.sums[:, 0] / len(chain.trace) for chain in chains], axis=0)
    return table


def paint(
    position: np.ndarray,
    table: np.ndarray,
    draws: np.ndarray,
    lattice: Lattice,
    region: np.ndarray,
    grid: Grid,
) -> Boundaries:
    """Blend the sites' patches into a sheet one voxel thick."""
    region = region.reshape(-1, *region.shape[-2:])
    shown = np.flatnonzero(table[:, 0] >= _LEAST_MEAN)
    shown = shown[np.argsort(position[shown, 0], kind="stable")]
    patches = np.column_stack([lattice.first + position[shown] * lattice.step, table[shown]])
    reach = (_PATCH_RADIUS + 1) * lattice.step[0] + 1

    def in_slab(start: int, stop: int) -> tuple[np.ndarray, ...]:
        first, last = np.searchsorted(patches[:, 0], [start - reach, stop + reach])
        inside = region[start:stop]
        # Most of these rows are never touched, and so never take memory.
        slots, voxels = np.zeros(inside.shape, np.int32), np.empty(inside.size + 1, np.int64)
        rows = np.empty((inside.size + 1, 11), np.float32)
        count = _blend(patches[first:last], lattice.step, inside, start, slots, voxels, rows)
        order = np.argsort(voxels[:count])
        rows = rows[order]
        return (
            voxels[order] + start * inside[0].size,
            rows,
            draws[shown[first + rows[:, 9].astype(int)]],
        )

    voxels, rows, draws = map(
        np.concatenate, zip(*over_slabs(in_slab, len(region), _SLAB), strict=True)
    )
    axes = grid.direction[:, np.array(grid.shape) > 1].astype(np.float32)
    return Boundaries(
        grid,
        sites=voxels,
        site_mean=np.minimum(rows[:, 0], 1),
        site_normal=np.einsum("sa,wa->sw", rows[:, 4 - lattice.ndim : 4], axes),
        site_normal_std=rows[:, 4].copy(),
        site_disagreement=rows[:, 5].copy(),
        site_draws=draws,
        site_offset=rows[:, 6] * np.float32(lattice.cell),
    )


@kernel
def _normals(
    sums: np.ndarray, measured: np.ndarray, precision: np.ndarray, ndim: int, table: np.ndarray
) -> None:
    """The main axis of the mean n nᵀ, and the spread about it."""
    for s in range(len(sums)):
        z, y, x = measured[s]
        # One draw's worth of the measurement stands in where a site was seldom on.
        noise = 1 / (precision[s] + ndim)
        signal, (_, zz, yy, xx, zy, zx, yx) = 1 - ndim * noise, sums[s]
        largest, _, table[s, 1], table[s, 2], table[s, 3] = main_axis(
            zz + signal * z * z + noise * (ndim - 2),
            yy + signal * y * y + noise,
            xx + signal * x * x + noise,
            zy + signal * z * y,
            zx + signal * z * x,
            yx + signal * y * x,
        )
        table[s, 4] = np.degrees(np.arcsin(np.sqrt(max(1 - largest / (zz + yy + xx + 1), 0))))


@kernel
def _blend(
    patches: np.ndarray,
    step: np.ndarray,
    inside: np.ndarray,
    start: int,
    slots: np.ndarray,
    voxels: np.ndarray,
    rows: np.ndarray,
) -> int:
    """Sum the patches into `rows`, keep the voxels that the blended surface crosses, count them.

    A row holds mean, normal (3), its spread, disagreement, offset and weight; then the cover,
    number and weight of the weightiest patch.
    """
    used = 0
    for p in range(len(patches)):
        z, y, x, mean, nz, ny, nx, spread, disagreement = patches[p]
        depth = _PATCH_DEPTH + _half_voxel(nz, ny, nx, step)
        rz = step[0] * np.sqrt(_PATCH_RADIUS**2 * max(1 - nz * nz, 0) + (depth * nz) ** 2)
        ry = step[1] * np.sqrt(_PATCH_RADIUS**2 * max(1 - ny * ny, 0) + (depth * ny) ** 2)
        rx = step[2] * np.sqrt(_PATCH_RADIUS**2 * max(1 - nx * nx, 0) + (depth * nx) ** 2)
        for k in range(max(int(z - rz + 1) - start, 0), min(int(z + rz + 1) - start, len(inside))):
            for j in range(max(int(y - ry + 1), 0), min(int(y + ry + 1), inside.shape[1])):
                for i in range(max(int(x - rx + 1), 0), min(int(x + rx + 1), inside.shape[2])):
                    dz, dy, dx = (z - k - start) / step[0], (y - j) / step[1], (x - i) / step[2]
                    across = dz * nz + dy * ny + dx * nx
                    along = dz * dz + dy * dy + dx * dx - across * across
                    near = 1 - along / _PATCH_RADIUS**2 - (across / depth) ** 2
                    if near <= 0 or not inside[k, j, i]:
                        continue
                    if slots[k, j, i] == 0:
                        voxels[used] = (k * inside.shape[1] + j) * inside.shape[2] + i
                        for column in range(11):
                            rows[used, column] = 0
                        slots[k, j, i] = used = used + 1
                    row = rows[slots[k, j, i] - 1]
                    # Weighting by the mean keeps a doubtful neighbour from bending a sure sheet.
                    w = near * near * mean
                    aligned = w if row[1] * nz + row[2] * ny + row[3] * nx >= 0 else -w
                    row[0] += w * mean
                    row[1] += aligned * nz
                    row[2] += aligned * ny
                    row[3] += aligned * nx
                    row[4] += w * spread
                    row[5] += w * disagreement
                    row[6] += aligned * across
                    row[7] += w
                    if w > row[10]:
                        row[8], row[9], row[10] = 1 - along / _PATCH_RADIUS**2, p, w
    kept = 0
    for slot in range(used):
        mean, nz, ny, nx, spread, disagreement, offset, w, cover, patch, _ = rows[slot]
        length = np.sqrt(nz * nz + ny * ny + nx * nx) + 1e-30
        nz, ny, nx = nz / length, ny / length, nx / length
        if abs(offset) <= w * _half_voxel(nz, ny, nx, step) and cover >= _LEAST_COVER:
            voxels[kept], row = voxels[slot], rows[kept]
            row[0], row[1], row[2], row[3] = mean / w, nz, ny, nx
            row[4], row[5], row[6], row[9] = spread / w, disagreement / w, offset / w, patch
            kept += 1
    return kept


@inlined
def _half_voxel(nz: float, ny: float, nx: float, step: np.ndarray) -> float:
    """Half a voxel's thickness along a normal, in cells."""
    return 0.5 * np.sqrt((nz / step[0]) ** 2 + (ny / step[1]) ** 2 + (nx / step[2]) ** 2)
