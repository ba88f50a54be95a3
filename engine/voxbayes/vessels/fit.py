"""The whole vessel job: fit, classify, select scales, link and measure."""

from dataclasses import asdict
from threading import Event
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from voxbayes.errors import VoxbayesError
from voxbayes.memory import require_memory
from voxbayes.progress import Progress, Reporter
from voxbayes.threads import together
from voxbayes.vessels.blocks import fit_blocks
from voxbayes.vessels.features import as_features, busy_blocks, reconstruct
from voxbayes.vessels.graph import in_world, lumen
from voxbayes.vessels.linking import link
from voxbayes.vessels.network import Network
from voxbayes.vessels.parameters import VesselParameters, memory_needed
from voxbayes.vessels.refine import TubeFit
from voxbayes.vessels.result import Features, Polarity, Vessels
from voxbayes.vessels.ridges import Beads, clear_of_clutter, find_beads, thin_out
from voxbayes.vessels.scales import scale_space
from voxbayes.vessels.search import prepare
from voxbayes.vessels.sheets import in_sheets
from voxbayes.vessels.tracing import trace
from voxbayes.volume import Volume, as_volume

_WIDEST_MM, _WIDEST_VOXELS = 16.0, 24.0


def fit_vessels(
    image: Volume | ArrayLike,
    *,
    spacing: ArrayLike | None = None,
    polarity: Literal["auto", "bright", "dark"] = "auto",
    mask: Volume | ArrayLike | None = None,
    parameters: VesselParameters | None = None,
    progress: Progress | None = None,
    cancel: Event | None = None,
) -> Vessels:
    """Find the vessels in a 2D or 3D image, with no seed points and no threshold.

    Args:
        image: A `Volume`, or a (z, y, x) or (y, x) array.
        spacing: An array's voxel size in millimetres, in array-axis order.
        polarity: Whether vessels are brighter or darker than their surroundings.
        mask: Vessels are sought only where it is not zero. An array must have the image's shape.
        parameters: Rarely needed; see `VesselParameters`.
        progress: Called with the stage and the share that is done.
        cancel: Once it is set, the call raises `CancelledError`.

    Returns:
        The Gaussian features and the vessel graph, in LPS millimetres. An image with no vessels
        gives a result with no branches.

    Reference:
        Bhalerao and Wilson, Estimating Local and Global Image Structure using a Gaussian
        Intensity Model.
    """
    if polarity not in ("auto", "bright", "dark"):
        raise VoxbayesError(f"The polarity must be auto, bright or dark, not {polarity!r}.")
    volume, parameters = as_volume(image, spacing), parameters or VesselParameters()
    require_memory(memory_needed(volume.shape), "Fitting vessels to this scan")
    report = Reporter(progress, cancel)

    report("Finding ridges", 0.0)
    search = prepare(volume, mask)
    usual = max(_WIDEST_MM, _WIDEST_VOXELS * search.unit)
    widest = (parameters.max_radius_mm or usual) / search.unit
    scales = scale_space(search.image, widest, search.measured)
    report("Finding ridges", 0.15)
    beads = find_beads(scales)
    beads = beads[search.allows(beads.points)]
    found: Polarity = _polarity(beads) if polarity == "auto" else polarity
    sign = 1.0 if found == "bright" else -1.0

    report("Fitting Gaussians", 0.25)
    wanted = sign * beads.strengths > 0
    opposite, (finest, *larger) = beads[~wanted], busy_blocks(search, scales, sign)
    coarse, beads = together(
        lambda: [fit_blocks(*blocks, sign, cancel) for blocks in larger],
        lambda: thin_out(beads[wanted], search.image),
    )
    beads = beads[~in_sheets(beads, coarse)]
    fit = TubeFit(search.image, sign, 1.2 * widest)

    def tree() -> Network:
        report("Tracing vessels", 0.35)
        linked = link(beads, clear_of_clutter(beads, opposite, search.image.ndim), scales, sign)
        scales.clear()  # makes room for the reconstruction
        return trace(
            linked, fit, search.allows, lambda done: report("Tracing vessels", 0.45 + done / 2)
        )

    def model() -> tuple[Features, np.ndarray, str]:
        fits = [fit_blocks(*finest, sign, cancel), *coarse]
        features = as_features(fits, parameters.acceptable_chi2, search)
        return features, reconstruct(features, volume.grid), volume.fingerprint()

    network, modelled = together(tree, model)
    features, reconstruction, fingerprint = modelled

    report("Measuring", 0.95)
    voxels, contrast = lumen(network, search, fit)
    inside = np.zeros(volume.shape, bool)
    inside.put(voxels, True)
    blocks = sum(int(lattice.shape.prod()) for lattice, _ in (finest, *larger))
    run: dict[str, Any] = {
        "input": fingerprint,
        "space": "LPS",
        "unit": volume.grid.unit,
        "parameters": {"polarity": polarity, "masked": mask is not None, **asdict(parameters)},
        "fitted": {"polarity": found, "blur_voxels": fit.blur, "noise": fit.noise},
        "model": _describe(features, blocks, reconstruction.take(voxels), contrast),
        "seconds": report.seconds,
    }
    result = Vessels(
        volume.grid, found, reconstruction, inside, features, *in_world(network, search), run
    )
    run["tree"] = {
        "branches": len(result.branches),
        "forks": len(result.forks),
        "loops": result.loops,
        "pieces": result.pieces,
        "length": result.length,
    }
    run["summary"] = result.summary()
    report("Measuring", 1.0)
    return result


def _polarity(beads: Beads) -> Polarity:
    """The gaps between vessels are lines too, but weaker. A bead stands for a radius of line."""
    votes = beads.strengths * np.abs(beads.strengths) * beads.radii
    return "dark" if votes[beads.scores > 4].sum() < 0 else "bright"


def _describe(
    features: Features, blocks: int, modelled: np.ndarray, contrast: np.ndarray
) -> dict[str, Any]:
    """How concise the Gaussian model is, and how near it comes to the contrast in the vessels."""
    kept, size = int(features.selected.sum()), np.linalg.norm(contrast)
    return {
        "block_sizes": np.unique(features.block_sizes).tolist(),
        "blocks": blocks,
        "fitted": len(features),
        "kept": kept,
        "share_kept": kept / blocks,
        "reconstruction_error": float(np.linalg.norm(modelled - contrast) / size) if size else None,
    }
