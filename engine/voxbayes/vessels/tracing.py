"""From beads to a fitted network: link, then prune and refine in turns."""

from collections.abc import Callable

import numpy as np

from voxbayes.vessels import pruning
from voxbayes.vessels.bridging import bridge
from voxbayes.vessels.linking import link
from voxbayes.vessels.network import COLUMNS, Network
from voxbayes.vessels.refine import TubeFit
from voxbayes.vessels.ridges import Beads, Scale

ROUNDS = 7
_CHECKS = (2, 4)  # the rounds after which the fit is good enough to judge by
_BRIDGING = 4


def trace(beads: Beads, evidence: np.ndarray, scales: list[Scale], fit: TubeFit, tick: Callable[[], None]) -> Network:
    """`evidence` says how far each bead stands out; `tick` is called before each round."""
    if len(beads) < 2:
        return Network(np.empty((0, COLUMNS)), np.zeros(1, int), np.empty((0, 2), int))
    network = pruning.drop_strays(link(beads, evidence, scales, fit.sign), 0.5)
    network = _tidy(pruning.trim_faint_tails(pruning.prune_spurs(network))).resampled()
    for turn in range(ROUNDS):
        if not len(network):
            break
        tick()
        network = fit.step(network)
        if turn in _CHECKS:
            values = fit.sign * fit.image.at(network.points)
            network = pruning.open_false_loops(network, values, fit.noise)
            network = pruning.drop_unfitted(network, fit.image.extent)
        network = _tidy(network)
        if turn == _BRIDGING:
            network = bridge(network)
    return network


def _tidy(network: Network) -> Network:
    return pruning.drop_strays(pruning.prune_spurs(pruning.merge_forks(network)))
