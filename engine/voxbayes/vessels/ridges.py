"""Beads: points on the axis of a line-like structure, each at the scale that suits it best."""

from dataclasses import dataclass, fields, replace

import numpy as np
from scipy import spatial

from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs, thread_map
from voxbayes.vessels.pyramid import SCANNER_BLUR, Level

FAINTEST = 2.8
"""A bead's least curvature, in deviations of the background's."""
BUSY = 4.5
"""The curvature, in the same measure, that makes a block worth fitting."""
_ROUNDNESS = 0.25  # least ratio of the two curvatures across a vessel; a sheet's is 0
_UP, _DOWN, _SHARE = 2.0, 1.15, {2: 0.55, 3: 1.0}
_ENOUGH = {2: 64**2, 3: 24**3}  # samples from which a scale's own noise can be told
_STEEP = 1.0
_CELL = {2: 48, 3: 21}  # samples along a cell that has one noise level


@dataclass(frozen=True, eq=False)
class Scale:
    """The image at one scale, with what its curvature says.

    Attributes:
        level: The blurred image.
        sigma: The blur that was added, in units.
        noise: The deviation of the background's curvature in each cell.
        busy: For each 2 × 2 × 2 samples, bit 1 if something there is bright and bit 2 if dark.
    """

    level: Level
    sigma: float
    noise: np.ndarray
    busy: np.ndarray


@dataclass(frozen=True, eq=False)
class Beads:
    """One row for each bead.

    Attributes:
        points: Positions in units (n, 3).
        directions: Unit vectors along the line (n, 3).
        strengths: Scale-normalised curvature across the line; negative if the line is dark.
        scores: The strength's size over the background's deviation.
        values: The blurred image at the bead.
        scales: Which of the scales found the bead.
        radii: Of the vessel that this scale suits best.
    """

    points: np.ndarray
    directions: np.ndarray
    strengths: np.ndarray
    scores: np.ndarray
    values: np.ndarray
    scales: np.ndarray
    radii: np.ndarray

    def __len__(self) -> int:
        return len(self.points)

    def __getitem__(self, rows: np.ndarray) -> "Beads":
        return Beads(*(getattr(self, column.name)[rows] for column in fields(self)))


def scale_space(image: Level, widest: float, measured: np.ndarray | None) -> list[Scale]:
    """Scales half an octave apart, up to that of a vessel whose radius is `widest`."""
    scales: list[Scale] = []
    level, sigma = image, 1.0
    own_blur = (SCANNER_BLUR * image.step) ** 2
    while not scales or (sigma <= widest and sigma * 4 <= np.sort(image.extent)[1]):
        # Thick slices are blurred already, and get less so that the sum is round.
        blur = sigma**2 + SCANNER_BLUR**2 - own_blur - level.blur
        level = level.shrunk(sigma, np.maximum(blur, (0.35 * level.step) ** 2))
        busy = np.zeros([-(-size // 2) for size in level.values.shape], np.uint8)
        scales.append(Scale(level, sigma, np.empty(0), busy))
        sigma *= np.sqrt(2)

    cells = thread_map(lambda scale: _cell_noise(scale, image, measured), scales)
    least = 0.003 * max(peak for _, peak in cells) + 1e-5 * float(np.abs(level.values).max())
    for number, (noise, _) in enumerate(cells):
        if number and scales[number].level.values.size < _ENOUGH[level.ndim]:
            # One wide vessel can fill so small a grid, and must not be taken for its noise.
            noise = np.minimum(noise, 1.25 * np.median(scales[number - 1].noise))
        scales[number] = replace(scales[number], noise=np.maximum(noise, least).astype(np.float32))
    return scales


def _cell_noise(
    scale: Scale, image: Level, measured: np.ndarray | None
) -> tuple[np.ndarray, float]:
    """The robust deviation of the curvature in each cell, and the greatest curvature.

    Anatomy that is no vessel counts as noise, so clutter raises the bar where it is.
    """
    level, ndim = scale.level, scale.level.ndim
    shape = np.array(level.values.shape)
    side = np.minimum(_CELL[ndim], shape)
    cells = -(-shape // side)
    stride = 3 if shape.prod() > 20**ndim * 8 else 1
    # Axes are (z cell, y cell, x cell, z, y, x); the last cell on an axis overlaps its neighbour.
    index = []
    for axis in range(3):
        firsts = np.minimum(np.arange(cells[axis]) * side[axis], shape[axis] - side[axis])
        form = np.ones(6, int)
        form[[axis, axis + 3]] = cells[axis], -1
        samples = firsts[:, None] + np.arange(0, side[axis], stride)
        index.append(
            np.clip(samples, min(1, shape[axis] - 1), max(shape[axis] - 2, 0)).reshape(form)
        )
    strides = np.array([shape[1] * shape[2], shape[2], 1])
    flat = (index[0] * strides[0] + index[1] * strides[1] + index[2]).reshape(cells.prod(), -1)
    twice = 2 * level.values.take(flat)
    curvature = np.zeros_like(twice)
    for axis in np.flatnonzero(shape > 2):
        sides = level.values.take(flat - strides[axis]) + level.values.take(flat + strides[axis])
        curvature += np.float32((scale.sigma / level.step[axis]) ** 2) * (twice - sides)
    size = np.abs(curvature)
    peak = float(size.max())
    if measured is not None:
        points = np.stack(np.unravel_index(flat.ravel(), shape), axis=1) * level.step + level.origin
        size[~measured[image.nearest(points)].reshape(size.shape)] = np.inf
    size.sort(axis=1)
    counts = np.isfinite(size).sum(axis=1)
    local = (
        np.where(counts > size.shape[1] / 4, size[np.arange(len(size)), counts // 2], 0) / 0.6745
    )
    textured = local > 1e-4 * peak  # the rest is padding, or a background that was set to zero
    typical = np.median(local[textured]) if textured.mean() > 0.1 else 0
    # Vessels raise a cell's own figure, and chance or padding lowers it.
    noise = np.clip(typical, local / _UP, np.maximum(_DOWN * local, typical / 2.5))
    return _SHARE[ndim] * noise.reshape(cells), peak


def find_beads(scales: list[Scale]) -> Beads:
    """Every ridge point of either polarity at every scale. Fills each scale's `busy`."""
    found = [_beads_of(scale, number) for number, scale in enumerate(scales)]
    table = np.concatenate([rows for slabs in found for rows in slabs])
    numbers = np.repeat(np.arange(len(scales)), [sum(map(len, slabs)) for slabs in found])
    radii = np.sqrt(scales[0].level.ndim - 1) * np.array([scale.sigma for scale in scales])
    return Beads(table[:, :3], table[:, 3:6], *table[:, 6:].T, numbers, radii[numbers])


def _beads_of(scale: Scale, number: int) -> list[np.ndarray]:
    level = scale.level
    depth, height, width = level.values.shape

    def work(start: int, stop: int) -> np.ndarray:
        rows = np.empty(((stop - start) * height * width, 9), np.float32)  # mostly never touched
        count = _ridge_points(
            level.values, level.step, scale.sigma, scale.noise, _CELL[level.ndim], FAINTEST, _STEEP, scale.busy,
            start, stop, rows,
        )  # fmt: skip
        found = rows[:count].astype(float)
        # The edge of the image makes a ridge of whatever brightens toward it.
        at_edge = (found[:, :3] < 0.3 * level.step) | (
            found[:, :3] > level.extent - 0.3 * level.step
        )
        found = found[~(at_edge & level.spanned & (np.abs(found[:, 3:6]) < 0.4)).any(axis=1)]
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
    faintest: float,
    steep: float,
    busy: np.ndarray,
    start: int,
    stop: int,
    rows: np.ndarray,
) -> int:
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
                least = np.float32(0.85 * faintest * deviation)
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
                    if strength < faintest * deviation or (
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
                    if abs(slope) * sigma > steep * strength:  # the convex wall of something wider
                        continue
                    gz, gy, gx = gz - slope * tz, gy - slope * ty, gx - slope * tx
                    trace, det = first + second, first * second
                    dz = (trace * gz - zz * gz - zy * gy - zx * gx) / det
                    dy = (trace * gy - zy * gz - yy * gy - yx * gx) / det
                    dx = (trace * gx - zx * gz - yx * gy - xx * gx) / det
                    if not (abs(dz) < 0.7 * hz and abs(dy) < 0.7 * hy and abs(dx) < 0.7 * hx):
                        continue
                    rows[count, 0], rows[count, 1], rows[count, 2] = (
                        z * hz + dz,
                        y * hy + dy,
                        x * hx + dx,
                    )
                    rows[count, 3], rows[count, 4], rows[count, 5] = tz, ty, tx
                    rows[count, 6], rows[count, 7] = sign * strength, strength / deviation
                    rows[count, 8] = image[z, y, x] + sign * (gz * dz + gy * dy + gx * dx) / 2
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


_RANGE = {2: 0.012, 3: 0.04}
_CO = {2: 0.3, 3: 1.0}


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
        ghosts = _RANGE[ndim] * np.quantile(np.abs(clear.strengths), 0.9)
        scores = np.minimum(scores, np.abs(beads.strengths) / ghosts)
    reached = np.quantile(np.r_[opposite.scores, np.full(20, FAINTEST)], 0.85)
    return scores - 3 - _CO[ndim] * np.clip(reached - 3.4, 0, 2)
