"""What a filter reads in plain speckle, by place and by direction.

Speckle widens with depth, dims in shadow and is flattest along the beam, so no single number
will do.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from voxbayes.boundaries.measure import Response
from voxbayes.boundaries.parameters import T
from voxbayes.boundaries.sites import Sites
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs

_BLOCK = 4


@dataclass(frozen=True, eq=False)
class Noise:
    """The mean of `strength² n nᵀ` in each block of cells, as zz, yy, xx, zy, zx, yx."""

    tensor: np.ndarray

    @property
    def power(self) -> np.ndarray:
        return self.tensor[..., :3].sum(axis=-1)

    def at_most(self, power: np.ndarray) -> "Noise":
        return Noise(self.tensor * np.minimum(power / self.power, 1)[..., None])

    def at(self, sites: Sites) -> np.ndarray:
        """The RMS response of speckle at each site, in the direction of its normal."""
        level = np.empty(len(sites), np.float32)
        _along_normals(self.tensor, sites.position, sites.normal, T.get("an", 0.8), level)
        return level


def fit_noise(response: Response, gain: np.ndarray, window: float, least: float) -> Noise:
    """A local mean that counts no response as more than twice itself, so boundaries count little."""
    strength = response.strength
    shape = tuple(-(-size // _BLOCK) for size in strength.shape)
    survey = strength.ravel()[::7][gain.ravel()[::7] > 0]
    power = np.full(shape, np.median(survey) ** 2 if len(survey) else 0, np.float32)
    for _ in range(2):
        sums, cap = np.zeros((*shape, 7), np.float32), np.float32(T.get("cap", 2)) * power
        over_slabs(
            lambda a, b, cap=cap, sums=sums: _sum_blocks(
                strength, response.direction, gain, cap, a, b, sums
            ),
            len(strength),
            _BLOCK,
        )
        sums = ndimage.gaussian_filter(sums, window / _BLOCK, axes=(0, 1, 2), truncate=2.5)
        tensor = sums[..., :6] / (sums[..., 6:] + np.float32(1e-9))
        tensor[..., :3] += np.float32(least**2 / 3)
        power = Noise(tensor).power
    return Noise(tensor)


@kernel
def _sum_blocks(
    strength: np.ndarray,
    direction: np.ndarray,
    gain: np.ndarray,
    cap: np.ndarray,
    start: int,
    stop: int,
    sums: np.ndarray,
) -> None:
    for k in range(start, stop):
        for j in range(k % 2, strength.shape[1], 2):
            for i in range((k + j // 2) % 2, strength.shape[2], 2):
                if gain[k, j, i] > 0:
                    block = (k // _BLOCK, j // _BLOCK, i // _BLOCK)
                    power, total = min(strength[k, j, i] ** 2, cap[block]), sums[block]
                    z, y, x = direction[k, j, i, 0], direction[k, j, i, 1], direction[k, j, i, 2]
                    total[0] += power * z * z
                    total[1] += power * y * y
                    total[2] += power * x * x
                    total[3] += power * z * y
                    total[4] += power * z * x
                    total[5] += power * y * x
                    total[6] += 1


@kernel
def _along_normals(
    tensor: np.ndarray, position: np.ndarray, normal: np.ndarray, share: float, level: np.ndarray
) -> None:
    ndim = 2 if len(tensor) == 1 else 3
    for s in range(len(level)):
        k = min(max(int(position[s, 0] + 0.5) // _BLOCK, 0), tensor.shape[0] - 1)
        j = min(max(int(position[s, 1] + 0.5) // _BLOCK, 0), tensor.shape[1] - 1)
        i = min(max(int(position[s, 2] + 0.5) // _BLOCK, 0), tensor.shape[2] - 1)
        t, z, y, x = tensor[k, j, i], normal[s, 0], normal[s, 1], normal[s, 2]
        along = t[0] * z * z + t[1] * y * y + t[2] * x * x
        along += 2 * (t[3] * z * y + t[4] * z * x + t[5] * y * x)
        level[s] = np.sqrt(share * ndim * along + (1 - share) * (t[0] + t[1] + t[2]))
