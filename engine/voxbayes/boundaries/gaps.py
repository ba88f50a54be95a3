"""Close the spanned holes at random, which draws the weight W of Eq. 6."""

from dataclasses import dataclass

import numpy as np

from voxbayes.boundaries.components import components
from voxbayes.boundaries.membranes import Membranes
from voxbayes.boundaries.pairs import Pairs
from voxbayes.boundaries.parameters import BoundaryParameters
from voxbayes.boundaries.sampler import Chain
from voxbayes.boundaries.sites import Sites

NEVER = -30.0
"""The log odds of a site that has only a membrane, while its gap is open: W = 0."""
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True, eq=False)
class Gaps:
    """One row for each site that lies on a membrane.

    Attributes:
        site: Its row among the sites.
        rims: The two sites, (n, 2), that must be on for its gap to close.
        chance: Of closing then: exp(-energy).
        log_odds: The site's, while it is closed.
        phase: A random number that the whole membrane shares, so that it closes as one.
    """

    site: np.ndarray
    rims: np.ndarray
    chance: np.ndarray
    log_odds: np.ndarray
    phase: np.ndarray

    def close(self, chain: Chain, turn: int) -> np.ndarray:
        """Switch on the membranes that close this turn, and return the field's log odds then."""
        # Each turn's number is uniform, and together they fill 0..1 evenly.
        drawn = (self.phase + turn * _GOLDEN) % 1
        held = (chain.state[self.rims[:, 0], 3] * chain.state[self.rims[:, 1], 3]) > 0
        closed = np.flatnonzero(held & (drawn < self.chance))
        sites, log_odds = self.site[closed], chain.field.log_odds.copy()
        log_odds[sites] = np.maximum(log_odds[sites], self.log_odds[closed])
        chain.switch_on(sites)
        return log_odds


def add_membranes(
    sites: Sites, membranes: Membranes, blank: np.ndarray
) -> tuple[Sites, np.ndarray]:
    """The sites with the membranes' appended, and the row of each membrane patch among them.

    A faint site that already lies there joins the membrane, in place of a new one.
    """
    rows = sites.owners(blank).ravel()[membranes.sites.cells(blank.shape)].astype(np.intp)
    new = rows < 0
    rows[new] = len(sites) + np.arange(new.sum())
    added = membranes.sites[new]
    # Its strength becomes evidence, as a measured site's did.
    added.strength[:] = np.maximum(3 * (added.strength - 0.5), 0)
    added.unit[:] = sites.unit[membranes.rims[new]].mean(axis=1)
    return sites + added, rows


def weigh_gaps(
    membranes: Membranes, rows: np.ndarray, pairs: Pairs, seed: int, parameters: BoundaryParameters
) -> Gaps:
    """Give each membrane patch the paper's weight, which falls with the width of its gap."""
    weight = np.minimum(1 / (np.log(membranes.width / 2) + 1.7), 1)
    log_odds = parameters.gap_pull * weight - parameters.weight_cost * (1 / weight - 1)
    spanned = np.zeros(len(pairs.seen), bool)
    spanned[rows] = True
    membrane = components(pairs.starts, pairs.other, spanned)[0][rows]
    phase = np.random.default_rng(seed).random(len(spanned))[membrane]
    return Gaps(rows, membranes.rims, np.exp(-membranes.energy), log_odds, phase)
