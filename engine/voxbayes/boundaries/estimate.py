"""The estimator from end to end: measure, likelihood, prior, sample, summarise."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from functools import partial
from itertools import pairwise
from numbers import Integral
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from voxbayes.boundaries.components import components
from voxbayes.boundaries.evidence import Evidence, gather_evidence
from voxbayes.boundaries.footprint import memory_needed
from voxbayes.boundaries.gaps import NEVER, Gaps, add_membranes, weigh_gaps
from voxbayes.boundaries.lattice import Lattice, resample
from voxbayes.boundaries.membranes import span_holes
from voxbayes.boundaries.model import Classes, build_field, fit_classes, well_placed
from voxbayes.boundaries.pairs import Pairs, find_pairs
from voxbayes.boundaries.parameters import BoundaryParameters
from voxbayes.boundaries.region import scanned_region
from voxbayes.boundaries.result import Boundaries
from voxbayes.boundaries.sampler import Chain, Field
from voxbayes.boundaries.sites import Sites
from voxbayes.boundaries.speckle import fit_speckle
from voxbayes.boundaries.summarise import paint, summarise
from voxbayes.boundaries.tubes import shows_tubes
from voxbayes.errors import VoxbayesError
from voxbayes.memory import require_memory
from voxbayes.progress import Progress, Reporter
from voxbayes.threads import thread_map, together
from voxbayes.volume import Volume, as_volume

_PILOT_SWEEPS = 6
_LEAST_SURE_SHEET = {2: 6, 3: 20}
"""In sites. The rims of smaller fragments hold no membrane."""
_PREVIEW_SWEEPS = (50, 400)
_SWEEPS_PER_TASK = 8
"""Chains that met after every sweep would leave cores idle; progress and cancelling need some."""


def estimate_boundaries(
    image: Volume | ArrayLike,
    *,
    spacing: ArrayLike | None = None,
    samples: int = 150,
    seed: int = 0,
    sensitivity: float = 0.5,
    parameters: BoundaryParameters | None = None,
    progress: Progress | None = None,
    cancel: Event | None = None,
    preview: Callable[[Boundaries], None] | None = None,
) -> Boundaries:
    """The posterior mean and deviation of the boundaries in an image, and of their normals.

    After Lin, Pizer and Johnson, "Boundary estimation in ultrasound images".

    Args:
        image: A `Volume`, or a (z, y, x) or (y, x) array.
        spacing: For an array, the step along each of its axes in millimetres.
        samples: Posterior draws to keep, over all chains.
        seed: One seed gives one result, at any number of threads.
        sensitivity: From 0 to 1; higher finds fainter surfaces, and more speckle.
        parameters: The model's constants, in place of the defaults.
        progress: Called with the stage and the share that is done.
        cancel: Once it is set, the job raises `CancelledError` at its next step.
        preview: Called with a rough posterior before gaps are closed, and again in a long run.
    """
    volume = as_volume(image, spacing)
    solid = np.array(volume.shape) > 1  # a single slice is a 2D image
    parameters = parameters or BoundaryParameters.for_dimension(int(solid.sum()))
    _check(volume, samples, seed, sensitivity, parameters)
    report = Reporter(progress, cancel)
    given = {"samples": samples, "seed": seed, "sensitivity": sensitivity}

    report("Fitting the speckle", 0.0)
    region, fingerprint = together(partial(scanned_region, volume), volume.fingerprint)
    run = {"input": fingerprint, **given, "parameters": asdict(parameters)}
    voxels, region = np.squeeze(volume.voxels), np.squeeze(region)
    if not region.any():
        raise VoxbayesError("The image holds no scanned voxel.")
    steps = volume.spacing[solid]
    size = None if parameters.speckle_mm is None else parameters.speckle_mm / steps
    speckle = fit_speckle(voxels, region, size)
    lattice = resample(voxels, region, steps, speckle, parameters)
    if parameters.tubes is None and shows_tubes(lattice):
        parameters = replace(parameters, tubes=True)
        lattice = resample(voxels, region, steps, speckle, parameters)

    report("Filtering", 0.15)
    evidence = gather_evidence(lattice, parameters, report)
    classes = fit_classes(evidence.sites, sensitivity, parameters)

    def posterior(sites: Sites, chains: list[Chain], placed: np.ndarray) -> Boundaries:
        draws = np.bitwise_or.reduce([chain.draws for chain in chains])
        return paint(sites.position, summarise(chains, placed), draws, lattice, region, volume.grid)

    report("Spanning gaps", 0.7)
    measured = evidence.sites[evidence.sites.strength > classes.hopeless]
    pairs = find_pairs(measured, evidence.blank, parameters.pair_slack_cells)
    pilot = _pilot_chain(build_field(measured, pairs, classes, parameters), seed, parameters)
    if preview is not None:
        preview(posterior(measured, [pilot], well_placed(measured, pairs, parameters)))
    model = _with_gaps(measured, pairs, pilot, evidence, classes, seed, parameters)
    del measured, pairs, pilot  # the chains need the room

    # The chains start from thresholds that differ, so that their agreement means something.
    leans = np.linspace(-3, 3, min(parameters.chains, samples) + 2)[1:-1]
    field = model.field
    chains = [Chain(field, field.log_odds > lean, (seed, n)) for n, lean in enumerate(leans)]
    for kept, done in _sample(chains, model.gaps, samples, parameters.burn_in):
        report("Sampling", 0.75 + 0.2 * done)
        if preview is not None and kept in _PREVIEW_SWEEPS and done < 0.7:
            preview(posterior(model.sites, chains, model.placed))

    report("Summarising", 0.95)
    result = posterior(model.sites, chains, model.placed)
    report("Done", 1.0)
    run["fitted"] = _fitted(lattice, steps, volume.grid.unit, evidence, classes, model)
    run["convergence"] = _convergence(chains, result)
    return replace(result, run={**run, "seconds": report.seconds})


@dataclass(frozen=True, eq=False)
class _Model:
    sites: Sites
    field: Field
    gaps: Gaps
    placed: np.ndarray


def _check(
    volume: Volume, samples: int, seed: int, sensitivity: float, parameters: BoundaryParameters
) -> None:
    ndim = sum(size > 1 for size in volume.shape)
    if ndim < 2:
        raise VoxbayesError(f"An image of shape {volume.shape} is too thin to hold a boundary.")
    if parameters.ndim != ndim:
        raise VoxbayesError(
            f"These parameters are for {parameters.ndim}D, and the image is {ndim}D. "
            f"Use BoundaryParameters.for_dimension({ndim}, ...)."
        )
    for name, value, least in (("number of samples", samples, 1), ("seed", seed, 0)):
        if not isinstance(value, Integral) or value < least:
            raise VoxbayesError(f"The {name} must be a whole number from {least} up, not {value}.")
    if not 0 <= sensitivity <= 1:
        raise VoxbayesError(f"The sensitivity must be from 0 to 1, not {sensitivity}.")
    require_memory(memory_needed(volume.shape), "Estimating the boundaries")


def _pilot_chain(field: Field, seed: int, parameters: BoundaryParameters) -> Chain:
    """A short chain over the measured sites alone."""
    pilot = Chain(field, field.log_odds > 0, (seed, parameters.chains))
    for sweep in range(_PILOT_SWEEPS):
        pilot.measure_areas()
        pilot.sweep(sweep - 2 if sweep >= 2 else None)
    return pilot


def _with_gaps(
    measured: Sites,
    pairs: Pairs,
    pilot: Chain,
    evidence: Evidence,
    classes: Classes,
    seed: int,
    parameters: BoundaryParameters,
) -> _Model:
    """The holes in the sheets that the pilot is sure of get sites of their own."""
    sure = pilot.sums[:, 0] > 0.5 * len(pilot.trace)
    sure &= components(pairs.starts, pairs.other, sure)[1] >= _LEAST_SURE_SHEET[parameters.ndim]

    membranes = span_holes(measured, pairs, sure, evidence, parameters)
    sites, rows = add_membranes(measured, membranes, evidence.blank)
    pairs = find_pairs(sites, evidence.blank, parameters.pair_slack_cells)
    field, placed = together(
        partial(build_field, sites, pairs, classes, parameters),
        partial(well_placed, sites, pairs, parameters),
    )
    field.log_odds[len(measured) :] = NEVER
    return _Model(sites, field, weigh_gaps(membranes, rows, pairs, seed, parameters), placed)


def _sample(
    chains: list[Chain], gaps: Gaps, samples: int, burn_in: int
) -> Iterator[tuple[int, float]]:
    """Section 2.5: draw (L, W) given the field, then the field given (L, W), in every chain.

    Every few sweeps, yields how many were kept and the share that is done.
    """

    def advance(start: int, stop: int, number: int) -> None:
        chain = chains[number]
        for turn in range(start * len(chains) + number, stop * len(chains), len(chains)):
            draw = turn - burn_in * len(chains)
            if draw < samples:
                log_odds = gaps.close(chain, turn)
                chain.measure_areas()
                chain.sweep(draw if draw >= 0 else None, log_odds)

    sweeps = burn_in + math.ceil(samples / len(chains))
    previews = (min(burn_in + kept, sweeps) for kept in _PREVIEW_SWEEPS)
    for start, stop in pairwise(sorted({*range(0, sweeps, _SWEEPS_PER_TASK), *previews, sweeps})):
        thread_map(partial(advance, start, stop), range(len(chains)))
        yield stop - burn_in, stop / sweeps


def _fitted(
    lattice: Lattice,
    spacing: np.ndarray,
    unit: str,
    evidence: Evidence,
    classes: Classes,
    model: _Model,
) -> dict[str, Any]:
    speckle = lattice.speckle
    channels = zip(("step", "ridge"), evidence.noises, evidence.speckle_strengths, strict=False)
    return {
        f"speckle_{unit}": (speckle.voxels * spacing).tolist(),
        f"cell_{unit}": lattice.cell,
        "grey_curve": asdict(speckle.curve),
        "tubes": len(evidence.noises) == 1,
        "roughness": speckle.roughness,
        "channels": {
            name: {"noise": noise.typical, "speckle_strength": strength}
            for name, noise, strength in channels
        },
        "boundary_evidence": classes.boundary,
        "threshold": classes.threshold,
        "sites": len(model.sites),
        "sites_on_membranes": len(model.gaps.site),
    }


def _convergence(chains: list[Chain], result: Boundaries) -> dict[str, float | None]:
    """Split R-hat of the number of sites that are on: near 1 once the chains have mixed."""
    half, r_hat = min(len(chain.trace) for chain in chains) // 2, None
    if half >= 2:
        parts = np.reshape([chain.trace[: 2 * half] for chain in chains], (-1, half))
        within, between = parts.var(axis=1, ddof=1).mean(), parts.mean(axis=1).var(ddof=1)
        r_hat = float(np.sqrt((half - 1) / half + between / within)) if within else None
    shown = result.site_disagreement[result.site_mean >= 0.1]
    return {"r_hat": r_hat, "mean_disagreement": float(shown.mean()) if len(shown) else 0.0}
