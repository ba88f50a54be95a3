"""Fit the tubes to the image: centrelines, forks, radii, contrast and the scanner's blur.

Every step is a Gauss-Newton step under smoothness priors, for all branches in one banded solve.
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from voxbayes.vessels.network import (
    BACKGROUND,
    FIT, GAIN, HEIGHT, PRESENCE, LOG_CONTRAST,
    LOG_RADIUS,
    POINT,
    Network,
    dots,
    norms,
)
from voxbayes.vessels.pyramid import SCANNER_BLUR, Level
from voxbayes.vessels.tubes import Comparison, compare

# Prior deviations of the change from one row to the next.
_BEND, _BEND_CHANGE = 0.12, 0.03  # second and third differences of position, in steps
_TAPER, _FADE, _SHADE = 0.02, 0.02, 0.015  # radius, contrast, and background as a share of contrast
_CONTRAST_SCATTER = 0.3  # of one row about the contrast that is usual for its size
_KNOT_STEP, _KNOT_CHANGE = 0.35, 0.15  # that usual contrast, as a curve in log size
_THINNEST = 0.25
_LOOSE, _IR, _NU = 0.2, 2, 0.5
_ZONE, _ZW, _ZR, _ROUGH = 1.0, 0.7, 0.05, 0.03


@dataclass
class TubeFit:
    """Holds what all tubes share while a network is fitted to `sign` times the image."""

    image: Level
    sign: float
    widest: float
    blur: float = SCANNER_BLUR
    noise: float = 0.0

    def compare(self, network: Network) -> tuple[Comparison, np.ndarray]:
        """The sums for each row, and the variance of its residuals."""
        squares = self.image.step**2 * self.image.spanned
        across = (squares.sum() - network.tangents**2 @ squares) / (self.image.ndim - 1)
        sums = compare(network, self.blur * np.sqrt(across), self.image, self.sign, self.noise)
        misfit, voxels = _smooth(network, np.column_stack([sums.misfit, sums.voxels])).T
        variance = misfit / (voxels + 1e-9)
        self.noise = float(np.sqrt(np.median(variance)))
        # No vessel is a perfect tube, and more voxels do not average that error away.
        roughness = (_ROUGH * np.exp(network.table[:, LOG_CONTRAST])) ** 2 * (voxels + 1) / 50
        # Where the voxels are finer than the blur, neighbours share their noise.
        return sums, variance * max(1, self.blur / SCANNER_BLUR) ** 2 + roughness

    def step(self, network: Network) -> Network:
        sums, variance = self.compare(network)
        table = network.table.copy()
        crowded = _in_fork(network)
        table[:, LOG_RADIUS : BACKGROUND + 1] += self._resize(
            network, sums, np.where(crowded, _ZR, 1) / variance
        )
        table[:, LOG_RADIUS] = np.clip(table[:, LOG_RADIUS], np.log(_THINNEST), np.log(self.widest))
        explained, misfit = _smooth(network, np.column_stack([sums.explained, sums.misfit])).T
        table[:, FIT] = np.maximum(explained, 0) / (np.maximum(explained, 0) + misfit + 1e-300)

        table[:, GAIN] = sums.explained / (2 * variance)
        table[:, PRESENCE], table[:, HEIGHT] = sums.presence, sums.heights

        stiffness = sums.stiffness / (self.image.ndim - 1) + 1e-300
        shift = sums.pull / stiffness[:, None]
        shift /= np.maximum(1, norms(shift) / (0.7 + 0.3 * network.radii))[:, None]
        points = _centre(
            network, network.points + shift, np.where(crowded, _ZW, 1) * stiffness / variance
        )
        table[:, POINT] = np.clip(points, 0, self.image.extent)
        return network.with_table(table).resampled()

    def _resize(self, network: Network, sums: Comparison, weight: np.ndarray) -> np.ndarray:
        """The change of log radius, log contrast and background. Updates the blur.

        A thin vessel shows only the product of its contrast and its area. The contrast that is
        usual for its size, fitted over the whole scan together with the blur, splits the two.
        """
        now = network.table[:, LOG_RADIUS : BACKGROUND + 1]
        count, contrast = len(now), np.exp(now[:, 1])
        normal, gradient = sums.normal * weight[:, None, None], sums.gradient * weight[:, None]
        knots = _hats(now[:, 0] + (now[:, 1] - now[:, 1].mean()) / (self.image.ndim - 1))
        usual = _CONTRAST_SCATTER**-2

        # The rows' own unknowns, interleaved, make a band; the shared ones border it.
        scale = np.column_stack([np.ones(count), np.ones(count), contrast**-2.0])
        ties = network.continues[:, None] * scale / np.square([_TAPER, _FADE, _SHADE])
        tension = ties * np.diff(now, axis=0, append=now[-1:])
        band = np.zeros((4, count, 3))
        for lower in range(3):
            band[lower, :, : 3 - lower] = np.diagonal(normal[:, :3, :3], lower, 1, 2)
        band[0] += ties + np.roll(ties, 1, axis=0) + 0.3 * scale + (0, usual, 0)
        band[3] = -ties
        sides = np.zeros((count, 3, 2 + knots.shape[1]))
        sides[:, :, 0] = gradient[:, :3] + tension - np.roll(tension, 1, axis=0)
        sides[:, 1, 0] -= usual * now[:, 1]
        sides[:, :, 1] = normal[:, :3, 3]
        sides[:, 1, 2:] = -usual * knots
        sides = sides.reshape(3 * count, -1)
        solved = linalg.solveh_banded(band.reshape(4, -1), sides, lower=True, check_finite=False)

        changes = np.diff(np.eye(knots.shape[1]), axis=0) / _KNOT_CHANGE
        blur_prior = 0.25**-2
        shared = linalg.block_diag(
            normal[:, 3, 3].sum() + blur_prior, usual * knots.T @ knots + changes.T @ changes
        )
        wanted = np.r_[
            gradient[:, 3].sum() - blur_prior * np.log(self.blur / SCANNER_BLUR),
            usual * knots.T @ now[:, 1],
        ]
        reduced = sides[:, 1:].T @ solved
        shared, wanted = shared - reduced[:, 1:], wanted - reduced[:, 0]
        softer = np.clip(
            np.linalg.solve(shared, wanted)[0], max(-0.25, np.log(0.25 / self.blur)), 0.25
        )
        curve = np.linalg.solve(shared[1:, 1:], wanted[1:] - softer * shared[1:, 0])
        self.blur *= float(np.exp(softer))
        change = (solved[:, 0] - solved[:, 1:] @ np.r_[softer, curve]).reshape(count, 3)
        return change / np.maximum(1, np.abs(change[:, :2]).max(axis=1, keepdims=True) / 0.5)


def _hats(sizes: np.ndarray) -> np.ndarray:
    """The basis of piecewise linear curves over `sizes`."""
    low, high = np.quantile(sizes, [0.02, 0.98])
    places = (np.clip(sizes, low, high) - low) / _KNOT_STEP
    return np.maximum(0, 1 - np.abs(places[:, None] - np.arange(int(places.max()) + 2)))


def _fork_reach(network: Network) -> np.ndarray:
    """How far from each branch end the vessels that meet there overlap (branches, 2)."""
    widest = network.greatest_at_nodes(network.radii[network.end_rows])
    return np.where(network.degrees > 2, widest + _ZONE, 0)


def _in_fork(network: Network) -> np.ndarray:
    return (network.from_ends < _fork_reach(network)[network.branch]).any(axis=1)


def _centre(network: Network, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Smooth curves near the targets, which meet where their axes cross."""
    pace = np.maximum(1.25, network.radii / 2)
    weights = weights + 0.05 / pace**2
    free = _solve(_penalty(network, (1, -2, 1), (_LOOSE * pace) ** -2.0), weights, targets)
    for _ in range(_IR):  # the priors have heavy tails, so that a sharp turn stays sharp
        band = np.zeros((4, len(pace)))
        for stencil, usual in (((1, -2, 1), _BEND), ((1, -3, 3, -1), _BEND_CHANGE)):
            turns = sum(factor * np.roll(free, -k, axis=0) for k, factor in enumerate(stencil))
            band += _penalty(network, stencil, 1 / ((usual * pace) ** 2 + _NU * dots(turns, turns)))
        free = _solve(band, weights, targets)

    rows, nodes = network.end_rows, network.ends
    axes = free[rows + (1, -1)] - free[rows]
    axes /= norms(axes)[..., None] + 1e-12
    trust = np.sqrt(_smooth(network, weights[:, None])[rows, 0])
    trust /= network.greatest_at_nodes(trust)
    across = trust[..., None, None] * (np.eye(3) - axes[..., :, None] * axes[..., None, :])
    across += 0.02 * np.eye(3)
    system, wanted = np.zeros((nodes.max() + 1, 3, 3)), np.zeros((nodes.max() + 1, 3, 1))
    np.add.at(system, nodes, across)
    np.add.at(wanted, nodes, across @ (free[rows] - network.points[rows])[..., None])
    move = np.linalg.solve(system, wanted)[nodes, :, 0]
    move /= np.maximum(1, norms(move) / (_fork_reach(network) + 1e-9))[..., None]
    joined = network.degrees > 1
    meeting = network.points[rows] + move

    # Bend each end sideways onto its node, then cut or lengthen it to get there.
    ahead = dots(meeting - free[rows], axes)
    targets, weights = targets.copy(), weights.copy()
    targets[rows[joined]] = (meeting - ahead[..., None] * axes)[joined]
    weights[rows[joined]] = 1e4
    points = _solve(band, weights, targets)
    cut = np.where(joined, np.clip(ahead, 0, 0.45 * network.lengths[:, None]), -1)
    passed, side = np.nonzero(network.from_ends <= cut[network.branch])
    points[passed] = meeting[network.branch[passed], side]
    return points


def _penalty(network: Network, stencil: tuple[int, ...], weights: np.ndarray) -> np.ndarray:
    """The lower band of DᵀWD, where D applies `stencil` along each branch."""
    count, span = len(weights), len(stencil) - 1
    fits = np.arange(count) + span < network.starts[network.branch + 1]
    band = np.zeros((4, count))
    for first in range(span + 1):
        moved = np.roll(weights * fits, first)
        for second in range(first, span + 1):
            band[second - first] += stencil[first] * stencil[second] * moved
    return band


def _solve(penalty: np.ndarray, weights: np.ndarray, targets: np.ndarray) -> np.ndarray:
    band = penalty[: len(weights)].copy()
    band[0] += weights
    return linalg.solveh_banded(band, weights[:, None] * targets, lower=True, check_finite=False)


def _smooth(network: Network, columns: np.ndarray) -> np.ndarray:
    """A running mean over about six rows."""
    ones = np.ones(len(columns))
    return _solve(_penalty(network, (1, -1), 3 * ones)[:2], ones, columns)
