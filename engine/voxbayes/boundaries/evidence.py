"""From the lattice to one set of sites, each with its evidence of being on a boundary."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from voxbayes.boundaries.lattice import Lattice
from voxbayes.boundaries.measure import maxima, respond
from voxbayes.boundaries.noise import Noise, fit_noise
from voxbayes.boundaries.parameters import BoundaryParameters
from voxbayes.boundaries.pooling import Pooling, pool
from voxbayes.boundaries.rivals import settle_rivals
from voxbayes.boundaries.scales import Channel, blend_scales
from voxbayes.boundaries.sites import NOBODY, OUTSIDE, Sites
from voxbayes.progress import Reporter
from voxbayes.threads import over_slabs, together

_CLEARANCE_CELLS = 1.5


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the image says.

    Attributes:
        sites: At most one to a cell. Their strength is in deviations above plain speckle's.
        blank: A map of owners with no site in it.
        noises: The step channel's, then the ridge channel's if there is one.
        speckle_strengths: Plain speckle's median pooled strength in each of those.
    """

    sites: Sites
    blank: np.ndarray
    noises: tuple[Noise, ...]
    speckle_strengths: tuple[float, ...]


def gather_evidence(lattice: Lattice, parameters: BoundaryParameters, report: Reporter) -> Evidence:
    """Measure each channel, pool it along its surfaces, and settle the rivals."""
    channels = blend_scales(lattice, parameters)
    blank = np.where(channels[0].gain > 0, np.int32(NOBODY), np.int32(OUTSIDE))
    report("Measuring", 0.25)
    jobs = [partial(_measure, channel, lattice, blank, parameters, report) for channel in channels]
    measured = together(*jobs) if len(jobs) == 2 else [jobs[0]()]
    found, noises, medians = zip(*measured, strict=True)

    report("Settling rivals", 0.65)
    bright = channels[1].grey if len(channels) > 1 and len(found[0]) else None
    sites = settle_rivals(found[0], found[-1], bright, blank, parameters)
    rules = _pooling(parameters, parameters.self_reliance[2], own_weight=2.5)
    joint = pool(sites, sites.owners(blank), parameters.joint_rings_cells, rules)
    joint.strength[:] = sites.strength + parameters.joint_share * (joint.strength - sites.strength)
    # A boundary has scanned tissue on both sides; what runs along the fan's edge has not.
    for side in (-_CLEARANCE_CELLS, _CLEARANCE_CELLS):
        joint = joint[blank.ravel()[joint.moved(side).cells(blank.shape)] != OUTSIDE]
    return Evidence(joint[joint.strongest_in_each_cell(blank.shape)], blank, noises, medians)


def _measure(
    channel: Channel,
    lattice: Lattice,
    blank: np.ndarray,
    parameters: BoundaryParameters,
    report: Reporter,
) -> tuple[Sites, Noise, float]:
    response = respond(channel, parameters.ridge_purity)
    noise = fit_noise(response, channel, lattice, parameters)
    report.check()
    which = int(channel.is_ridge)
    least = parameters.least_strength[which]

    def sites_in(start: int, stop: int) -> np.ndarray:
        sites = Sites(maxima(response, 0.5 * least * noise.typical, start, stop))
        sites.unit[:] = noise.at(sites)
        sites.strength[:] /= sites.unit
        return sites[sites.strength > least].rows

    sites = Sites(np.concatenate(over_slabs(sites_in, len(response))))
    report.check()
    rings = parameters.ridge_rings_cells if which else parameters.step_rings_cells
    rules = _pooling(parameters, parameters.self_reliance[which], signed=not channel.is_ridge)
    sites = pool(sites, sites.owners(blank), rings, rules)

    # Most sites are speckle, so their median is speckle's, unless anatomy is everywhere.
    expected = parameters.speckle_strength[which]
    median = float(np.median(sites.strength[::5])) if len(sites) else expected
    median = expected * float(np.clip(median / expected, *parameters.speckle_leeway))
    spread = parameters.speckle_spread[which] * median
    sites = sites[sites.strength > median + 0.5 * spread]
    sites.strength[:] = (sites.strength - median) / spread
    sites.unit[:] *= spread
    return sites, noise, median


def _pooling(
    parameters: BoundaryParameters,
    self_reliance: float,
    own_weight: float = 1,
    signed: bool = False,
) -> Pooling:
    slack, bend = parameters.pooling_slack_cells, parameters.pooling_bend
    return Pooling(slack, bend, own_weight, self_reliance, parameters.pooling_tilt, signed)
