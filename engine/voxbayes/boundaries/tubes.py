"""Tell vessels from specular sheets, which need different treatment."""

import numpy as np

from voxbayes.boundaries.lattice import Lattice

_SURVEYED_CELLS = 300_000
_BRIGHTEST_SHARE = 0.002
_FEWEST_CELLS = 50
_ABOVE_SPECKLE = 1.45
"""In roughnesses. Long speckles look like tubes too, but stand out less."""


def shows_tubes(lattice: Lattice) -> bool:
    """Whether a volume's brightest details curve down in two directions, not in one or three."""
    if lattice.ndim == 2:
        return False
    strides = np.array(lattice.weight.strides) // lattice.weight.itemsize

    def grey(cells: np.ndarray) -> np.ndarray:
        weighted, weight = (a.take(cells, mode="clip") for a in (lattice.weighted, lattice.weight))
        return weighted / (weight + 1e-9)

    surveyed = np.arange(0, lattice.weight.size, 1 + 2 * (lattice.weight.size // _SURVEYED_CELLS))
    around = 3 * np.r_[strides, -strides]
    for offset in (0, *around):
        surveyed = surveyed[lattice.weight.take(surveyed + offset, mode="clip") > 0.5]
    count = max(int(len(surveyed) * _BRIGHTEST_SHARE), _FEWEST_CELLS)
    if len(surveyed) <= count:
        return False
    standing_out = grey(surveyed) - sum(grey(surveyed + offset) for offset in around) / 6
    if np.quantile(standing_out, 0.999) < _ABOVE_SPECKLE * lattice.speckle.roughness:
        return False
    top = surveyed[np.argpartition(standing_out, -count)[-count:], None, None]

    def both_ways(offsets: np.ndarray) -> np.ndarray:
        return grey(top + offsets) + grey(top - offsets)

    downward = both_ways(strides[:, None] - strides) - both_ways(strides[:, None] + strides)
    least, second, most = np.linalg.eigvalsh(downward).T
    # Scalp fat may outshine most vessels, so a quarter that are plainly tubes is enough.
    tubular = (second - least) / np.maximum(most, 1e-9)
    return bool(np.any(np.quantile(tubular, [0.5, 0.75]) > [0.44, 0.62]))
