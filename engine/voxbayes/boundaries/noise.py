"""What a filter reads in plain speckle, by place and by direction.

Speckle widens with depth, dims in shadow and is flattest along the beam, so no single number
will do.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from voxbayes.boundaries.filters import Taps, filter_stack
from voxbayes.boundaries.lattice import Lattice
from voxbayes.boundaries.parameters import BoundaryParameters, T
from voxbayes.boundaries.scales import Channel
from voxbayes.boundaries.sites import Sites, cell_at
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs

_BLOCK = 4


@dataclass(frozen=True, eq=False)
class Noise:
    """The noise of one channel.

    Attributes:
        tensor: The mean of `contrast² n nᵀ` in each block of cells, as zz, yy, xx, zy, zx, yx.
        typical: Its median RMS over the scanned region, in grey levels.
    """

    channel: Channel
    tensor: np.ndarray
    typical: float

    def at(self, sites: Sites) -> np.ndarray:
        """The RMS response of speckle at each site, in the direction of its normal."""
        level = np.empty(len(sites), np.float32)
        louder = T.get("loudr", 0.3) if self.channel.is_ridge else T.get("loud", 0.8)
        _along_normals(self.tensor, self.channel.detail, sites.rows, T.get("an", 0.8), louder, level)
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
        work = partial(_sum_blocks, response, channel.gain, T.get("cap", 2.0) * power, sums)
        over_slabs(work, len(response), 2 * _BLOCK)
        for size in scanned.shape:
            sums = filter_stack(sums, Taps.gaussian(np.arange(size), sigma, size))
            sums = np.ascontiguousarray(sums.transpose(1, 2, 0, 3))
        tensor = sums[..., :6] / (sums[..., 6:] + np.float32(1e-9))
        power = tensor[..., :3].sum(axis=-1) + np.float32(1e-12)

    # In real tissue much of what a wide filter reads is anatomy; the speckle's own roughness
    # says how much.
    expected = T.get("kr", 0.12) * lattice.speckle.roughness
    excess = np.maximum(power / (T.get("margin", 1.15) * expected) ** 2, 1)
    evened = power * excess ** -parameters.anatomy_discount[channel.is_ridge]
    typical = np.sqrt(np.median(evened[scanned] if scanned.any() else evened))
    evened *= (typical**2 / evened) ** T.get("lb", 0.2)
    least = (T.get("least", 0.5) * expected) ** 2
    # Cells finer than the speckle pool fewer independent speckles.
    caution = lattice.fineness ** -T.get("fp", 2.0)
    tensor *= (caution * evened / power)[..., None]
    tensor[..., :3] += (caution * np.maximum(least - evened, least / 100) / lattice.ndim)[..., None]
    return Noise(channel, tensor, float(np.sqrt(caution * max(typical**2, least))))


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
    tensor: np.ndarray, detail: np.ndarray, rows: np.ndarray, share: float, louder: float, level: np.ndarray
) -> None:
    ndim = 2 if len(detail) == 1 else 3
    for s in range(len(level)):
        k, j, i = cell_at(detail.shape, rows[s, 0], rows[s, 1], rows[s, 2])
        t, z, y, x = tensor[k // _BLOCK, j // _BLOCK, i // _BLOCK], rows[s, 3], rows[s, 4], rows[s, 5]
        along = t[0] * z * z + t[1] * y * y + t[2] * x * x
        along += 2 * (t[3] * z * y + t[4] * z * x + t[5] * y * x)
        power = share * ndim * along + (1 - share) * (t[0] + t[1] + t[2])
        # A filter that has narrowed to the finest scale lets more speckle through.
        level[s] = np.sqrt(power) * (1 + louder * detail[k, j, i])
