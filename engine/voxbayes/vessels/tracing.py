"""From beads to a fitted network: link, prune and refine in turns."""

from collections.abc import Callable

import numpy as np

from voxbayes.vessels import pruning
from voxbayes.vessels.linking import link
from voxbayes.vessels.network import COLUMNS, Network
from voxbayes.vessels.refine import TubeFit
from voxbayes.vessels.ridges import Beads, Scale

_ROUNDS = 7
_CHECKS = (1, 3, 5)


def trace(beads: Beads, scales: list[Scale], fit: TubeFit, tick: Callable[[], None]) -> Network:
    if len(beads) < 2:
        return Network(np.empty((0, COLUMNS)), np.zeros(1, int), np.empty((0, 2), int))
    network = link(beads, scales, fit.sign)
    network = pruning.drop_strays(pruning.prune_spurs(pruning.drop_strays(network, 0.5)))
    for turn in range(_ROUNDS):
        if not len(network):
            break
        tick()
        network = network.resampled() if turn == 0 else network
        sums, variance = fit.compare(network)
        network = fit.step(network, sums, variance)
        if turn in _CHECKS:
            network = pruning.open_false_loops(network)
            network = pruning.trim_tails(network)
        network = pruning.drop_strays(pruning.prune_spurs(pruning.merge_forks(network)))
    return network
