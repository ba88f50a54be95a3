"""Beads: points on the axis of a line-like structure, each at the scale that suits it best."""

from dataclasses import dataclass, fields

import numpy as np
from scipy import spatial

from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs
from voxbayes.vessels.pyramid import Level
from voxbayes.vessels.scales import CELL, Scale

FAINTEST = 2.8
"""A bead's least curvature, in deviations of the background's."""
BUSY = 4.5
"""The curvature, in the same measure, that makes a block worth fitting."""
_ROUNDNESS = 0.25  # least ratio of the two curvatures across a vessel; a sheet's is 0
# By the number of axes: a projection has less tissue to reject, and far fainter vessels to keep.
_GHOSTS = {2: 0.012, 3: 0.045}  # the least deviation, as a share of the main vessels' strength
_CLUTTER = {2: 0.7, 3: 1.3}
_NOISE_SCORE, _NOISE_REACH = 2.5, 3.15  # for white noise: the bar, and the opposite beads' score


@dataclass(frozen=True, eq=False)
class Beads:
    """One row for each bead.

    Attributes:
        points: Positions in units (n, 3).
        directions: Unit vectors along the line (n, 3).
        strengths: Scale-normalised curvature across the line; negative if the line is dark.
        scores: The strength's size over the background's deviation.
        values: The blurred image at the bead.
        roundness: The lesser curvature across the line over the greater.
        scales: Which of the scales found the bead.
        radii: Of the vessel that this scale suits best.
    """

    points: np.ndarray
    directions: np.ndarray
    strengths: np.ndarray
    scores: np.ndarray
    values: np.ndarray
    roundness: np.ndarray
    scales: np.ndarray
    radii: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray) -> "Beads":
        return Beads(*(getattr(self, column.name)[rows] for column in fields(self)))


def find_beads(scales: list[Scale]) -> Beads:
    """Every ridge point of either polarity at every scale. Fills each scale's `busy`."""
    found = [_beads_of(scale) for scale in scales]
    table = np.concatenate([rows for slabs in found for rows in slabs])
    numbers = np.repeat(np.arange(len(scales)), [sum(map(len, slabs)) for slabs in found])
    radii = np.sqrt(scales[0].level.ndim - 1) * np.array([scale.sigma for scale in scales])
    strengths, scores, values, roundness = table[:, 6:].T
    return Beads(
        table[:, :3], table[:, 3:6], strengths, scores, values, roundness, numbers, radii[numbers]
    )


def _beads_of(scale: Scale) -> list[np.ndarray]:
    level = scale.level
    depth, height, width = level.values.shape

    def work(start: int, stop: int) -> np.ndarray:
        rows = np.empty(((stop - start) * height * width, 10), np.float32)  # mostly never touched
        count = _ridge_points(
            level.values, level.step, scale.sigma, scale.noise, CELL[level.ndim], scale.busy,
            start, stop, rows,
        )  # fmt: skip
        found = rows[:count].astype(float)
        # The edge of the image makes a ridge of whatever brightens toward it.
        at_edge = (found[:, :3] < 0.3 * level.step) | (
            found[:, :3] > level.extent - 0.3 * level.step
        )
        along_edge = (at_edge & level.spanned & (np.abs(found[:, 3:6]) < 0.4)).any(axis=1)
        found = found[~along_edge | ((found[:, 7] > 10) & (found[:, 9] > 0.5))]  # or plainly a tube
        found[:, :3] += level.origin
        return found

    return over_slabs(work, depth, 4)


@kernel
def _ridge_points(
    image: np.ndarray,
    step: np.ndarray,
    sigma: float,
    noise: np.ndarray,
    cell: int,
    busy: np.ndarray,
    start: int,
    stop: int,
    rows: np.ndarray,
) -> int:
    """Fill `rows` with the columns of `Beads`, for the samples that a ridge passes through."""
    depth, height, width = image.shape
    hz, hy, hx = step[0], step[1], step[2]
    wz, wy, wx = (
        np.float32((sigma / hz) ** 2),
        np.float32((sigma / hy) ** 2),
        np.float32((sigma / hx) ** 2),
    )
    laplacian = np.zeros(width, np.float32)
    count = 0
    for z in range(start, stop):
        z0, z1 = max(z - 1, 0), min(z + 1, depth - 1)
        for y in range(height):
            y0, y1 = max(y - 1, 0), min(y + 1, height - 1)
            for x in range(width):
                twice = image[z, y, x] + image[z, y, x]
                laplacian[x] = wz * (twice - image[z0, y, x] - image[z1, y, x]) + wy * (
                    twice - image[z, y0, x] - image[z, y1, x]
                )
            for x in range(width - 1):
                laplacian[x] += wx * (image[z, y, x] - image[z, y, x + 1])
            for x in range(width - 1):
                laplacian[x + 1] += wx * (image[z, y, x + 1] - image[z, y, x])
            for column in range(noise.shape[2]):
                deviation = noise[z // cell, y // cell, column]
                least = np.float32(0.85 * FAINTEST * deviation)
                for x in range(column * cell, min(column * cell + cell, width)):
                    if abs(laplacian[x]) <= least:
                        continue
                    sign = 1.0 if laplacian[x] > 0 else -1.0
                    if abs(laplacian[x]) > BUSY * deviation:
                        busy[z // 2, y // 2, x // 2] |= 1 if sign > 0 else 2

                    # Gradient g and negated Hessian H, as if the line were bright.
                    x0, x1 = max(x - 1, 0), min(x + 1, width - 1)
                    twice = 2 * image[z, y, x]
                    gz = sign * (image[z1, y, x] - image[z0, y, x]) / (2 * hz)
                    gy = sign * (image[z, y1, x] - image[z, y0, x]) / (2 * hy)
                    gx = sign * (image[z, y, x1] - image[z, y, x0]) / (2 * hx)
                    zz = sign * (twice - image[z0, y, x] - image[z1, y, x]) / (hz * hz)
                    yy = sign * (twice - image[z, y0, x] - image[z, y1, x]) / (hy * hy)
                    xx = sign * (twice - image[z, y, x0] - image[z, y, x1]) / (hx * hx)
                    zy = image[z1, y0, x] + image[z0, y1, x] - image[z1, y1, x] - image[z0, y0, x]
                    zx = image[z1, y, x0] + image[z0, y, x1] - image[z1, y, x1] - image[z0, y, x0]
                    yx = image[z, y1, x0] + image[z, y0, x1] - image[z, y1, x1] - image[z, y0, x0]
                    zy, zx, yx = (
                        sign * zy / (4 * hz * hy),
                        sign * zx / (4 * hz * hx),
                        sign * yx / (4 * hy * hx),
                    )
                    if depth == 1:  # makes z the first direction across the line
                        zz = 2 * (abs(yy) + abs(xx) + abs(yx))

                    # Eigenvalues by Cardano's formula.
                    mean = (zz + yy + xx) / 3
                    a, b, c = zz - mean, yy - mean, xx - mean
                    size = np.sqrt((a * a + b * b + c * c + 2 * (zy * zy + zx * zx + yx * yx)) / 6)
                    det = a * (b * c - yx * yx) - zy * (zy * c - yx * zx) + zx * (zy * yx - b * zx)
                    angle = (
                        np.arccos(max(-1.0, min(1.0, det / (2 * size * size * size + 1e-300)))) / 3
                    )
                    first = mean + 2 * size * np.cos(angle)
                    along = mean + 2 * size * np.cos(angle + 2 * np.pi / 3)
                    second = 3 * mean - first - along
                    strength = (
                        sigma * sigma * (second if depth == 1 else min(first + second, 3 * second))
                    )
                    if strength < FAINTEST * deviation or (
                        depth > 1 and second < _ROUNDNESS * first
                    ):
                        continue

                    # The direction is the longest column of the adjugate of H - along.
                    a, b, c = zz - along, yy - along, xx - along
                    mz, my, mx = b * c - yx * yx, a * c - zx * zx, a * b - zy * zy
                    if mz >= my and mz >= mx:
                        tz, ty, tx = mz, zx * yx - zy * c, zy * yx - zx * b
                    elif my >= mx:
                        tz, ty, tx = zx * yx - zy * c, my, zy * zx - a * yx
                    else:
                        tz, ty, tx = zy * yx - zx * b, zy * zx - a * yx, mx
                    norm = np.sqrt(tz * tz + ty * ty + tx * tx)
                    tz, ty, tx = tz / norm, ty / norm, tx / norm

                    # Newton's step across the line: there, H⁻¹ = (trace - H) / determinant.
                    slope = gz * tz + gy * ty + gx * tx
                    if abs(slope) * sigma > strength:  # the convex wall of something wider
                        continue
                    gz, gy, gx = gz - slope * tz, gy - slope * ty, gx - slope * tx
                    trace, det = first + second, first * second
                    dz = (trace * gz - zz * gz - zy * gy - zx * gx) / det
                    dy = (trace * gy - zy * gz - yy * gy - yx * gx) / det
                    dx = (trace * gx - zx * gz - yx * gy - xx * gx) / det
                    if not (abs(dz) < 0.7 * hz and abs(dy) < 0.7 * hy and abs(dx) < 0.7 * hx):
                        continue
                    # The shoulder of an edge passes that test too, but never falls again.
                    shift = np.sqrt(dz * dz + dy * dy + dx * dx)
                    if shift > 0.2 * sigma:
                        far = 2.2 * sigma / shift
                        z2 = min(max(int(z + far * dz / hz + 0.5), 0), depth - 1)
                        y2 = min(max(int(y + far * dy / hy + 0.5), 0), height - 1)
                        x2 = min(max(int(x + far * dx / hx + 0.5), 0), width - 1)
                        if sign * (image[z2, y2, x2] - image[z, y, x]) > 0:
                            continue
                    rows[count, 0], rows[count, 1], rows[count, 2] = (
                        z * hz + dz,
                        y * hy + dy,
                        x * hx + dx,
                    )
                    rows[count, 3], rows[count, 4], rows[count, 5] = tz, ty, tx
                    rows[count, 6], rows[count, 7] = sign * strength, strength / deviation
                    rows[count, 8] = image[z, y, x] + sign * (gz * dz + gy * dy + gx * dx) / 2
                    rows[count, 9] = second / first
                    count += 1
    return count


def thin_out(beads: Beads, image: Level) -> Beads:
    """Keep the strongest beads whose centres lie in no other's sphere.

    This gives a wide artery one string of beads, and close neighbours one each.
    """
    order = np.argsort(-np.abs(beads.strengths), kind="stable")
    voxels = np.column_stack(image.nearest(beads.points[order]))
    reach = np.maximum(beads.radii[order], 1.45)
    kept = np.zeros(len(beads), bool)
    _pack(voxels, reach, image.step, np.zeros(image.values.shape, np.uint8), kept)
    return beads[order[kept]]


@kernel
def _pack(
    voxels: np.ndarray, reach: np.ndarray, step: np.ndarray, taken: np.ndarray, kept: np.ndarray
) -> None:
    """`taken` is 1 inside a kept sphere and 2 at its centre."""
    for bead in range(len(voxels)):
        cz, cy, cx = voxels[bead, 0], voxels[bead, 1], voxels[bead, 2]
        free = taken[cz, cy, cx] == 0
        nz, ny = int(reach[bead] / step[0]), int(reach[bead] / step[1])
        for claiming in range(2):
            if not free:
                break
            for z in range(max(cz - nz, 0), min(cz + nz + 1, taken.shape[0])):
                for y in range(max(cy - ny, 0), min(cy + ny + 1, taken.shape[1])):
                    rest = reach[bead] ** 2 - ((z - cz) * step[0]) ** 2 - ((y - cy) * step[1]) ** 2
                    nx = int(np.sqrt(rest) / step[2]) if rest >= 0 else -1
                    for x in range(max(cx - nx, 0), min(cx + nx + 1, taken.shape[2])):
                        if claiming:
                            taken[z, y, x] = 1
                        elif taken[z, y, x] == 2:
                            free = False
        if free:
            taken[cz, cy, cx] = 2
            kept[bead] = True


def clear_of_clutter(beads: Beads, opposite: Beads, ndim: int) -> np.ndarray:
    """How far each bead's score is above that which the background's own ridges reach.

    Tissue makes stronger ridges than noise does. It makes them of both polarities and vessels do
    not, so those of the `opposite` polarity measure it, away from the vessels' flanks.
    """
    clear, scores = beads[beads.scores > 2 * FAINTEST], beads.scores
    opposite = opposite[np.arange(0, len(opposite), len(opposite) // 4000 + 1)]
    if len(clear):
        away, nearest = spatial.KDTree(clear.points).query(opposite.points)
        opposite = opposite[away > 2.5 * (opposite.radii + clear.radii[nearest])]
        # However clean the scan, the main vessels cast ghosts and ripples.
        ghosts = _GHOSTS[ndim] * np.quantile(np.abs(clear.strengths), 0.9)
        scores = np.minimum(scores, np.abs(beads.strengths) / ghosts)
    reached = np.quantile(np.r_[opposite.scores, np.full(20, FAINTEST)], 0.85)
    return scores - _NOISE_SCORE - _CLUTTER[ndim] * np.clip(reached - _NOISE_REACH, 0, 2.5)
