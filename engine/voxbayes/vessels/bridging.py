"""Carry vessels across stretches where their signal is lost, as it is in a tight stenosis."""

import numpy as np
from scipy import spatial

from voxbayes.vessels.network import Network, dots, first_joins, norms

_CANDIDATES = 40


def bridge(network: Network) -> Network:
    """Join each free end to an end that faces it, or to another piece that lies just ahead."""
    branch, side = np.nonzero(network.degrees == 1)
    tips = network.end_rows[branch, side]
    if not len(tips):
        return network
    behind = np.clip(tips + 3 - 6 * side, *network.end_rows[branch].T)
    headings = np.zeros_like(network.points)
    headings[tips] = network.points[tips] - network.points[behind]
    headings /= norms(headings)[:, None] + 1e-12

    offers = np.r_[_nearest(network, tips, tips), _nearest(network, tips, np.arange(len(headings)))]
    source, goal = offers.T
    chords = network.points[goal] - network.points[source]
    lengths = norms(chords) + 1e-9
    aim, facing = dots(chords, headings[source]) / lengths, -dots(chords, headings[goal]) / lengths
    radius, other = network.radii[offers.T]
    gaps, alike = lengths - radius - other, np.abs(np.log(radius / other)) < 0.7
    pieces = network.piece[network.branch[offers]]
    apart = pieces[:, 0] != pieces[:, 1]
    in_line = alike & (np.minimum(aim, facing) > np.where(apart, 0.75, 0.9))
    in_line &= gaps < np.where(apart, 1, 0.6) * (7 + 4 * np.minimum(radius, other))
    ahead = apart & (aim > 0.6) & (gaps < 3 + radius) & (other > 0.7 * radius)
    costs = np.where(in_line, 0.3, 1) * lengths * (2 - aim)

    ranked = np.flatnonzero(in_line | ahead)
    ranked = ranked[np.argsort(costs[ranked], kind="stable")]
    used: set[int] = set()
    chosen = []
    for offer in ranked.tolist():
        if used.isdisjoint(offers[offer].tolist()):
            used.update(offers[offer].tolist())
            chosen.append(offer)
    if not chosen:
        return network
    links = offers[chosen][first_joins(pieces[chosen]) | in_line[chosen]]
    return (
        Network.from_links(network.table, np.r_[network.links, links], network.vertices)
        .with_own_ends()
        .resampled()
    )


def _nearest(network: Network, tips: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Pairs of a tip and one of the rows `among` that are nearest to it."""
    ranks = range(1, min(_CANDIDATES, len(among)) + 1)
    nearest = spatial.KDTree(network.points[among]).query(network.points[tips], ranks)[1]
    return np.column_stack([np.repeat(tips, len(ranks)), among[nearest.ravel()]])
