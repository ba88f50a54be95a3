"""String beads into a network by their position, direction, radius and the image between them."""

import numpy as np
from scipy import spatial
from scipy.sparse import csgraph

from voxbayes.threads import over_slabs, thread_count
from voxbayes.vessels.network import (
    BACKGROUND,
    COLUMNS,
    LOG_CONTRAST,
    LOG_RADIUS,
    POINT,
    SCORE,
    Network,
    as_graph,
    dots,
    norms,
)
from voxbayes.vessels.ridges import Beads
from voxbayes.vessels.scales import Scale

_NEIGHBOURS = 8
_PEAK = 0.8  # a vessel's height in the blurred image, over its strength
_DIP, _LOOP_DIP = 0.75, 0.35  # the deepest dip in any link, and in one that closes a loop


def link(beads: Beads, evidence: np.ndarray, scales: list[Scale], sign: float) -> Network:
    """The cheapest forest over the beads, and the links that close true loops."""
    if len(beads) < 2:
        return Network(np.empty((0, COLUMNS)), np.zeros(1, int), np.empty((0, 2), int))
    pairs = _neighbours(beads)
    chords = beads.points[pairs[:, 1]] - beads.points[pairs[:, 0]]
    lengths = norms(chords) + 1e-9
    radii = np.maximum(beads.radii, 1.4)[pairs]
    cosines = dots(beads.directions[pairs], chords[:, None]) / lengths[:, None]
    gaps = lengths - radii.sum(axis=1)
    reach = 0.5 * radii.max(axis=1) + 2.5 * radii.min(axis=1) * (cosines**2).max(axis=1)
    pairs, lengths, radii, cosines = (
        part[gaps < reach] for part in (pairs, lengths, radii, cosines)
    )

    # A good link is short, runs along both lines, stays bright and joins clear beads.
    dips = _dips(beads, pairs, scales, sign)
    costs = lengths / radii.sum(axis=1) * (1 + 4 * (1 - cosines**2).mean(axis=1))
    costs *= (1 + 3 * dips) * (1 + 3 / beads.scores[pairs].min(axis=1))
    pairs, costs, cosines, dips = (part[dips < _DIP] for part in (pairs, costs, cosines, dips))

    forest = csgraph.minimum_spanning_tree(as_graph(pairs, costs, len(beads))).tocoo()
    links = np.column_stack([forest.row, forest.col]).astype(np.int64)
    closing = _onward(pairs, costs, cosines) & (dips < _LOOP_DIP)
    links = _close_loops(
        beads.points, beads.radii, links, pairs[closing][np.argsort(costs[closing])]
    )

    # A first guess at each tube, which the fit corrects.
    table = np.zeros((len(beads), COLUMNS))
    strengths = np.abs(beads.strengths)
    table[:, POINT], table[:, SCORE] = beads.points, evidence
    table[:, LOG_RADIUS] = np.log(beads.radii**2 - 0.5) / 2
    table[:, LOG_CONTRAST] = np.log(strengths * (1.4 + 1 / beads.radii**2))
    table[:, BACKGROUND] = sign * beads.values - _PEAK * strengths
    return Network.from_links(table, links, np.arange(len(beads)))


def _neighbours(beads: Beads) -> np.ndarray:
    """Pairs of near beads, the finer first. Wide beads lie far apart, and are sought apart."""
    everyone = np.arange(len(beads))
    found = []
    for least in range(0, beads.scales.max() + 1, 2):
        among = np.flatnonzero(beads.scales >= least)
        tree = spatial.KDTree(beads.points[among], balanced_tree=False)
        count, reach = (_NEIGHBOURS + 1, np.inf) if least == 0 else (3, 3 * 2 ** (least / 2 + 1))
        nearest = tree.query(
            beads.points, count, distance_upper_bound=reach, workers=thread_count()
        )[1]
        exists = nearest < len(among)
        found.append(
            np.column_stack([np.repeat(everyone, exists.sum(axis=1)), among[nearest[exists]]])
        )
    pairs = np.concatenate(found)
    codes = np.unique(pairs.min(axis=1) * len(beads) + pairs.max(axis=1))
    pairs = np.column_stack(np.divmod(codes, len(beads)))
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    return np.where((np.diff(beads.scales[pairs]) < 0), pairs[:, ::-1], pairs)


def _dips(beads: Beads, pairs: np.ndarray, scales: list[Scale], sign: float) -> np.ndarray:
    """How far the image sinks between two beads, as a share of the fainter one's height."""
    shares = np.linspace(0, 1, 7)[:, None]

    def work(start: int, stop: int) -> np.ndarray:
        part = pairs[start:stop]
        values = np.empty((len(part), len(shares)))
        for number, scale in enumerate(scales):
            here = np.maximum(beads.scales[part[:, 0]] - 1, 0) == number  # shows gaps better
            ends = beads.points[part[here]]
            values[here] = sign * scale.level.at((1 - shares) * ends[:, :1] + shares * ends[:, 1:])
        sunk = values[:, [0, -1]].min(axis=1) - values.min(axis=1)
        return sunk / (_PEAK * np.abs(beads.strengths[part]).min(axis=1))

    return np.concatenate([[], *over_slabs(work, len(pairs), 8192)])


def _onward(pairs: np.ndarray, costs: np.ndarray, cosines: np.ndarray) -> np.ndarray:
    """The pairs that are some bead's cheapest way on, forward or backward along its line."""
    ways = 2 * pairs + (cosines * (1, -1) > 0)
    offers = np.where(np.abs(cosines) > 0.7, costs[:, None], np.inf)
    cheapest = np.full(ways.max(initial=0) + 1, np.inf)
    np.minimum.at(cheapest, ways, offers)
    return (np.isfinite(offers) & (offers == cheapest[ways])).any(axis=1)


def _close_loops(
    points: np.ndarray, radii: np.ndarray, links: np.ndarray, offers: np.ndarray
) -> np.ndarray:
    """Add, in order, each offered link whose ends are far apart along the links so far."""
    count = len(points)
    offers = offers[~np.isin(np.sort(offers) @ (count, 1), np.sort(links) @ (count, 1))]
    lengths = norms(points[links[:, 0]] - points[links[:, 1]])
    graph = as_graph(np.r_[links, links[:, ::-1]], np.r_[lengths, lengths] + 1e-9, count)
    firsts, others, steps = graph.indptr.tolist(), graph.indices.tolist(), graph.data.tolist()
    spans = norms(points[offers[:, 0]] - points[offers[:, 1]])
    limits = np.maximum(3 * spans, 7 * radii[offers].max(axis=1) + 10)
    added: dict[int, list[tuple[int, float]]] = {}
    closing = []
    for (source, goal), span, limit in zip(
        offers.tolist(), spans.tolist(), limits.tolist(), strict=True
    ):
        reached, queue = {source: 0.0}, [source]
        for here in queue:
            ways = slice(firsts[here], firsts[here + 1])
            for there, step in (*zip(others[ways], steps[ways], strict=True), *added.get(here, ())):
                if reached[here] + step < reached.get(there, limit):
                    reached[there] = reached[here] + step
                    queue.append(there)
            if goal in reached:
                break
        else:
            closing.append((source, goal))
            added.setdefault(source, []).append((goal, span))
            added.setdefault(goal, []).append((source, span))
    return np.r_[links, np.array(closing, np.int64).reshape(-1, 2)]
