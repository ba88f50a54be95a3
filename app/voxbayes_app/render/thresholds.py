"""Automatic thresholds, so that the classic views are shown at their best with no tuning."""

import numpy as np

_EDGE_VOXELS = 8  # of a line through a scan that lie on surfaces; more could only be speckle
_MOST_ECHOES = 0.12
_TISSUE = 0.8  # in an angiogram, this quantile is tissue: not air, and not yet vessel


def edge_threshold(sizes: np.ndarray, voxels: int, ndim: int) -> float:
    """Otsu's, raised until no more gradients pass than thin surfaces in `voxels` could give."""
    most = min(_EDGE_VOXELS / max(voxels, 1) ** (1 / 3), 0.3) if ndim == 3 else 0.1
    return max(_otsu(sizes), float(np.quantile(sizes, 1 - most))) or 1.0


def echo_threshold(values: np.ndarray) -> float:
    """Otsu's, raised until only the strong echoes pass."""
    return max(_otsu(values), float(np.quantile(values, 1 - _MOST_ECHOES)))


def vessel_threshold(values: np.ndarray) -> float:
    """Half-way from tissue to Otsu's threshold above it, since thin vessels are dim."""
    tissue = float(np.quantile(values, _TISSUE))
    return (tissue + _otsu(values[values >= tissue])) / 2


def _otsu(values: np.ndarray) -> float:
    low, spread = float(values.min()), float(np.ptp(values))
    if spread == 0:
        return low
    counts, edges = np.histogram((values - low) / spread, 256)
    share = np.cumsum(counts)[:-1] / counts.sum()
    moment = np.cumsum(counts * edges[1:]) / counts.sum()
    between = (moment[-1] * share - moment[:-1]) ** 2 / np.maximum(share * (1 - share), 1e-12)
    return low + spread * float(edges[1:-1][between == between.max()].mean())
