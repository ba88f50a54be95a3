"""From linked beads to a fitted network: prune and refine in turns."""

from collections.abc import Callable

import numpy as np

from voxbayes.vessels import pruning, shortcuts
from voxbayes.vessels.bridging import bridge
from voxbayes.vessels.network import Network
from voxbayes.vessels.refine import TubeFit

_ROUNDS = 6
_SETTLED = 2  # the first round in which ends and forks are near their places
_CHECKS = (1, 3)  # the image judges the network after these rounds; then gaps are bridged


def trace(
    network: Network,
    fit: TubeFit,
    allows: Callable[[np.ndarray], np.ndarray],
    report: Callable[[float], None],
) -> Network:
    """`allows` says which points may be in a vessel; `report` is told the share that is done."""
    network = pruning.prune_spurs(pruning.drop_strays(network, strictness=0.5))
    network = _tidy(pruning.trim_faint_tails(network)).with_own_ends().resampled()
    for turn in range(_ROUNDS):
        if not len(network):
            break
        report(turn / _ROUNDS)
        network = fit.step(network, settled=turn >= _SETTLED)
        if turn in _CHECKS:
            network = shortcuts.cut_hairpins(shortcuts.open_false_loops(network, fit), fit)
            network = pruning.drop_unfitted(network, fit.image.extent)
        if turn == _ROUNDS - 1:
            network = network.keeping(allows(network.points))
        network = _tidy(shortcuts.drop_twins(network, fit))
        if turn <= _CHECKS[-1]:
            network = fit.lengthen(network)
        if turn == _CHECKS[-1]:
            network = bridge(network)
    return network


def _tidy(network: Network) -> Network:
    return pruning.drop_strays(pruning.prune_spurs(pruning.merge_forks(network)))
