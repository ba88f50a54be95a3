"""Blend the scales: wide filters where only they can see, narrow ones where detail stands out."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from voxbayes.boundaries.filters import blur
from voxbayes.boundaries.lattice import FINEST_SIGMA, Lattice
from voxbayes.boundaries.parameters import BoundaryParameters
from voxbayes.threads import over_slabs

_LEAST_WEIGHT = 0.5
_EDGE_POWER = np.float32(1.3)
_DETAIL_WINDOW = 1.5


@dataclass(frozen=True, eq=False)
class Channel:
    """The step or the ridge filter, as an image to differentiate.

    Attributes:
        grey: The blend of blurs.
        gain: Turns its derivative into grey levels of contrast; 0 outside the scanned region.
        detail: From 0 to 1, how far the blend has narrowed to the finest scale.
    """

    is_ridge: bool
    grey: np.ndarray
    gain: np.ndarray
    detail: np.ndarray


def blend_scales(lattice: Lattice, parameters: BoundaryParameters) -> list[Channel]:
    """The step channel, then the ridge channel if there is one."""
    weighted, weight, reached = lattice.weighted, lattice.weight, FINEST_SIGMA
    blurs, coverage = [], []
    for sigma in parameters.scales_cells:
        if sigma > 1.1 * reached:
            more, reached = np.sqrt(sigma**2 - reached**2), sigma
            weighted, weight = blur(weighted, more), blur(weight, more)
        blurs.append(_ratio(weighted, weight))
        coverage.append(weight)
    shape = weight.shape
    gain, detail = np.empty(shape, np.float32), np.empty(shape, np.float32)

    def band_power(part: slice) -> None:
        # A filter that hangs over the edge averages fewer speckles, and meets more artefacts.
        gain[part] = coverage[2][part] ** _EDGE_POWER * (lattice.weight[part] > _LEAST_WEIGHT)
        detail[part] = ((blurs[0][part] - blurs[2][part]) * gain[part]) ** 2

    _in_parts(band_power, shape)
    detail = blur(detail, _DETAIL_WINDOW)
    faint, plain = (limit * lattice.speckle.roughness for limit in parameters.detail_range)

    def narrowing(part: slice) -> None:
        np.clip((np.sqrt(detail[part]) - faint) / (plain - faint), 0, 1, out=detail[part])

    _in_parts(narrowing, shape)

    def channel(is_ridge: bool, blend: tuple[float, ...]) -> Channel:
        # The n-th derivative of a blurred edge falls as the n-th power of the scale.
        falloff = np.array(parameters.scales_cells) ** -(1.0 + is_ridge)
        shares = (np.array(blend) / np.sum(blend)).astype(np.float32)
        wide, narrow = np.float32(shares @ falloff), np.float32(falloff[0])
        made = Channel(is_ridge, np.empty_like(gain), np.empty_like(gain), detail)

        def fill(part: slice) -> None:
            grey = sum(share * image[part] for share, image in zip(shares, blurs, strict=True))
            made.grey[part] = grey + detail[part] * (blurs[0][part] - grey)
            made.gain[part] = gain[part] / (wide + detail[part] * (narrow - wide))

        _in_parts(fill, shape)
        return made

    steps = channel(False, parameters.step_blend)
    return [steps] if parameters.tubes else [steps, channel(True, parameters.ridge_blend)]


def _ratio(weighted: np.ndarray, weight: np.ndarray) -> np.ndarray:
    grey = np.empty_like(weighted)
    _in_parts(
        lambda p: np.divide(weighted[p], weight[p] + np.float32(1e-9), out=grey[p]), grey.shape
    )
    return grey


def _in_parts(work: Callable[[slice], object], shape: tuple[int, ...]) -> None:
    """Whole-array arithmetic, in slabs that fit the cache and spread over the threads."""
    over_slabs(lambda start, stop: work(slice(start, stop)), shape[0], 4)
