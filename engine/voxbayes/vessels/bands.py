"""Smoothing along every branch at once, as one banded system of equations."""

import numpy as np

from voxbayes.kernels import kernel
from voxbayes.vessels.network import Network

WIDTH = 4
"""A band holds a symmetric matrix as `band[k, i] = matrix[i + k, i]`, for k below this."""


def penalty(network: Network, stencil: tuple[int, ...], weights: np.ndarray) -> np.ndarray:
    """The band of DᵀWD, where D applies `stencil` along each branch."""
    count = len(weights)
    weights = weights * (np.arange(count) + len(stencil) <= network.starts[network.branch + 1])
    band = np.zeros((WIDTH, count + WIDTH))
    for first, factor in enumerate(stencil):
        for offset, other in enumerate(stencil[first:]):
            band[offset, first : first + count] += factor * other * weights
    return band[:, :count]


def smooth(roughness: np.ndarray, weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The columns that best trade their weighted distance from `targets` against a penalty."""
    band = roughness.copy()
    band[0] += weights
    return solve(band, weights[:, None] * targets)


def running_mean(network: Network, *columns: np.ndarray) -> np.ndarray:
    """Each column's mean over about six rows, as the rows of the result."""
    ones = np.ones(len(network.table))
    return smooth(penalty(network, (1, -1), 3 * ones), ones, np.column_stack(columns)).T


def solve(band: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """Solve a positive definite system. LAPACK is six times slower on so narrow a band."""
    solution = np.array(sides, float, order="C")
    _eliminate(np.array(band, float, order="C"), solution)
    return solution


@kernel
def _eliminate(band: np.ndarray, sides: np.ndarray) -> None:
    count, columns = sides.shape
    for row in range(count):
        for k in range(1, min(WIDTH, count - row)):
            factor = band[k, row] / band[0, row]
            for j in range(k, WIDTH):
                band[j - k, row + k] -= factor * band[j, row]
            for column in range(columns):
                sides[row + k, column] -= factor * sides[row, column]
    for row in range(count - 1, -1, -1):
        for column in range(columns):
            rest = sides[row, column]
            for k in range(1, min(WIDTH, count - row)):
                rest -= band[k, row] * sides[row + k, column]
            sides[row, column] = rest / band[0, row]
