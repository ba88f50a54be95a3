"""Separable Gaussian filtering that can change the grid as it goes."""

from dataclasses import dataclass

import numpy as np

from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs

_REACH_SIGMAS = 3.0


@dataclass(frozen=True)
class Taps:
    """Output sample `i` is `weights[i]` times the input from `starts[i]` on."""

    starts: np.ndarray
    weights: np.ndarray

    @classmethod
    def gaussian(cls, centres: np.ndarray, sigma: float, length: int) -> "Taps":
        """Gaussians at fractional `centres` of an axis that is zero beyond its `length`."""
        width = min(length, 2 * int(np.ceil(_REACH_SIGMAS * sigma)) + 1)
        starts = np.clip(np.rint(centres).astype(np.int64) - width // 2, 0, length - width)
        away = (starts[:, None] + np.arange(width) - centres[:, None]) / sigma
        weights = np.exp(-0.5 * away**2) * (np.abs(away) <= _REACH_SIGMAS)
        # A flat axis has nothing beyond it to lose weight to.
        total = weights if length == 1 else sigma * np.sqrt(2 * np.pi)
        return cls(starts, (weights / total).astype(np.float32))


def filter_plane(plane: np.ndarray, rows: Taps, columns: Taps) -> np.ndarray:
    """Filter both axes of a float32 plane, on the calling thread."""
    for taps in (rows, columns):
        mixed = np.empty((len(taps.starts), plane.shape[1]), np.float32)
        _mix_rows(plane, taps.starts, taps.weights, mixed)
        plane = np.ascontiguousarray(mixed.T)
    return plane


def filter_stack(stack: np.ndarray, taps: Taps) -> np.ndarray:
    """Filter the first axis of a float32 array."""
    flat = stack.reshape(len(stack), -1)
    mixed = np.empty((len(taps.starts), flat.shape[1]), np.float32)
    over_slabs(
        lambda a, b: _mix_rows(flat, taps.starts[a:b], taps.weights[a:b], mixed[a:b]), len(mixed)
    )
    return mixed.reshape(-1, *stack.shape[1:])


def blur(image: np.ndarray, sigma: float) -> np.ndarray:
    """A Gaussian blur of a 3D float32 array that is zero beyond its faces."""
    depth, rows, columns = (Taps.gaussian(np.arange(n), sigma, n) for n in image.shape)
    blurred = filter_stack(image, depth)

    def blur_planes(start: int, stop: int) -> None:
        for plane in blurred[start:stop]:
            plane[:] = filter_plane(plane, rows, columns)

    over_slabs(blur_planes, len(image))
    return blurred


@kernel
def _mix_rows(source: np.ndarray, starts: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    for row in range(len(starts)):
        target = out[row]
        for x in range(len(target)):
            target[x] = 0
        for tap in range(weights.shape[1]):
            weight, line = weights[row, tap], source[starts[row] + tap]
            for x in range(len(target)):
                target[x] += weight * line[x]
