"""What a filter reads in plain speckle, by place and by direction.

Speckle widens with depth, dims in shadow and is flattest along the beam, so no single number
will do.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from voxbayes.boundaries.filters import Taps, filter_stack
from voxbayes.boundaries.lattice import Lattice
from voxbayes.boundaries.parameters import BoundaryParameters
from voxbayes.boundaries.scales import Channel
from voxbayes.boundaries.sites import Sites, cell_at
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs

_BLOCK = 4
_CAP = 2.25
_SPECKLE_NOISE = 0.138
"""Of the roughness: the most that a filter reads in plain speckle."""
_LEAST_NOISE = 0.06
"""Of the roughness: what it is taken to read where the image is flat or saturated."""


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of one channel.

    Attributes:
        tensor: The mean of `contrast² n nᵀ` in each block of cells, as zz, yy, xx, zy, zx, yx.
        typical: Its median RMS over the scanned region, in grey levels.
        direction: How far it follows the direction of a site's normal.
        narrowing: By what share it grows where the filter has narrowed to the finest scale.
    """

    channel: Channel
    tensor: np.ndarray
    typical: float
    direction: float
    narrowing: float

    def at(self, sites: Sites) -> np.ndarray:
        """The RMS response of speckle at each site, in the direction of its normal."""
        level = np.empty(len(sites), np.float32)
        detail = self.channel.detail
        _along_normals(self.tensor, detail, sites.rows, self.direction, self.narrowing, level)
        return level


def fit_noise(
    response: np.ndarray, channel: Channel, lattice: Lattice, parameters: BoundaryParameters
) -> Noise:
    """A local mean square in which no response counts for much more than the mean itself."""
    scanned = channel.gain[::_BLOCK, ::_BLOCK, ::_BLOCK] > 0
    survey = response[::_BLOCK, ::_BLOCK, ::_BLOCK, 0][scanned]
    power = np.full(scanned.shape, np.mean(survey) ** 2 if len(survey) else 0, np.float32)
    sigma = parameters.noise_window_cells / _BLOCK
    for _ in range(2):
        sums = np.zeros((*scanned.shape, 7), np.float32)
        work = partial(_sum_blocks, response, channel.gain, _CAP * power, sums)
        over_slabs(work, len(response), 2 * _BLOCK)
        for size in scanned.shape:
            sums = filter_stack(sums, Taps.gaussian(np.arange(size), sigma, size))
            sums = np.ascontiguousarray(sums.transpose(1, 2, 0, 3))
        tensor = sums[..., :6] / (sums[..., 6:] + np.float32(1e-9))
        power = tensor[..., :3].sum(axis=-1) + np.float32(1e-12)

    def median(values: np.ndarray) -> float:
        return float(np.median(values[scanned] if scanned.any() else values))

    # In real tissue much of what a wide filter reads is anatomy; the speckle's own roughness
    # says how much. Around vessels, all of the excess is.
    roughness, overall = lattice.speckle.roughness, median(power)
    judged = overall * (power / overall) ** parameters.anatomy_locality
    discount = 1 if parameters.tubes else parameters.anatomy_discount[channel.is_ridge]
    noise = power * np.maximum(judged / (_SPECKLE_NOISE * roughness) ** 2, 1) ** -discount
    noise *= (median(noise) / noise) ** parameters.noise_evenness
    # Cells finer than the speckle pool fewer independent speckles.
    noise /= lattice.fineness
    least = (_LEAST_NOISE * roughness) ** 2
    tensor *= (noise / power)[..., None]
    tensor[..., :3] += (np.maximum(least - noise, least / 100) / lattice.ndim)[..., None]
    typical, narrowing = max(median(noise), least) ** 0.5, parameters.narrow_noise[channel.is_ridge]
    return Noise(channel, tensor, typical, float(parameters.noise_direction), float(narrowing))


@kernel
def _sum_blocks(
    response: np.ndarray, gain: np.ndarray, cap: np.ndarray, sums: np.ndarray, start: int, stop: int
) -> None:
    for k in range(start, stop):
        for j in range(k % 2, response.shape[1], 2):
            for i in range((k + j // 2) % 2, response.shape[2], 2):
                if gain[k, j, i] > 0:
                    c, b, a = k // _BLOCK, j // _BLOCK, i // _BLOCK
                    power = min(response[k, j, i, 0] ** 2, cap[c, b, a])
                    z, y, x = response[k, j, i, 1], response[k, j, i, 2], response[k, j, i, 3]
                    sums[c, b, a, 0] += power * z * z
                    sums[c, b, a, 1] += power * y * y
                    sums[c, b, a, 2] += power * x * x
                    sums[c, b, a, 3] += power * z * y
                    sums[c, b, a, 4] += power * z * x
                    sums[c, b, a, 5] += power * y * x
                    sums[c, b, a, 6] += 1


@kernel
def _along_normals(
    tensor: np.ndarray,
    detail: np.ndarray,
    rows: np.ndarray,
    share: float,
    narrowing: float,
    level: np.ndarray,
) -> None:
    ndim = 2 if len(detail) == 1 else 3
    for s in range(len(level)):
        k, j, i = cell_at(detail.shape, rows[s, 0], rows[s, 1], rows[s, 2])
        t, z, y, x = (
            tensor[k // _BLOCK, j // _BLOCK, i // _BLOCK],
            rows[s, 3],
            rows[s, 4],
            rows[s, 5],
        )
        along = t[0] * z * z + t[1] * y * y + t[2] * x * x
        along += 2 * (t[3] * z * y + t[4] * z * x + t[5] * y * x)
        power = share * ndim * along + (1 - share) * (t[0] + t[1] + t[2])
        level[s] = np.sqrt(power) * (1 + narrowing * detail[k, j, i])
