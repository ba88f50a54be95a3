"""Fit the tubes to the image: centrelines, forks, radii, contrast and the scanner's blur.

Every step is a Gauss-Newton step under smoothness priors, for all branches at once.
"""

from dataclasses import dataclass

import numpy as np

from voxbayes.threads import thread_map
from voxbayes.vessels import bands
from voxbayes.vessels.network import (
    BACKGROUND,
    FIT,
    GAIN,
    HEIGHT,
    LOG_CONTRAST,
    LOG_RADIUS,
    POINT,
    PRESENCE,
    SHAPE,
    Network,
    dots,
    norms,
)
from voxbayes.vessels.pyramid import SCANNER_BLUR, Level
from voxbayes.vessels.tubes import Comparison, compare

# Prior deviations from one row to the next.
_BENDS = {(1, -2, 1): 0.12, (1, -3, 3, -1): 0.03}  # differences of position, in steps
_DRIFTS = (0.02, 0.02, 0.015)  # log radius, log contrast, and background as a share of contrast
_CONTRAST_SCATTER = 0.3  # of one row about the log contrast that is usual for its size
_KNOT_STEP, _KNOT_CHANGE = 0.35, 0.15  # that usual log contrast, as a curve over log size
_BLUR_SCATTER = 0.25  # of the log blur about that of a sharp scan
_ROUGHNESS = 0.03  # how far a vessel's image is from a perfect tube's, as a share of its contrast
_THINNEST = 0.25  # units
_DOUBTED, _IN_FORK = 0.05, 0.7  # weights of rows that the model describes badly, and fairly


@dataclass
class TubeFit:
    """Holds what all tubes share while a network is fitted to `sign` times the image.

    Attributes:
        widest: The greatest radius.
        blur: The deviation of the scanner's point spread, in voxels.
        noise: The usual size of a residual.
    """

    image: Level
    sign: float
    widest: float
    blur: float = SCANNER_BLUR
    noise: float = 0.0

    def values(self, points: np.ndarray) -> np.ndarray:
        return self.sign * self.image.at(points)

    def step(self, network: Network, settled: bool) -> Network:
        """Until the network is `settled`, forks follow their branches' axes and not the image."""
        sums, variance, fit = self._compare(network)
        blurred = network.in_fork | network.in_cap  # where a width cannot be read
        stiffness = sums.stiffness / (self.image.ndim - 1) + 1e-100
        shift = sums.pull / stiffness[:, None]
        shift /= np.maximum(1, norms(shift) / (0.7 + 0.3 * network.radii))[:, None]
        trust = (
            np.where(network.in_fork, _IN_FORK if settled else _DOUBTED, 1) * stiffness / variance
        )
        points, change = thread_map(
            lambda part: part(),
            [
                lambda: _centre(network, network.points + shift, trust),
                lambda: self._resize(network, sums, np.where(blurred, _DOUBTED, 1) / variance),
            ],
        )

        table = network.table.copy()
        table[:, POINT] = np.clip(points, 0, self.image.extent)
        table[:, SHAPE] += change
        table[:, LOG_RADIUS] = np.clip(table[:, LOG_RADIUS], np.log(_THINNEST), np.log(self.widest))
        table[:, FIT], table[:, GAIN] = fit, sums.explained / (2 * variance)
        table[:, PRESENCE], table[:, HEIGHT] = sums.presence, sums.heights
        return network.with_table(table).resampled()

    def lengthen(self, network: Network) -> Network:
        """Move the free ends of wide vessels on by a radius where the lumen goes on."""
        branch, side = np.nonzero((network.degrees == 1) & (network.radii[network.end_rows] > 2.5))
        tips, table = network.end_rows[branch, side], network.table.copy()
        strides = network.tangents[tips] * ((2 * side - 1) * network.radii[tips])[:, None]
        ahead = self.values(table[tips, POINT] + np.multiply.outer((0.7, 1.3, 1.7), strides))
        goes_on = ahead.min(axis=0) > table[tips, BACKGROUND] + 0.6 * table[tips, HEIGHT]
        room = np.abs(np.where(strides > 0, self.image.extent, 0) - table[tips, POINT])
        share = np.min((room + 1e-6) / (np.abs(strides) + 1e-9), axis=1, initial=1)
        table[tips, POINT] += strides * (goes_on * share)[:, None]
        return network.with_table(table).resampled() if goes_on.any() else network

    def _compare(self, network: Network) -> tuple[Comparison, np.ndarray, np.ndarray]:
        """For each row: its sums, the variance of its residuals, and its goodness of fit."""
        squares = self.image.step**2 * self.image.spanned
        across = (squares.sum() - network.tangents**2 @ squares) / (self.image.ndim - 1)
        sums = compare(network, self.blur * np.sqrt(across), self.image, self.sign, self.noise)
        misfit, voxels, explained = bands.running_mean(
            network, sums.misfit, sums.voxels, sums.explained
        )
        variance, explained = misfit / (voxels + 1e-9), np.maximum(explained, 0)
        self.noise = float(np.sqrt(np.median(variance)))
        # Where the voxels are finer than the blur, neighbours share their noise.
        variance *= max(1, self.blur / SCANNER_BLUR) ** 2
        # More voxels do not average roughness away.
        variance += (_ROUGHNESS * np.exp(network.table[:, LOG_CONTRAST])) ** 2 * (voxels + 1) / 50
        return sums, variance, explained / (explained + misfit + 1e-100)

    def _resize(self, network: Network, sums: Comparison, weight: np.ndarray) -> np.ndarray:
        """The change of log radius, log contrast and background. Updates the blur.

        A thin vessel shows only the product of its contrast and its area. The contrast that is
        usual for its size, fitted over the whole scan together with the blur, splits the two.
        """
        now = network.table[:, SHAPE]
        count, usual = len(now), _CONTRAST_SCATTER**-2
        normal, gradient = sums.normal * weight[:, None, None], sums.gradient * weight[:, None]
        knots = _hats(now[:, 0] + now[:, 1] / (self.image.ndim - 1))

        # The rows' own unknowns, interleaved, make a band. The shared ones border it.
        scale = np.column_stack([np.ones((count, 2)), np.exp(-2 * now[:, 1])])
        ties = network.continues[:, None] * scale / np.square(_DRIFTS)
        tension = ties * np.diff(now, axis=0, append=now[-1:])
        band = np.zeros((bands.WIDTH, count, 3))
        for offset in range(3):
            band[offset, :, : 3 - offset] = np.diagonal(normal[:, :3, :3], offset, 1, 2)
        band[0] += ties + np.roll(ties, 1, axis=0) + 0.3 * scale + (0, usual, 0)
        band[3] = -ties
        sides = np.zeros((count, 3, 2 + knots.shape[1]))
        sides[:, :, 0] = gradient[:, :3] + tension - np.roll(tension, 1, axis=0)
        sides[:, 1, 0] -= usual * now[:, 1]
        sides[:, :, 1] = normal[:, :3, 3]
        sides[:, 1, 2:] = -usual * knots
        sides = sides.reshape(3 * count, -1)
        solved = bands.solve(band.reshape(bands.WIDTH, -1), sides)

        # What is left for the log blur and the curve's knots: the Schur complement.
        changes = np.diff(np.eye(knots.shape[1]), axis=0) / _KNOT_CHANGE
        wanted, shared = np.split(-sides[:, 1:].T @ solved, [1], axis=1)
        shared[0, 0] += normal[:, 3, 3].sum() + _BLUR_SCATTER**-2
        shared[1:, 1:] += usual * knots.T @ knots + changes.T @ changes
        wanted[0] += gradient[:, 3].sum() - np.log(self.blur / SCANNER_BLUR) / _BLUR_SCATTER**2
        wanted[1:, 0] += usual * knots.T @ now[:, 1]
        softer = np.linalg.solve(shared, wanted)[0, 0]
        softer = np.clip(softer, max(-0.25, np.log(_THINNEST / self.blur)), 0.25)
        curve = np.linalg.solve(shared[1:, 1:], wanted[1:, 0] - softer * shared[1:, 0])
        self.blur *= float(np.exp(softer))
        change = (solved @ np.r_[1, -softer, -curve]).reshape(count, 3)
        return change / np.maximum(1, 2 * np.maximum(*np.abs(change.T[:2])))[:, None]


def _hats(sizes: np.ndarray) -> np.ndarray:
    """The basis of piecewise linear curves over `sizes`."""
    low, high = np.quantile(sizes, [0.02, 0.98])
    places = (np.clip(sizes, low, high) - low) / _KNOT_STEP
    return np.maximum(0, 1 - np.abs(places[:, None] - np.arange(int(places.max()) + 2)))


def _centre(network: Network, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Smooth curves near the targets, which meet where their axes cross."""
    weights = weights + 0.05 / network.pace**2
    free = bands.smooth(
        bands.penalty(network, (1, -2, 1), (0.2 * network.pace) ** -2), weights, targets
    )
    # The priors have heavy tails, so that a sharp turn stays sharp, but an end cannot curl up.
    slack = 0.5 * ~(np.roll(network.in_cap, -2) | network.in_cap)
    for _ in range(2):
        band = np.zeros((bands.WIDTH, len(free)))
        for stencil, usual in _BENDS.items():
            turns = np.diff(free, len(stencil) - 1, axis=0, append=np.zeros((len(stencil) - 1, 3)))
            variances = (usual * network.pace) ** 2 + slack * dots(turns, turns)
            band += bands.penalty(network, stencil, 1 / variances)
        free = bands.smooth(band, weights, targets)

    rows, joined = network.end_rows, network.degrees > 1
    axes = free[network.inner_rows] - free[rows]
    axes /= norms(axes)[..., None] + 1e-12
    meeting = _crossings(network, free[rows], axes, bands.running_mean(network, weights)[0, rows])

    # Bend each end sideways onto its node, then cut or lengthen it to get there.
    ahead = dots(meeting - free[rows], axes)
    targets[rows[joined]] = (meeting - ahead[..., None] * axes)[joined]
    weights[rows[joined]] = 1e4
    points = bands.smooth(band, weights, targets)
    cut = np.where(joined, np.clip(ahead, 0, 0.45 * network.lengths[:, None]), -1)
    passed, side = np.nonzero(network.from_ends <= cut[network.branch])
    points[passed] = meeting[network.branch[passed], side]
    return points


def _crossings(
    network: Network, points: np.ndarray, axes: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """For each end (branches, 2), the place nearest to the lines of all the ends at its node."""
    nodes, now = network.ends, network.points[network.end_rows]
    trust = np.sqrt(weights / network.greatest_at_nodes(weights))[..., None, None]
    across = trust * (np.eye(3) - axes[..., :, None] * axes[..., None, :]) + 0.02 * np.eye(3)
    system, wanted = np.zeros((nodes.max() + 1, 3, 3)), np.zeros((nodes.max() + 1, 3, 1))
    np.add.at(system, nodes, across)
    np.add.at(wanted, nodes, across @ (points - now)[..., None])
    move = np.linalg.solve(system, wanted)[nodes, :, 0]
    reach = np.maximum(network.fork_reach, 1)
    return now + move / np.maximum(1, norms(move) / reach)[..., None]
