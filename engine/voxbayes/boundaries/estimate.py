"""The estimator from end to end: measure, likelihood, prior, sample, summarise."""

from collections.abc import Callable
from dataclasses import asdict, replace
from threading import Event

import numpy as np
from numpy.typing import ArrayLike

from voxbayes.boundaries.lattice import resample
from voxbayes.boundaries.likelihood import gather_evidence
from voxbayes.boundaries.parameters import BoundaryParameters, T
from voxbayes.boundaries.prior import find_pairs, one_to_a_cell
from voxbayes.boundaries.region import scanned_region
from voxbayes.boundaries.result import Boundaries
from voxbayes.boundaries.sampler import Chain, Field
from voxbayes.boundaries.speckle import Probes, fit_grey_curve, fit_speckle
from voxbayes.boundaries.summarise import paint, summarise
from voxbayes.progress import Progress, Reporter
from voxbayes.threads import thread_map
from voxbayes.volume import Volume, as_volume


def memory_needed(shape: tuple[int, ...]) -> int:
    return int(np.prod(shape)) * 20


def prepare(volume):
    region = scanned_region(volume)
    probes = Probes(volume.voxels, region)
    curve = fit_grey_curve(probes, volume.ndim, float(volume.voxels.min()), float(volume.voxels.max()))
    speckle = fit_speckle(probes, curve, volume.shape) * volume.spacing
    cell = T.get("h", 1.1) * np.exp(np.log(speckle).mean())
    step = np.r_[np.ones(3 - volume.ndim), cell / volume.spacing]
    shape = (1,) * (3 - volume.ndim) + volume.shape
    region = region.reshape(shape)
    return resample(volume.voxels.reshape(shape), region, curve, step), region


def build_field(sites, pairs, seen, d, sensitivity):
    g = lambda k, a, b=None: T.get(k, a) if d == 3 or b is None else T.get(k + "2", b)
    t = sites.strength
    rim = np.float32(g("rim", 0.2, 0.6))
    support = np.bincount(pairs.site, pairs.fit, len(sites))
    log_odds = g("slope", 1.5, 1.5) * (t - g("t0", 2.2, 2.) * 2 ** (1 - 2 * sensitivity))
    log_odds -= rim * np.maximum((7 if d == 3 else 2) * seen - support, 0)
    angle = np.radians(g("a0", 4.0) + g("a1", 25.0) / (1 + t))
    stiffness = np.copysign(pairs.fit / (g("st", 0.3) ** 2 + 2 * (1 - abs(pairs.cosine))), pairs.cosine)
    extent = (1 + np.arange(2000 if d == 3 else 200)) ** (1 / (d - 1))
    cost = g("al", 30.0, 60.) / (extent + g("cl", 3.0, 5.))
    f = np.float32
    return Field(f(log_odds), f(angle**-2), sites.normal, pairs.starts, pairs.other, rim * pairs.fit,
                 f(g("bond", 0.1, 0.3)) * pairs.fit, f(stiffness), f(cost - cost[-1]), d)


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
    volume, parameters = as_volume(image, spacing), parameters or BoundaryParameters()
    report = Reporter(progress, cancel)
    report("Fitting the speckle", 0.0)
    lattice, region = prepare(volume)
    evidence = gather_evidence(lattice, report)
    report("Pairing", 0.55)
    sites = evidence.sites[one_to_a_cell(evidence.sites, evidence.blank.shape)]
    pairs, seen = find_pairs(sites, evidence.blank)
    field = build_field(sites, pairs, seen, volume.ndim, sensitivity)
    located = 1 - T.get("loc", 0.5) / (1 + (sites.strength / T.get("locs", 2.0)) ** 2)
    count = min(parameters.chains, samples)
    chains = [Chain.start(field, field.log_odds > b, seed * count + c) for c, b in enumerate(np.linspace(-1, 1, count))]
    kept = [0] * count
    sweeps = parameters.burn_in + -(-samples // count)

    def result() -> Boundaries:
        return paint(sites.position, *summarise(chains, kept, field, located), lattice, region, volume.grid)

    for sweep in range(sweeps):
        report("Sampling", 0.6 + 0.3 * sweep / sweeps)

        def advance(c: int) -> None:
            draw = (sweep - parameters.burn_in) * count + c
            if draw < samples:
                if sweep % 2 == 0:
                    chains[c].measure_areas(field)
                chains[c].sweep(field, sweep, draw if draw >= 0 else None)
                kept[c] += draw >= 0

        thread_map(advance, range(count))
        if preview and sweep == parameters.burn_in + 1:
            preview(result())
    report("Summarising", 0.9)
    done = result()
    report("Done", 1.0)
    run = {
        "input": volume.fingerprint(),
        "samples": samples,
        "seed": seed,
        "sensitivity": sensitivity,
        "parameters": asdict(parameters),
        "fitted": {"sites": len(sites)},
        "seconds": report.seconds,
    }
    return replace(done, run=run)
