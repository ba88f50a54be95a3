"""Remove what the image does not support: spurs, faint tails and stray pieces."""

import numpy as np

from scipy.sparse import csgraph

from voxbayes.vessels.network import GAIN, PRESENCE, as_graph, SCORE, Network, norms, pieces_of

_Z0, _SPUR, _PIECE, _OUT, _TAIL = 3.0, 3.0, 8.0, 1.5, 0.3


def _evidence(network: Network) -> np.ndarray:
    """For each row, its score beyond what noise reaches, times its length in diameters."""
    shares = (network.steps + np.roll(network.steps, 1)) / 2
    return (network.table[:, SCORE] - _Z0) * shares / np.maximum(1.5 * network.radii, 2)


def prune_spurs(network: Network) -> Network:
    """Drop end branches that are faint, or that hardly leave the vessel that they sprout from."""
    while len(network):
        rows, forked = network.end_rows, network.degrees > 2
        radii = network.mean(network.radii)
        wall = (
            network.greatest_at_nodes(np.minimum(network.radii[rows], 1.5 * radii[:, None]))
            * forked
        )
        outside = (network.from_ends >= wall[network.branch]).all(axis=1)
        chords = norms(network.points[rows[:, 0]] - network.points[rows[:, 1]])
        worth = np.minimum(
            network.total(_evidence(network) * outside) / _SPUR,
            (chords - wall.max(axis=1)) / (_OUT + 0.5 * radii + 0.25 * wall.max(axis=1)),
        )
        spur = forked.any(axis=1) & (network.degrees == 1).any(axis=1) & (worth < 1)
        # Only the worst at each fork goes, since the other may be the vessel's own end.
        badness = np.where(spur, -worth, -np.inf)[:, None] * np.ones(2)
        spur &= (badness == network.greatest_at_nodes(badness)).all(axis=1)
        knot = (network.ends[:, 0] == network.ends[:, 1]) & (network.lengths < 8 * radii + 4)
        if not (spur | knot).any():
            break
        network = network.keeping(~(spur | knot)[network.branch])
    return network


def drop_strays(network: Network, least: float = 1.0) -> Network:
    """Drop pieces that noise could have made, and those too stubby to be a vessel."""
    if not len(network):
        return network
    piece = network.piece[network.branch]
    evidence = np.bincount(piece, _evidence(network))
    slenderness = np.bincount(piece, network.steps / np.maximum(network.radii, 1.5))
    return network.keeping(((evidence > _PIECE * least) & (slenderness > 3 * least))[piece])


def trim_tails(network: Network) -> Network:
    """Cut each free end back to where the tube starts to explain the image."""
    gains = network.table[:, GAIN] - _TAIL
    before = np.cumsum(gains) - gains
    first, last = network.end_rows[network.branch].T
    kept = np.ones(len(gains), bool)
    rows = np.arange(len(gains))
    for side, lost in enumerate((before - before[first], (before + gains)[last] - before - gains)):
        best = np.minimum.reduceat(lost, network.starts[:-1])[network.branch]
        cut = np.maximum.reduceat(np.where(lost == best, rows, -1), network.starts[:-1])[
            network.branch
        ]
        kept &= (network.degrees[network.branch, side] > 1) | (rows <= cut if side else rows >= cut)
    return network.keeping(kept)


def merge_forks(network: Network) -> Network:
    """Make one fork of two that lie within each other's lumen."""
    short = (network.degrees > 2).all(axis=1) & (
        network.lengths < 0.5 + 0.5 * network.mean(network.radii)
    )
    if not short.any():
        return network
    group = pieces_of(network.ends[short], network.ends.max() + 1)[network.ends]
    table, vertices = network.table.copy(), network.vertices.copy()
    one_row = np.zeros(group.max() + 1, int)
    one_row[group] = network.end_rows
    table[network.end_rows, :3] = table[one_row[group], :3]
    vertices[network.end_rows] = group
    links = network.links
    return Network.from_links(table, links[~short[network.branch[links[:, 0]]]], vertices)


_CUT = 0.75
def open_false_loops(network: Network) -> Network:
    """Cut each loop at its weakest link, if the image shows a gap there."""
    links = network.links
    presence = network.table[links, PRESENCE].mean(axis=1)
    weak = presence < _CUT
    # What is firmly linked counts as one vertex; weak links then join those, the strongest first.
    vertices = network.vertices[links]
    groups = pieces_of(vertices[~weak], network.vertices.max() + 1)[vertices]
    leader: dict[int, int] = {}
    kept = ~weak
    for link in np.flatnonzero(weak)[np.argsort(-presence[weak])]:
        first, second = groups[link].tolist()
        while first in leader:
            first = leader[first]
        while second in leader:
            second = leader[second]
        if first != second:
            leader[max(first, second)], kept[link] = min(first, second), True
    return Network.from_links(network.table, links[kept], network.vertices)
