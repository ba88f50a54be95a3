"""The image of a network: blurred tubes, each voxel explained by the nearest wall."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import special

from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs
from voxbayes.vessels.network import BACKGROUND, LOG_CONTRAST, Network, norms
from voxbayes.vessels.pyramid import Level

_SIZES = (-2.5, 3.0, 111)  # the profile table's range of log(radius / blur)
_OFFSETS = (-4.5, 4.5, 91)  # and of the distance outside the wall, in blurs


@dataclass(frozen=True, eq=False)
class Comparison:
    """Gauss-Newton sums over the voxels that each row of a network explains.

    Attributes:
        normal: JᵀJ (rows, 4, 4) for log radius, log contrast, background and log blur.
        gradient: Jᵀr (rows, 4) for the same.
        pull: Jᵀr (rows, 3) for the position.
        stiffness: The trace of JᵀJ for the position.
        misfit: The sum of squared residuals.
        heights: The model's contrast on the axis, which blur lowers in a thin vessel.
    """

    normal: np.ndarray
    gradient: np.ndarray
    pull: np.ndarray
    stiffness: np.ndarray
    misfit: np.ndarray
    heights: np.ndarray

    @property
    def voxels(self) -> np.ndarray:
        return self.normal[:, 2, 2]

    @property
    def presence(self) -> np.ndarray:
        """The contrast that the row's own voxels ask for, as a share of the model's."""
        asked = self.gradient[:, 1] + 1e-300
        return 1 + asked / (self.normal[:, 1, 1] + 1e-3 * np.median(self.normal[:, 1, 1]) + 1e-300)

    @property
    def explained(self) -> np.ndarray:
        """How much the tube lowers the sum of squares below that of a flat background."""
        tube, residual = self.normal[:, 1, 2], self.gradient[:, 2]
        flat = tube * (tube + 2 * residual) / (self.voxels + 1e-9)
        return self.normal[:, 1, 1] + 2 * self.gradient[:, 1] - flat


def compare(
    network: Network, blurs: np.ndarray, image: Level, sign: float, noise: float
) -> Comparison:
    """Hold the tubes, with their walls blurred by `blurs`, against `sign` times the image."""
    margins = 0.9 + 2.5 * blurs + 0.15 * network.radii  # the blurred wall, and some background
    tubes = np.column_stack([network.points, network.radii, margins])
    looks = np.column_stack([
        np.exp(network.table[:, LOG_CONTRAST]), network.table[:, BACKGROUND], blurs,
        np.log(network.radii / blurs),
    ])  # fmt: skip
    profile, segments = _profile(image.ndim), _Segments(tubes, network.continues)

    def work(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        near, owners, _ = segments.claim(image.values.shape, image.step, start, stop)
        rows, sums = segments.rows[near], np.zeros((len(near), 2, 19))
        _accumulate(
            image.values,
            image.step,
            sign,
            noise,
            start,
            owners,
            tubes[rows],
            looks[rows],
            profile,
            sums,
        )
        # Neighbouring segments share a row. Adding those here leaves less for the serial part.
        rows, places = np.unique(rows, return_inverse=True)
        merged = np.zeros((len(rows), 19))
        merged[places[:, 0]] = sums[:, 0]
        merged[places[:, 1]] += sums[:, 1]
        return rows, merged

    sums = np.zeros((len(tubes), 19))
    for rows, part in over_slabs(work, len(image.values), _thickness(image.values.shape)):
        sums[rows] += part
    normal = sums[:, [[0, 1, 2, 3], [1, 4, 5, 6], [2, 5, 7, 8], [3, 6, 8, 9]]]
    heights = looks[:, 0] * special.chdtr(image.ndim - 1, (network.radii / blurs) ** 2)
    return Comparison(normal, sums[:, 10:14], sums[:, 14:17], sums[:, 17], sums[:, 18], heights)


def voxels_near(
    tubes: np.ndarray, continues: np.ndarray, shape: tuple[int, ...], step: np.ndarray
) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Slab by slab: the voxels within a margin of the walls, their rows, their distance outside.

    `tubes` has the columns z, y, x, radius and margin. Voxels come as flat indices.
    """
    segments = _Segments(tubes, continues)

    def work(start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        near, owners, outside = segments.claim(shape, step, start, stop)
        flat = np.flatnonzero(owners > 0)
        return (
            flat + start * shape[1] * shape[2],
            segments.rows[near[owners.take(flat) - 1], 0],
            outside.take(flat),
        )

    return over_slabs(work, shape[0], _thickness(shape))


class _Segments:
    """The straight pieces between the rows of `tubes` that `continues` marks."""

    def __init__(self, tubes: np.ndarray, continues: np.ndarray) -> None:
        self.rows = np.flatnonzero(continues)[:, None] + np.arange(2)
        ends = tubes.take(self.rows, axis=0)
        reach = np.maximum(*(ends[..., 3] + ends[..., 4]).T)
        self._low, self._high = (
            np.minimum(*ends[..., 0].T) - reach,
            np.maximum(*ends[..., 0].T) + reach,
        )
        # Past its ends, a segment is the nearest only in the wedge that a bend or a taper opens.
        strides = ends[:, 1, :4] - ends[:, 0, :4]
        strides /= norms(strides[:, :3])[:, None] + 1e-9
        wedge = (
            norms(np.diff(strides[:, :3], axis=0))
            + np.abs(strides[1:, 3])
            + np.abs(strides[:-1, 3])
        )
        wedge[np.diff(self.rows[:, 0]) > 1] = 1
        wedges = np.column_stack([np.r_[1, wedge], np.r_[wedge, 1]])
        self.ends = np.concatenate([ends, (0.05 + wedges * reach[:, None])[..., None]], axis=2)

    def claim(
        self, shape: tuple[int, ...], step: np.ndarray, start: int, stop: int
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The segments near a slab, which of them owns each voxel, and its distance outside."""
        near = np.flatnonzero((self._high >= start * step[0]) & (self._low <= (stop - 1) * step[0]))
        owners = np.zeros((stop - start if len(near) else 0, *shape[1:]), np.int32)
        outside = np.empty(owners.shape, np.float32)
        _claim(self.ends[near], step, start, owners, outside)
        return near, owners, outside


def _thickness(shape: tuple[int, ...]) -> int:
    return max(2, min(8, shape[0] // 8))


@cache
def _profile(ndim: int) -> np.ndarray:
    """A blurred disc or bar, and its derivatives by log size and by offset from the wall.

    It is the chance that a Gaussian step lands in the lumen: a non-central χ² distribution.
    """
    sizes, offsets = np.linspace(*_SIZES), np.linspace(*_OFFSETS)
    radii = np.exp(sizes)[:, None]
    values = special.chndtr(radii**2, ndim - 1, (radii + offsets) ** 2)
    return np.stack([values, *np.gradient(values, sizes, offsets)], axis=-1)


@kernel
def _claim(
    segments: np.ndarray, step: np.ndarray, start: int, owners: np.ndarray, outside: np.ndarray
) -> None:
    """Number each voxel with the segment, from 1, whose wall it is deepest in or nearest to."""
    depth, height, width = owners.shape
    hz, hy, hx = step[0], step[1], step[2]
    for k in range(len(segments)):
        az, ay, ax = segments[k, 0, 0], segments[k, 0, 1], segments[k, 0, 2]
        vz, vy, vx = segments[k, 1, 0] - az, segments[k, 1, 1] - ay, segments[k, 1, 2] - ax
        radius, margin = segments[k, 0, 3], segments[k, 0, 4]
        taper = segments[k, 1, 3] - radius
        square = vz * vz + vy * vy + vx * vx + 1e-12
        length, inverse = np.sqrt(square), 1 / square
        back, ahead = -segments[k, 0, 5] * length, square + segments[k, 1, 5] * length
        across = 1 / vx if abs(vx) > 1e-9 else 1e9
        cz, cy, cx = az + vz / 2, ay + vy / 2, ax + vx / 2
        reach = radius + max(taper, 0.0) + margin + length / 2
        top = min(int((cz + reach) / hz) + 1 - start, depth)
        for z in range(max(int((cz - reach) / hz) - start, 0), top):
            pz = (z + start) * hz - az
            for y in range(max(int((cy - reach) / hy), 0), min(int((cy + reach) / hy) + 1, height)):
                py = y * hy - ay
                rest = reach * reach - (pz - vz / 2) * (pz - vz / 2) - (py - vy / 2) * (py - vy / 2)
                if rest < 0:
                    continue
                half, along = np.sqrt(rest), pz * vz + py * vy
                one, other = ax + (back - along) * across, ax + (ahead - along) * across
                left, right = max(cx - half, min(one, other), 0.0), min(cx + half, max(one, other))
                if left > right:
                    continue
                for x in range(int(np.ceil(left / hx)), min(int(right / hx) + 1, width)):
                    px = x * hx - ax
                    t = min(max((along + px * vx) * inverse, 0.0), 1.0)
                    dz, dy, dx = pz - t * vz, py - t * vy, px - t * vx
                    beyond = np.sqrt(dz * dz + dy * dy + dx * dx) - radius - t * taper
                    if beyond < (outside[z, y, x] if owners[z, y, x] else margin):
                        owners[z, y, x], outside[z, y, x] = k + 1, beyond


@kernel
def _accumulate(
    image: np.ndarray,
    step: np.ndarray,
    sign: float,
    noise: float,
    start: int,
    owners: np.ndarray,
    segments: np.ndarray,
    looks: np.ndarray,
    profile: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add each owned voxel to the sums of its segment's nearer end, in `Comparison`'s order."""
    size_step = (_SIZES[1] - _SIZES[0]) / (_SIZES[2] - 1)
    offset_step = (_OFFSETS[1] - _OFFSETS[0]) / (_OFFSETS[2] - 1)
    for z in range(owners.shape[0]):
        for y in range(owners.shape[1]):
            for x in range(owners.shape[2]):
                k = owners[z, y, x] - 1
                if k < 0:
                    continue
                az, ay, ax = segments[k, 0, 0], segments[k, 0, 1], segments[k, 0, 2]
                vz, vy, vx = segments[k, 1, 0] - az, segments[k, 1, 1] - ay, segments[k, 1, 2] - ax
                pz, py, px = (z + start) * step[0] - az, y * step[1] - ay, x * step[2] - ax
                t = (pz * vz + py * vy + px * vx) / (vz * vz + vy * vy + vx * vx + 1e-12)
                t = min(max(t, 0.0), 1.0)
                pz, py, px = pz - t * vz, py - t * vy, px - t * vx
                distance = np.sqrt(pz * pz + py * py + px * px) + 1e-9
                end = int(t > 0.5)
                radius, contrast, blur = segments[k, end, 3], looks[k, end, 0], looks[k, end, 2]

                size = min(max(looks[k, end, 3], _SIZES[0]), _SIZES[1]) - _SIZES[0]
                offset = min(max((distance - radius) / blur, _OFFSETS[0]), _OFFSETS[1])
                i, j = int(size / size_step + 0.5), int((offset - _OFFSETS[0]) / offset_step + 0.5)
                by_size, by_offset = contrast * profile[i, j, 1], contrast * profile[i, j, 2]
                tube = contrast * profile[i, j, 0] + by_size * (size - i * size_step)
                tube += by_offset * (offset - _OFFSETS[0] - j * offset_step)

                residual = sign * image[z + start, y, x] - looks[k, end, 1] - tube
                # Cauchy's weight keeps neighbours that the network lacks from dragging the fit.
                weight = 1 / (1 + (residual / (4 * noise + 0.4 * contrast)) ** 2)
                widen, soften = by_size - by_offset * radius / blur, -by_size - by_offset * offset
                push = -weight * residual * by_offset / (blur * distance)
                terms = (
                    widen * widen, widen * tube, widen, widen * soften, tube * tube, tube,
                    tube * soften, 1.0, soften, soften * soften,
                    widen * residual, tube * residual, residual, soften * residual,
                )  # fmt: skip
                for term in range(14):
                    sums[k, end, term] += weight * terms[term]
                sums[k, end, 14] += push * pz
                sums[k, end, 15] += push * py
                sums[k, end, 16] += push * px
                sums[k, end, 17] += weight * (by_offset / blur) ** 2
                sums[k, end, 18] += weight * residual * residual
