"""From linked beads to a fitted network: prune and refine in turns."""

from collections.abc import Callable

from voxbayes.vessels import pruning
from voxbayes.vessels.bridging import bridge
from voxbayes.vessels.network import Network
from voxbayes.vessels.refine import TubeFit

_ROUNDS = 7
_SETTLED = 3  # the first round in which ends and forks are near their places
_CHECKS = (
    2,
    4,
)  # the rounds after which the image judges the network; gaps are bridged after the last


def trace(network: Network, fit: TubeFit, report: Callable[[float], None]) -> Network:
    """`report` is told the share of the work that is done."""
    network = pruning.prune_spurs(pruning.drop_strays(network, strictness=0.5))
    network = _tidy(pruning.trim_faint_tails(network)).with_own_ends().resampled()
    for turn in range(_ROUNDS):
        if not len(network):
            break
        report(turn / _ROUNDS)
        network = fit.step(network, settled=turn >= _SETTLED)
        if turn in _CHECKS:
            for cut in (pruning.open_false_loops, pruning.cut_hairpins):
                network = cut(network, fit.values(network.points), fit.noise)
            network = pruning.drop_unfitted(network, fit.image.extent)
        network = _tidy(network)
        if turn < _SETTLED:
            network = fit.lengthen(network)
        if turn == _CHECKS[-1]:
            network = bridge(network)
    return network


def _tidy(network: Network) -> Network:
    return pruning.drop_strays(pruning.prune_spurs(pruning.merge_forks(network)))
