"""Gaussian features at every block size, the choice between the sizes, and their sum."""

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.kernels import kernel
from voxbayes.threads import over_slabs
from voxbayes.vessels.blocks import CORNERS, SMALLEST_BLOCK, BlockFits, Lattice
from voxbayes.vessels.result import Features
from voxbayes.vessels.scales import Scale
from voxbayes.vessels.search import Search
from voxbayes.volume import Grid

_REACH = 3.3  # deviations at which a Gaussian is cut off


def busy_blocks(
    search: Search, scales: list[Scale], sign: float
) -> list[tuple[Lattice, np.ndarray]]:
    """For each block size, the smallest first, its lattice and the blocks worth fitting."""
    level, chosen = search.image, []
    for octave in range(max(1, len(scales) // 2)):
        if octave:
            step = 2.0**octave
            # Enough blur that no structure is narrower than a sample.
            level = level.shrunk(step, 0.42 * np.maximum(step**2 - level.step**2, 0.01))
        lattice = Lattice(level, SMALLEST_BLOCK * 2**octave)
        busy = np.concatenate([_busy(scale, sign) for scale in scales[2 * octave : 2 * octave + 2]])
        chosen.append((lattice, lattice.around(busy[search.allows(busy)])))
    return chosen


def as_features(fits: list[BlockFits], acceptable: float, search: Search) -> Features:
    """Select between the sizes, and carry the fits into the world."""
    weights = np.concatenate(select_scales(fits, acceptable))
    structure, windowed, axes, chi2, indices = (
        np.concatenate([getattr(fit, name) for fit in fits])
        for name in ("structure", "windowed", "axes", "chi2", "indices")
    )
    sizes = np.concatenate([np.full(len(fit.blocks), fit.lattice.size) for fit in fits])
    overlaps = np.concatenate([np.full(len(fit.blocks), fit.lattice.overlap) for fit in fits])
    lengths = search.unit * (np.arange(3) < search.image.ndim)
    summed = [
        search.to_world(windowed[:, :3]),
        windowed[:, 3:6] * lengths,
        windowed[:, 6] / overlaps,
    ]
    return Features(
        centres=search.to_world(structure[:, :3]),
        axes=axes @ search.axes,
        sigmas=structure[:, 3:6] * lengths,
        amplitudes=structure[:, 6],
        block_sizes=sizes * search.unit,
        chi2=chi2,
        indices=indices,
        selected=weights > 0,
        windowed=np.column_stack([*summed, weights]),
    )


def _busy(scale: Scale, sign: float) -> np.ndarray:
    """The cheap test: where the image curves more than its background does."""
    cells = np.unravel_index(
        np.flatnonzero(scale.busy & (1 if sign > 0 else 2) > 0), scale.busy.shape
    )
    level = scale.level
    return level.origin + (2 * np.column_stack(cells) + 0.5 * level.spanned) * level.step


def select_scales(fits: list[BlockFits], acceptable: float) -> list[np.ndarray]:
    """The weight of each fit, 0 if it is not kept; `fits` has the smallest blocks first.

    From coarse to fine, a parent is accepted if its χ² is acceptable and its children agree with
    it. Windows overlap, so a child keeps the share of its place that no accepted parent covers.
    """
    weights = [np.empty(0)] * len(fits)
    covered = np.zeros(fits[-1].lattice.shape)
    for number in reversed(range(len(fits))):
        fit = fits[number]
        free = 1 - covered[tuple(fit.blocks.T)]
        accepted = free > 0.15
        if number:
            accepted &= fit.chi2 < acceptable
            accepted &= _confirmed(fit, accepted, fits[number - 1])
        weights[number] = np.where(accepted, free, 0)
        if number:
            covered[tuple(fit.blocks.T)] += weights[number]
            covered = _spread(covered, fit.lattice, fits[number - 1].lattice)
    return weights


def _confirmed(parents: BlockFits, tried: np.ndarray, children: BlockFits) -> np.ndarray:
    """Whether most of what the children under each parent's window found is part of the parent."""
    lattice = parents.lattice
    numbers = np.full(lattice.shape + 1, -1)
    numbers[tuple(parents.blocks[tried].T)] = np.flatnonzero(tried)
    clear = np.flatnonzero(children.chi2 < 0.5)
    places = lattice.below(children.structure[clear, :3])[:, None] + CORNERS
    near = numbers[tuple(np.moveaxis(places, -1, 0))]
    child, parent = clear[np.nonzero(near >= 0)[0]], near[near >= 0]

    points, height = children.structure[child, :3], children.structure[child, 6]
    from_centre = (points - lattice.centres(parents.blocks[parent])) / lattice.window
    window = np.exp(-(from_centre**2).sum(axis=1) / 2)
    gaussians = parents.windowed[parent]
    offsets = np.einsum("nki,ni->nk", parents.axes[parent], points - gaussians[:, :3])
    modelled = gaussians[:, 6] * np.exp(-((offsets / gaussians[:, 3:6]) ** 2).sum(axis=1) / 2)
    agrees = modelled > 0.75 * window * height
    say = window * children.windowed[child, 6] ** 2
    return np.bincount(parent, say * np.where(agrees, 1, -3), len(tried)) >= 0


def _spread(covered: np.ndarray, parents: Lattice, children: Lattice) -> np.ndarray:
    """The share of each child's place that the parents' windows cover."""
    for axis in range(3):
        old, new = (
            lattice.centres(np.arange(lattice.shape[axis])[:, None])[:, axis]
            for lattice in (parents, children)
        )
        windows = np.exp(-(((new[:, None] - old) / parents.window) ** 2) / 2)
        covered = np.tensordot(covered, windows / windows.sum(axis=1, keepdims=True), (0, 1))
    return covered


def reconstruct(features: Features, grid: Grid, block_size: float | None = None) -> np.ndarray:
    """Sum windowed Gaussians into an image of their contrast against the background.

    Args:
        features: All of a result's features, or some of them, such as the lines.
        grid: Where to evaluate the sum.
        block_size: Sum every feature of this size, one of `features.block_sizes`. By default the
            selected features of all sizes are summed.
    """
    weights = features.windowed[:, 7]
    if block_size is not None:
        weights = np.isclose(features.block_sizes, block_size, rtol=0.01)
        if len(features) and not weights.any():
            sizes = ", ".join(f"{size:.4g}" for size in np.unique(features.block_sizes))
            raise VoxbayesError(f"No block has the size {block_size:g}. The sizes are {sizes}.")
    used, ndim = weights > 0, grid.ndim
    windowed = features.windowed[used]
    centres, axes = np.zeros((len(windowed), 3)), np.zeros((len(windowed), 3, 3))
    centres[:, -ndim:] = grid.to_index(windowed[:, :3])
    axes[..., -ndim:] = features.axes[used] @ grid.direction
    sigmas, spacing = windowed[:, 3:6, None], np.r_[1, grid.spacing][-3:]
    scaled = axes * spacing / np.where(sigmas > 0, sigmas, np.inf)
    precisions = scaled.transpose(0, 2, 1) @ scaled + 1e-9 * np.eye(3)
    reaches = _REACH * np.linalg.norm(axes * sigmas, axis=1) / spacing + 0.5
    heights = windowed[:, 6] * weights[used]
    image = np.zeros((1,) * (3 - ndim) + grid.shape, np.float32)
    over_slabs(lambda a, b: _splat(centres, precisions, reaches, heights, image, a, b), len(image))
    return image.reshape(grid.shape)


@kernel
def _splat(
    centres: np.ndarray,
    precisions: np.ndarray,
    reaches: np.ndarray,
    heights: np.ndarray,
    image: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Along a row, each value of a Gaussian is the last times a ratio that shrinks steadily."""
    for n in range(len(heights)):
        cz, cy, cx, p = centres[n, 0], centres[n, 1], centres[n, 2], precisions[n]
        for z in range(max(int(cz - reaches[n, 0]), start), min(int(cz + reaches[n, 0]) + 1, stop)):
            shrink = np.exp(-p[2, 2])
            for y in range(
                max(int(cy - reaches[n, 1]), 0), min(int(cy + reaches[n, 1]) + 1, image.shape[1])
            ):
                dz, dy = z - cz, y - cy
                lean = (p[0, 2] * dz + p[1, 2] * dy) / p[2, 2]
                least = (
                    p[0, 0] * dz * dz
                    + (2 * p[0, 1] * dz + p[1, 1] * dy) * dy
                    - p[2, 2] * lean * lean
                )
                if least > _REACH * _REACH:
                    continue
                peak, half = cx - lean, np.sqrt((_REACH * _REACH - least) / p[2, 2])
                first = max(int(np.ceil(peak - half)), 0)
                value = heights[n] * np.exp(-(least + p[2, 2] * (first - peak) ** 2) / 2)
                ratio = np.exp(-p[2, 2] * (first - peak + 0.5))
                for x in range(first, min(int(np.floor(peak + half)) + 1, image.shape[2])):
                    image[z, y, x] += value
                    value *= ratio
                    ratio *= shrink
