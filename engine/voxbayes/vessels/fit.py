"""The whole vessel job: fit, classify, select scales, link and measure."""

from dataclasses import asdict
from threading import Event
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csgraph

from voxbayes.errors import VoxbayesError
from voxbayes.memory import require_memory
from voxbayes.progress import Progress, Reporter
from voxbayes.vessels.features import fit_features, in_sheets, reconstruct
from voxbayes.vessels.network import BACKGROUND, FIT, Network, as_graph
from voxbayes.vessels.parameters import VesselParameters, memory_needed
from voxbayes.vessels.refine import TubeFit
from voxbayes.vessels.result import Branch, Polarity, Vessels
from voxbayes.vessels.ridges import Beads, clear_of_clutter, find_beads, scale_space, thin_out
from voxbayes.vessels.search import Search, prepare
from voxbayes.vessels.tracing import trace
from voxbayes.vessels.tubes import voxels_near
from voxbayes.volume import Volume, as_volume

_WIDEST = 16.0
_LEAST, _GROW = 0.7, 0.03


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
    widest = (parameters.max_radius_mm or _WIDEST * max(1, search.unit)) / search.unit
    scales = scale_space(search.image, widest, search.measured)
    report("Finding ridges", 0.12)
    beads = find_beads(scales)
    beads = beads[search.allows(beads.points)]
    found: Polarity = _polarity(beads) if polarity == "auto" else polarity
    sign = 1.0 if found == "bright" else -1.0
    wanted = sign * beads.strengths > 0
    beads, opposite = thin_out(beads[wanted], search.image), beads[~wanted]
    

    report("Fitting Gaussians", 0.25)
    features, blocks = fit_features(
        search, scales, sign, parameters.acceptable_chi2, lambda: report("Fitting Gaussians", 0.45)
    )
    report("Tracing vessels", 0.5)
    beads = beads[~in_sheets(beads, features, search)]
    evidence = clear_of_clutter(beads, opposite, search.image.ndim)
    fit, shares = TubeFit(search.image, sign, 1.2 * widest), iter(np.linspace(0.55, 0.9, 12))
    network = trace(beads, evidence, scales, fit, lambda: report("Tracing vessels", float(next(shares, 0.9))))
    del scales

    report("Measuring", 0.92)
    reconstruction = reconstruct(features, volume.grid)
    lumen, error = _lumen(network, search, sign, reconstruction)
    run: dict[str, Any] = {
        "input": volume.fingerprint(),
        "space": "LPS",
        "unit": volume.grid.unit,
        "parameters": {"polarity": polarity, "masked": mask is not None, **asdict(parameters)},
        "fitted": {"polarity": found, "blur_voxels": fit.blur, "noise": fit.noise},
        "model": {
            "block_sizes": np.unique(features.block_sizes).tolist(),
            "blocks": blocks,
            "fitted": len(features),
            "kept": int(features.selected.sum()),
            "share_kept": float(features.selected.sum() / blocks),
            "reconstruction_error": error,
        },
        "seconds": report.seconds,
    }
    result = Vessels(
        volume.grid, found, reconstruction, lumen, features, *_graph(network, search), run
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
    """The gaps between vessels are lines too, but fainter than the vessels themselves."""
    return (
        "dark" if np.sign(beads.strengths) @ np.maximum(beads.scores - 4, 0) ** 2 < 0 else "bright"
    )


def _lumen(
    network: Network, search: Search, sign: float, reconstruction: np.ndarray
) -> tuple[np.ndarray, float | None]:
    """The voxels that are half in a vessel or more, and the reconstruction's error in them."""
    image = search.image
    mask = np.zeros(image.values.shape, bool)
    if not len(network):
        return mask.reshape(search.grid.shape), None
    # A curved wall halves a voxel whose centre is a little inside it.
    radii = np.sqrt(
        np.maximum(network.radii**2 - (image.ndim - 2) * np.mean(image.step**2) / 12, _LEAST**2)
    ) + _GROW
    tubes = np.column_stack([network.points, radii, 0 * radii])
    misfit = energy = 0.0
    for voxels, rows, _ in voxels_near(tubes, network.continues, mask.shape, image.step):
        mask.put(voxels, True)
        contrast = sign * image.values.take(voxels) - network.table[rows, BACKGROUND]
        misfit += np.square(reconstruction.take(voxels) - contrast).sum()
        energy += np.square(contrast).sum()
    if search.allowed is not None:
        mask &= search.allowed
    return mask.reshape(search.grid.shape), float(np.sqrt(misfit / energy)) if energy else None


def _graph(network: Network, search: Search) -> tuple[np.ndarray, tuple[Branch, ...]]:
    """Nodes and branches, the longest piece first, each running away from its widest end."""
    if not len(network):
        return np.empty((0, 3)), ()
    ends, count = network.ends, network.ends.max() + 1
    appeal = (network.mean(network.radii)[:, None] + 0.1 * network.radii[network.end_rows]).ravel()
    appeal += appeal.max() * (network.degrees == 1).ravel()
    ranked = np.argsort(-appeal, kind="stable")
    roots = ends.ravel()[ranked[np.unique(network.piece[ranked // 2], return_index=True)[1]]]
    depth = csgraph.dijkstra(
        as_graph(ends, network.lengths + 1e-9, count), False, roots, min_only=True
    )
    piece_length = np.bincount(network.piece, network.lengths)[network.piece]

    points = search.to_world(network.points)
    nodes = np.empty((count, 3))
    nodes[ends] = points[network.end_rows]
    points[network.end_rows] = nodes[ends]
    columns = (points, network.radii * search.unit, network.table[:, FIT])
    numbers: dict[int, int] = {}
    branches = []
    for branch in np.lexsort([depth[ends].min(axis=1), network.piece, -piece_length]):
        way = 1 if depth[ends[branch, 0]] <= depth[ends[branch, 1]] else -1
        along, radii, fit = (
            c[network.starts[branch] : network.starts[branch + 1]][::way].copy() for c in columns
        )
        start, end = (numbers.setdefault(node, len(numbers)) for node in ends[branch, ::way])
        branches.append(Branch(along, radii, fit, start, end))
    return nodes[list(numbers)], tuple(branches)
