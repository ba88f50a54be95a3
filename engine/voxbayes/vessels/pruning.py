"""Remove what the image does not support: spurs, faint tails and stray pieces."""

import numpy as np

from voxbayes.vessels.network import (
    FIT,
    GAIN,
    HEIGHT,
    POINT,
    SCORE,
    Network,
    norms,
    pieces_of,
)

_SPUR, _PIECE = 2.0, 8.0  # the least evidence for an end branch, and for a piece on its own
_SLENDER = 3.0  # the least length of a piece, in radii
_LEAST_GAIN, _BRANCH_GAIN = 0.7, 10  # the log likelihood that a row, and an end branch, must add
_LEAST_FIT = 0.12  # as a share of the scan's usual fit
_LONGEST_GAP = 9  # rows


def _evidence(network: Network, discount: float = 0.0) -> np.ndarray:
    """For each row, its score times its length in diameters."""
    shares = (network.steps + np.roll(network.steps, 1)) / 2
    return (network.table[:, SCORE] - discount) * shares / np.maximum(1.5 * network.radii, 2)


def prune_spurs(network: Network) -> Network:
    """Drop end branches that are faint, or that hardly leave the vessel that they sprout from."""
    while len(network):
        rows, forked = network.end_rows, network.degrees > 2
        radii = network.mean(network.radii)
        wall = forked * network.greatest_at_nodes(
            np.minimum(network.radii[rows], 1.5 * radii[:, None])
        )
        outside = (network.from_ends >= wall[network.branch]).all(axis=1)
        chords, wall = norms(np.subtract(*network.points[rows.T])), wall.max(axis=1)
        worth = np.minimum(
            network.total(_evidence(network) * outside) / _SPUR,
            (chords - wall) / (1.5 + 0.5 * radii + 0.25 * wall),
        )
        spur = forked.any(axis=1) & (network.degrees == 1).any(axis=1) & (worth < 1)
        medians = network.radii[network.middle_rows - forked[:, 1]]
        thinnest = -network.greatest_at_nodes(-medians[:, None] * np.ones(2)).max(axis=1)
        is_trunk = (medians > 1.3 * thinnest) & (chords > wall / 2)  # its last stretch, past a twig
        spur &= ~is_trunk
        # Only the worst at each fork goes, since the other may be the vessel's own end.
        badness = np.where(spur, -worth, -np.inf)[:, None] * np.ones(2)
        spur &= (badness == network.greatest_at_nodes(badness)).all(axis=1)
        knot = (network.ends[:, 0] == network.ends[:, 1]) & (network.lengths < 6 * radii + 4)
        if not (spur | knot).any():
            break
        network = network.keeping(~(spur | knot)[network.branch])
    return network


def drop_strays(network: Network, strictness: float = 1.0) -> Network:
    """Drop pieces that the background could have made, and those too stubby to be a vessel."""
    piece = network.piece[network.branch]
    # A long enough walk through noise gathers any sum of small excesses.
    evidence = np.bincount(piece, np.maximum(_evidence(network, 0.8 * strictness), 0))
    slenderness = np.bincount(piece, network.steps / np.maximum(network.radii, 1.5))
    kept = (evidence > _PIECE * strictness) & (slenderness > _SLENDER * strictness)
    if kept.any():  # and those that are far fainter than the main tree
        scores = np.bincount(piece, network.table[:, SCORE]) / np.bincount(piece)
        kept &= (scores > 0.17 * strictness * scores[evidence.argmax()]) | (
            evidence == evidence.max()
        )
    return network.keeping(kept[piece])


def trim_faint_tails(network: Network) -> Network:
    """Cut each free end back to where it stands out from the background's own ridges."""
    return network.keeping(~_tails(network, _evidence(network)))


def drop_unfitted(network: Network, extent: np.ndarray) -> Network:
    """Drop the tails and the long stretches in which a tube does not explain the image."""
    if not len(network):
        return network
    fit = network.table[:, FIT]
    support = np.minimum(
        network.table[:, GAIN] / _LEAST_GAIN, fit / (_LEAST_FIT * np.median(fit) + 1e-9)
    )
    # Where a vessel leaves the image, its end must not creep along the edge.
    on_edge = ((network.points < 0.2) | (network.points > extent - 0.2))[:, extent > 0].any(axis=1)
    creeping = on_edge & (np.roll(on_edge, 1) | np.roll(on_edge, -1))
    support = np.where(creeping, -0.1, np.clip(support - 1, -1, 3))
    support[network.in_fork] = np.maximum(support[network.in_fork], 0)  # hidden in the other lumen
    # A vessel shows no less contrast for being wide, so what is wide and faint is only shading.
    heights = network.table[:, HEIGHT]
    shading = (network.radii > 2.5 * np.median(network.radii)) & (
        heights < 0.6 * np.median(heights)
    )
    gains = network.total(network.table[:, GAIN] * ~network.in_fork)
    chance = (network.degrees == 1).any(axis=1) & (gains < _BRANCH_GAIN)
    chance |= (network.mean(network.table[:, SCORE]) < 1) & (network.mean(fit) < np.median(fit) / 2)

    first, last = network.end_rows[network.branch].T
    window = np.arange(len(fit))[:, None] + np.arange(_LONGEST_GAP) - _LONGEST_GAP // 2
    inside = (window[:, 0] >= first) & (window[:, -1] <= last)
    gap = inside & (support.take(window, mode="clip").mean(axis=1) < -0.3)
    return network.keeping(~(gap | shading | chance[network.branch] | _tails(network, support)))


def _tails(network: Network, worth: np.ndarray) -> np.ndarray:
    """The rows at free ends whose removal raises the sum of `worth` the most."""
    rows, before = np.arange(len(worth)), np.cumsum(worth) - worth
    tails = np.zeros(len(worth), bool)
    for side, lost in enumerate((before, -before - worth)):
        least = np.minimum.reduceat(lost, network.starts[:-1])[network.branch]
        cut = np.maximum.reduceat(np.where(lost == least, rows, -1), network.starts[:-1])
        beyond = rows > cut[network.branch] if side else rows < cut[network.branch]
        tails |= beyond & (network.degrees[network.branch, side] == 1)
    return tails


def merge_forks(network: Network) -> Network:
    """Make one fork of two that lie within each other's lumen."""
    short = (network.degrees > 2).all(axis=1) & (
        network.lengths < (1 + network.mean(network.radii)) / 2
    )
    if not short.any():
        return network
    group = pieces_of(network.ends[short], network.ends.max() + 1)[network.ends]
    table, vertices = network.table.copy(), network.vertices.copy()
    one_row = np.zeros(group.max() + 1, int)
    one_row[group] = network.end_rows
    table[network.end_rows, POINT] = table[one_row[group], POINT]
    vertices[network.end_rows] = group
    links = network.links
    return Network.from_links(table, links[~short[network.branch[links[:, 0]]]], vertices)
