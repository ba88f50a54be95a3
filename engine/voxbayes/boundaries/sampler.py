"""The Gibbs sampler over boundary and normal, with the paper's data augmentation.

Site i is off, or on with a normal N. The energy of a field is the sum of

    on site:      -log_odds + precision |N - measured|² / 2, the Gaussian's constant included
    pair, one on: rim
    pair, both:   stiffness |N_i - N_j|² / 2 - bond      (N_j flipped where it opposes N_i)
    on site:      area_cost / (L + area_offset) + weight_cost (1 / W - 1)
    off site:     W gap_pull, on a closed gap

L and W are latent: between sweeps they are drawn afresh from the field (section 2.5).
"""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from voxbayes.boundaries.components import components
from voxbayes.boundaries.result import KEPT_DRAWS
from voxbayes.kernels import inlined, kernel

_QUANTILES = np.array([NormalDist().inv_cdf((k + 0.5) / 1024) for k in range(1024)], np.float32)
_QUANTILES /= _QUANTILES.std()


class Field(NamedTuple):
    """The posterior as arrays; the module's docstring gives the energy.

    Attributes:
        log_odds, precision, measured: One row for each site.
        starts, other: Site i is paired with `other[starts[i]:starts[i + 1]]`.
        rim, bond, stiffness: One for each pair. A negative stiffness flips the other's normal.
        area_cost: The area term for each size of sheet, in sites; the last entry is the cap.
        ndim: How many components of a normal are free.
    """

    log_odds: np.ndarray
    precision: np.ndarray
    measured: np.ndarray
    starts: np.ndarray
    other: np.ndarray
    rim: np.ndarray
    bond: np.ndarray
    stiffness: np.ndarray
    area_cost: np.ndarray
    ndim: int


class Chain:
    """One Markov chain and the sums that it has gathered.

    Attributes:
        state: For each site its normal, zero while it is off, then 1 or 0 for on or off.
        area: The size of the sheet that each site is in.
        sums: For each site the chance of being on, then n nᵀ as zz, yy, xx, zy, zx, yx.
        draws: Bit k is the site's state in the k-th kept draw.
        trace: How many sites were on in each of the chain's samples.
    """

    def __init__(self, field: Field, on: np.ndarray, seed: tuple[int, ...]) -> None:
        self.field, self._random = field, np.random.default_rng(seed)
        self.state = np.zeros((len(on), 4), np.float32)
        self.area = np.zeros(len(on), np.int32)
        self.sums = np.zeros((len(on), 7), np.float32)
        self.draws = np.zeros(len(on), np.uint32)
        self.trace: list[int] = []
        self.switch_on(np.flatnonzero(on))

    @property
    def on(self) -> np.ndarray:
        return self.state[:, 3] > 0

    def switch_on(self, sites: np.ndarray) -> None:
        """Those that were off start from their measured normals."""
        sites = sites[self.state[sites, 3] == 0]
        self.state[sites, :3], self.state[sites, 3] = self.field.measured[sites], 1

    def measure_areas(self) -> None:
        """Draw L given the field."""
        self.area = components(self.field.starts, self.field.other, self.on)[1]

    def sweep(self, draw: int | None = None, log_odds: np.ndarray | None = None) -> None:
        """Draw every site once, and keep the result as sample `draw` unless that is None.

        `log_odds` stand in for the field's own while some gaps are closed.
        """
        field = self.field if log_odds is None else self.field._replace(log_odds=log_odds)
        key = self._random.integers(2**64, dtype=np.uint64)
        keep = draw is not None
        bit = np.uint32(1 << draw if draw is not None and draw < KEPT_DRAWS else 0)
        count = _sweep(*field, key, self.state, self.area, keep, bit, self.sums, self.draws)
        if keep:
            self.trace.append(count)


@kernel
def _sweep(
    log_odds: np.ndarray,
    precision: np.ndarray,
    measured: np.ndarray,
    starts: np.ndarray,
    other: np.ndarray,
    rim: np.ndarray,
    bond: np.ndarray,
    stiffness: np.ndarray,
    area_cost: np.ndarray,
    ndim: int,
    key: np.uint64,
    state: np.ndarray,
    area: np.ndarray,
    keep: bool,
    bit: np.uint32,
    sums: np.ndarray,
    draws: np.ndarray,
) -> int:
    one, half, count = np.float32(1), np.float32(0.5), 0
    for s in range(len(log_odds)):
        mz, my, mx = measured[s, 0], measured[s, 1], measured[s, 2]
        odds, total, sheet = log_odds[s], precision[s], 0
        vz = vy = vx = strain = np.float32(0)
        for pair in range(np.uint64(starts[s]), np.uint64(starts[s + 1])):
            o = np.uint32(other[pair])
            on, spring = state[o, 3], abs(stiffness[pair]) * state[o, 3]
            flip = np.copysign(one, stiffness[pair])
            dz, dy, dx = flip * state[o, 0] - mz, flip * state[o, 1] - my, flip * state[o, 2] - mx
            odds += on * (bond[pair] + rim[pair] + rim[pair]) - rim[pair]
            total += spring
            vz, vy, vx = vz + spring * dz, vy + spring * dy, vx + spring * dx
            strain += spring * (dz * dz + dy * dy + dx * dx)
            sheet = max(sheet, area[o])
        # The normal is integrated out, so boundary and normal are drawn jointly.
        variance = one / total
        odds += half * (variance * (vz * vz + vy * vy + vx * vx) - strain)
        # A site is judged by the sheet that it would join, or no sheet could ever grow.
        odds -= area_cost[min(sheet, len(area_cost) - 1)]
        narrowing = precision[s] * variance
        ratio = np.exp(min(odds, np.float32(60))) * narrowing
        ratio *= np.sqrt(narrowing) if ndim == 3 else one
        chance = ratio / (one + ratio)
        bits = _mix(key + np.uint64(s) * np.uint64(0x9E3779B97F4A7C15))
        if keep:
            sums[s, 0] += chance
        if np.float32(bits >> np.uint64(40)) >= chance * np.float32(2**24):
            state[s, 0] = state[s, 1] = state[s, 2] = state[s, 3] = area[s] = 0
            continue
        sigma, mask = np.sqrt(variance), np.uint64(1023)
        z = mz + variance * vz + sigma * _QUANTILES[bits & mask] * np.float32(ndim - 2)
        y = my + variance * vy + sigma * _QUANTILES[bits >> np.uint64(10) & mask]
        x = mx + variance * vx + sigma * _QUANTILES[bits >> np.uint64(20) & mask]
        state[s, 0], state[s, 1], state[s, 2], state[s, 3] = z, y, x, one
        area[s] = max(sheet, 1)
        count += 1
        if keep:
            unit = one / (z * z + y * y + x * x)
            sums[s, 1] += z * z * unit
            sums[s, 2] += y * y * unit
            sums[s, 3] += x * x * unit
            sums[s, 4] += z * y * unit
            sums[s, 5] += z * x * unit
            sums[s, 6] += y * x * unit
            draws[s] |= bit
    return count


@inlined
def _mix(bits: np.uint64) -> np.uint64:
    """The SplitMix64 finaliser."""
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return bits ^ bits >> np.uint64(31)
