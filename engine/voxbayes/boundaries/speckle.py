"""Fit the grey curve and the speckle size to an image."""

from dataclasses import dataclass

import numpy as np

_PROBES = 30_000
_LEVELS = 4096
_BANDS = 12
_LAGS = np.array([1, 2, 3, 4, 6, 8, 11, 16, 22, 32, 45])
_FEWEST_SPECKLES = 24
_LEVELLED = 0.85
_WHITE_SPECKLE = 0.9
from voxbayes.boundaries.parameters import T


@dataclass(frozen=True)
class GreyCurve:
    """Maps stored values to a scale on which speckle is equally strong at every brightness."""

    low: float
    high: float
    table: np.ndarray

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return self.table.take(self.levels(values))

    def levels(self, values: np.ndarray) -> np.ndarray:
        scaled = (np.clip(values, self.low, self.high) - self.low) / (self.high - self.low)
        return (scaled * (_LEVELS - 1)).astype(np.intp)


class Probes:
    """Random voxels of the scanned region, from which runs of neighbours are read."""

    def __init__(self, voxels: np.ndarray, region: np.ndarray) -> None:
        self._voxels, self._region = voxels, region
        share = max(np.count_nonzero(region) / region.size, 0.01)
        tried = np.random.default_rng(0).integers(region.size, size=int(_PROBES / share))
        tried = np.unique(tried[region.ravel()[tried]])
        self._flat, self._index = tried, np.unravel_index(tried, region.shape)

    def triples(self, axis: int, lag: int) -> np.ndarray:
        """Values at -lag, 0 and +lag along an axis, shape (3, probes), all of them scanned."""
        shape = self._region.shape
        fits = (self._index[axis] >= lag) & (self._index[axis] < shape[axis] - lag)
        step = lag * int(np.prod(shape[axis + 1 :]))
        flat = self._flat[fits] + np.array([[-step], [0], [step]])
        return self._voxels.ravel()[flat[:, self._region.ravel()[flat].all(axis=0)]].astype(float)


def _roughness(triples: np.ndarray) -> np.ndarray:
    """Second differences, which a slope does not disturb."""
    return np.abs(triples[0] - 2 * triples[1] + triples[2])


def fit_grey_curve(probes: Probes, ndim: int, low: float, high: float) -> GreyCurve:
    """Stretch each band of grey by the inverse of the noise that is found in it."""
    curve = GreyCurve(low, high, np.linspace(0, 1, _LEVELS, dtype=np.float32))
    levels = curve.levels(np.hstack([probes.triples(axis, T.get('glag',2)) for axis in range(ndim)]))
    table = curve.table.astype(float)
    if levels.shape[1] < 1000 or np.mean(_roughness(levels) > 1) < 0.5:
        return curve
    for _ in range(T.get('git',3)):
        values = table[levels]
        band = np.minimum(values.mean(axis=0) * _BANDS, _BANDS - 1).astype(int)
        rough = np.sqrt(_roughness(values))
        # Thinly filled bands lean on the overall level.
        prior = 0.003 * len(band)
        noise = (np.bincount(band, rough, _BANDS) + prior * rough.mean()) / (
            np.bincount(band, minlength=_BANDS) + prior
        )
        slope = np.interp(table, (np.arange(_BANDS) + 0.5) / _BANDS, noise**-T.get('gpow',2))
        table = np.cumsum(np.diff(table, prepend=0) * slope)
        table /= table[-1]
    return GreyCurve(low, high, table.astype(np.float32))


def fit_speckle(probes: Probes, curve: GreyCurve, shape: tuple[int, ...]) -> np.ndarray:
    """The speckle's length along each axis, in voxels.

    Roughness grows with the square of the lag inside a speckle, and levels off beyond it.
    """
    lengths = np.ones(len(shape))
    for axis, size in enumerate(shape):
        lags = _LAGS[_LAGS <= max(2, size / _FEWEST_SPECKLES)]
        runs = [probes.triples(axis, lag) for lag in lags]
        rough = [np.sqrt(_roughness(curve(run))) for run in runs if run.shape[1] >= 200]
        if len(rough) < 2 or np.mean(rough[-1] > 0) < 0.5:
            continue
        log_lags = np.log(lags[: len(rough)])
        growth = np.diff([2 * np.log(np.mean(r) + 1e-6) for r in rough]) / np.diff(log_lags)
        at = np.exp((log_lags[1:] + log_lags[:-1]) / 2)
        # Fine noise on top of oversampled speckle hides the growth at the first lags.
        peak = int(growth.argmax())
        if growth[peak] < _LEVELLED:
            lengths[axis] = np.interp(growth[0], [0, _LEVELLED], [_WHITE_SPECKLE, at[0]])
        else:
            falling = np.minimum.accumulate(growth[peak:])
            lengths[axis] = np.interp(-_LEVELLED, -falling, at[peak:])
    return lengths
