"""Undo the links that join two vessels where the image shows that they only come close."""

import numpy as np

from voxbayes.vessels.network import (
    BACKGROUND,
    HEIGHT,
    POINT,
    PRESENCE,
    Network,
    dots,
    first_joins,
    pieces_of,
)
from voxbayes.vessels.refine import TubeFit

_GAP = 0.7  # the share of a vessel's height below which the image shows a gap
_RUNG = 0.8  # a short link between two vessels may be this much fainter than they are
_ARM = 5  # rows on either side of a hairpin


def open_false_loops(network: Network, fit: TubeFit) -> Network:
    """Cut each loop at its weakest link, if the image shows a gap there.

    Such a loop is made by a tip that ends near another vessel, or by two that pass closely.
    """
    rows, floor = network.end_rows, network.table[:, BACKGROUND]
    top = floor + network.table[:, HEIGHT]

    def at_both_ends(values: np.ndarray) -> np.ndarray:
        return network.greatest_at_nodes(values[rows]).min(axis=1)[network.branch]

    # A short rung has shrunk to fit whatever lies between two vessels, so they set its standard.
    walls = network.greatest_at_nodes(network.radii[rows]).sum(axis=1)
    rung = ((network.lengths < walls + 4) & (network.degrees > 2).all(axis=1))[network.branch]
    top, floor = np.where(rung, [at_both_ends(top), -at_both_ends(-floor)], [top, floor])
    height = np.maximum(top - floor, 1e-30)
    presence = (fit.values(network.points) - floor) / height
    presence = np.where(rung, presence / _RUNG, np.maximum(presence, network.table[:, PRESENCE]))

    links = network.links
    presence = presence[links].mean(axis=1)
    kept = presence > np.minimum(_GAP, 1 - fit.noise / height[links[:, 0]])
    weak = np.flatnonzero(~kept)
    weak = weak[np.argsort(-presence[weak])]
    vertices = network.vertices[links]
    kept[weak] = first_joins(pieces_of(vertices[kept], network.vertices.max() + 1)[vertices[weak]])
    return Network.from_links(network.table, links[kept], network.vertices)


def cut_hairpins(network: Network, fit: TubeFit) -> Network:
    """Part two vessels that were joined across the dark gap between their ends."""
    values, rows = fit.values(network.points), np.arange(len(network.table))
    first, last = network.end_rows[network.branch].T
    arms = np.array([np.maximum(rows - _ARM, first), np.minimum(rows + _ARM, last)])
    deep = np.maximum(0.4 * network.table[arms, HEIGHT].min(axis=0), 2 * fit.noise)
    turns_back = dots(*network.tangents[arms]) < -0.3
    return network.keeping(~(turns_back & (values[arms].min(axis=0) - values > deep)))


def drop_twins(network: Network, fit: TubeFit) -> Network:
    """Of two branches between the same forks, drop the thinner unless the image parts them."""
    codes = np.sort(network.ends, axis=1) @ (network.ends.size, 1)
    order = np.lexsort([network.mean(network.radii), codes])
    twins = np.column_stack([order[:-1], order[1:]])[np.diff(codes[order]) == 0]
    middles = network.table[network.middle_rows[twins]]
    between = fit.values(np.linspace(middles[:, 0, POINT], middles[:, 1, POINT], 9)).min(axis=0)
    lumen = (middles[..., BACKGROUND] + _GAP * middles[..., HEIGHT]).min(axis=1)
    return network.keeping(~np.isin(network.branch, twins[between > lumen, 0]))
