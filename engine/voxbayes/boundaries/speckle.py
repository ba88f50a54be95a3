"""Fit the speckle's size and strength, and a grey curve, to an image."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxbayes.threads import thread_map

_PROBES = 24_000
_FEWEST_PROBES = 200
_LEVELS = 16_384
_LAGS = np.array([1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45])
_FEWEST_SPECKLES = 16
"""Along an axis. What is larger than this allows is anatomy."""
_LEVELLED = 0.85
"""The growth of roughness, as a power of the lag, at which a speckle is taken to end."""
_SMOOTH = 1.15
"""Faster growth than this is not that of edges, so it is the inside of a speckle."""
_WHITE_SPECKLE = 0.9
_EXPONENTS = (0.1, 6.0)
_DOUBTFUL_EXPONENTS = (0.12, 0.25)
_MOST_TRUST = 0.4
_MID_GREY = 0.45
_MOSTLY_BLACK = 0.1
_SHADOW_TOE = 0.3
_LEVELLING = 0.62
"""Of the levelling power. The full one lets bright speckle pass for ridges."""
_LEAST_ROUGHNESS = 0.04
"""What a cleaner image is taken to have, or steps too faint to see would count."""


@dataclass(frozen=True)
class GreyCurve:
    """Grey levels as `(share of the way from low to high + toe) ** exponent`, scaled to 0..1."""

    low: float
    high: float
    toe: float = 0.0
    exponent: float = 1.0

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if values.dtype == np.uint8:
            return self._byte_table.take(values)
        return self._table.take(self._levels(values))

    def _levels(self, values: np.ndarray) -> np.ndarray:
        levels = np.subtract(values, self.low, dtype=np.result_type(values, np.float32))
        levels *= (_LEVELS - 1) / (self.high - self.low)
        return np.clip(levels, 0, _LEVELS - 1, out=levels).astype(np.intp)

    @cached_property
    def _table(self) -> np.ndarray:
        table = (np.linspace(0, 1, _LEVELS) + self.toe) ** self.exponent
        return ((table - table[0]) / np.ptp(table)).astype(np.float32)

    @cached_property
    def _byte_table(self) -> np.ndarray:
        return self._table[self._levels(np.arange(256))]


@dataclass(frozen=True)
class Speckle:
    """What was fitted.

    Attributes:
        voxels: The speckle's length along each array axis.
        roughness: The median second difference between speckles, on the curve's scale.
    """

    voxels: np.ndarray
    curve: GreyCurve
    roughness: float


class _Probes:
    """Random voxels of the scanned region, from which runs of neighbours are read."""

    def __init__(self, voxels: np.ndarray, region: np.ndarray) -> None:
        self._voxels, self._region = voxels, region
        wanted = int(_PROBES / max(np.count_nonzero(region) / region.size, 0.01))
        tried = (
            np.arange(region.size)
            if wanted >= region.size
            else np.sort(np.random.default_rng(0).integers(region.size, size=wanted))
        )
        self._flat = tried[region.ravel()[tried]]
        self._index = np.unravel_index(self._flat, region.shape)
        self.values = voxels.ravel()[self._flat].astype(float)

    def triples(self, axis: int, lag: int) -> np.ndarray:
        """Values at -lag, 0 and +lag along an axis, shape (3, probes), all of them scanned."""
        shape = self._region.shape
        fits = (self._index[axis] >= lag) & (self._index[axis] < shape[axis] - lag)
        step = lag * int(np.prod(shape[axis + 1 :]))
        flat = self._flat[fits] + np.array([[-step], [0], [step]])
        return self._voxels.ravel()[flat[:, self._region.ravel()[flat].all(axis=0)]]


def fit_speckle(voxels: np.ndarray, region: np.ndarray, size: np.ndarray | None = None) -> Speckle:
    """Fit to the voxels in `region`; a `size` in voxels takes the place of the fitted one."""
    probes = _Probes(voxels, region)
    straight = _straight_curve(probes.values, float(voxels.max()))
    if size is None:
        size = np.array(
            thread_map(lambda a: _length(probes, straight, a, voxels.shape[a]), range(voxels.ndim))
        )
    apart = np.hstack([probes.triples(a, max(1, round(2 * n))) for a, n in enumerate(size)])
    if not _is_speckled(apart):
        return Speckle(size, straight, _LEAST_ROUGHNESS)
    curve = _level_curve(straight, apart, solid=voxels.ndim == 3)
    rough = max(float(np.median(_roughness(curve(apart)))), _LEAST_ROUGHNESS)
    return Speckle(size, curve, rough)


def _roughness(triples: np.ndarray) -> np.ndarray:
    """Second differences, which a slope does not disturb."""
    return np.abs(triples[0] - 2 * triples[1] + triples[2])


def _is_speckled(triples: np.ndarray) -> bool:
    """False for a drawing, a mask or a zeroed background, which are flat nearly everywhere."""
    enough = triples.shape[1] >= _FEWEST_PROBES
    return bool(enough and np.mean(_roughness(1.0 * triples) > 0) > 0.6)


def _straight_curve(values: np.ndarray, brightest: float) -> GreyCurve:
    """A range that a few wild voxels cannot stretch."""
    low, top = np.quantile(values, [0.0002, 0.999]) if len(values) else (0, 0)
    high = min(brightest, low + 4 * (top - low)) if top > low else brightest
    return GreyCurve(float(low), float(high if high > low else low + 1))


def _length(probes: _Probes, curve: GreyCurve, axis: int, extent: int) -> float:
    """Roughness grows with the square of the lag inside a speckle, and levels off beyond it."""
    lags = _LAGS[max(2, extent / _FEWEST_SPECKLES) >= _LAGS]
    runs = [run for lag in lags if (run := probes.triples(axis, lag)).shape[1] >= _FEWEST_PROBES]
    if len(runs) < 2 or not _is_speckled(runs[-1]):
        return 1.0
    # Square roots keep the few large differences, which are boundaries, from counting much.
    log_rough = [2 * np.log(np.sqrt(_roughness(curve(run))).mean() + 1e-6) for run in runs]
    log_lags = np.log(lags[: len(runs)])
    growth, at = np.diff(log_rough) / np.diff(log_lags), np.exp((log_lags[1:] + log_lags[:-1]) / 2)
    # Fine noise on top of oversampled speckle hides the growth at the first lags. The hump that
    # follows is speckle, and not anatomy, if it is steep or ends in a plateau.
    peak = int(growth.argmax())
    rises = peak > 0 and growth[1] > growth[0] - 0.1
    plateau = growth[peak] > 0.55 and growth[peak:].min() < 0.55 * growth[peak]
    first = peak if rises and (growth[peak] > _SMOOTH or plateau) else 0
    if first == 0 and growth[0] < _LEVELLED:
        return float(np.interp(growth[0], [0, _LEVELLED], [_WHITE_SPECKLE, at[0]]))
    # Anatomy may keep the growth from ever levelling; it is then lowest where the speckle ends.
    falling = np.minimum.accumulate(growth[first:])
    level = np.clip(falling[-1] + 0.1, _LEVELLED, _SMOOTH)
    return float(np.interp(-level, -falling, at[first:]))


def _level_curve(straight: GreyCurve, triples: np.ndarray, solid: bool) -> GreyCurve:
    """Undo the scanner's gamma: find the power under which bright and dark are equally rough."""
    shares = straight(triples[:, :: max(1, triples.shape[1] // _PROBES)])
    logs = np.log(shares + np.float32(0.01))
    low, high = np.log(_EXPONENTS)
    for _ in range(10):
        middle = (low + high) / 2
        grey = np.exp(np.float32(np.exp(middle)) * logs)
        level, rough = grey.sum(axis=0), np.sqrt(_roughness(grey))
        brighter_is_rougher = np.mean((level - level.mean()) * rough) > 0
        low, high = (low, middle) if brighter_is_rougher else (middle, high)
    levelling = float(np.exp(middle))
    # Where bright tissue is rough with anatomy, no power levels it, and a low one would crush
    # the highlights. The power that makes the median a mid grey undoes a gamma just as well.
    median, top = np.quantile(shares, [0.5, 0.995])
    toe = 0.15 * float(median) + 0.01  # or a low power stretches the last levels above black
    mid_grey = np.clip(np.log(_MID_GREY) / min(np.log((median + toe) / (top + toe)), -1e-6), 0.5, 1)
    trust = np.interp(levelling, _DOUBTFUL_EXPONENTS, [0, _MOST_TRUST]) if solid else 0
    exponent = float(max(_LEVELLING * levelling, (1 - trust) * mid_grey))
    # In a scan that is mostly black, the few levels of its shadows are no anatomy either.
    shadow = _SHADOW_TOE * max(1 - float(median / top) / _MOSTLY_BLACK, 0) if top > 0 else 0
    return GreyCurve(
        straight.low, straight.high, toe * float(1 - trust / _MOST_TRUST) + shadow, exponent
    )
