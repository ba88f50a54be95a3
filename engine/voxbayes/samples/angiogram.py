"""A simulated time-of-flight angiogram: a circle of Willis and the trees that it feeds."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from voxbayes.vessels.result import Branch
from voxbayes.volume import Grid, Volume

FIELD_MM = 96.0
_BRAIN_MM = np.array([42.0, 45.0, 36.0])
_BRAIN_CENTRE = np.array([0.0, 0.0, 7.0])
_STEP_MM = 0.3
_TWIG_MM = 0.5
_TWIGS = 72

# Radius, then LPS waypoints, for the left side. Arteries join where their ends coincide.
_ARTERIES = {
    "carotid": (2.1, [(19, 3, -44), (17, 1, -35), (12, -3, -29), (12, -11, -26), (12, -15, -20),
                      (12, -10, -15), (12, -7, -11)]),
    "carotid tip": (1.9, [(12, -7, -11), (12.5, -8, -7), (13, -10, -3)]),
    "middle cerebral": (1.5, [(13, -10, -3), (18, -11, -1), (23, -9, -1), (26, -6, 2)]),
    "first anterior": (1.2, [(13, -10, -3), (9, -13, -1), (5, -15, -2), (3.5, -18, 0)]),
    "second anterior": (1.1, [(3.5, -18, 0), (4, -23, 3), (4.5, -25, 9), (5, -22, 15)]),
    "posterior communicating": (0.75, [(12, -7, -11), (10, -1, -10), (8, 4, -9), (8, 9, -6)]),
    "vertebral": (1.3, [(11, 22, -44), (10, 18, -38), (5, 17, -34), (0, 14, -29)]),
    "cerebellar": (0.65, [(0, 11, -15), (7, 13, -16), (14, 19, -17), (15, 27, -20), (10, 33, -19)]),
    "first posterior": (1.2, [(0, 10, -8), (4, 9, -6), (8, 9, -6)]),
    "second posterior": (1.15, [(8, 9, -6), (14, 13, -5), (15, 19, -2), (13, 23, 2)]),
}  # fmt: skip
_MIDLINE = {
    "basilar": (1.6, [(0, 14, -29), (1.5, 12, -22), (0, 11, -15)]),
    "basilar tip": (1.5, [(0, 11, -15), (-0.5, 10.5, -11), (0, 10, -8)]),
    "anterior communicating": (0.75, [(3.5, -18, 0), (0, -18.5, -0.5), (-3.5, -18, 0)]),
}
_FEEDERS = ("middle cerebral", "second anterior", "second posterior")

Tube = tuple[np.ndarray, float]


@dataclass(frozen=True, eq=False)
class Angiogram:
    """A scan with its true answer: the lumen, and the graph in LPS millimetres."""

    volume: Volume
    mask: np.ndarray
    nodes: np.ndarray
    branches: tuple[Branch, ...]


def angiogram(size: int = 160, seed: int = 0, noise: float = 0.04) -> Angiogram:
    """Simulate a 96 mm cube of `size` voxels a side; `noise` is a share of the blood's signal."""
    rng = np.random.default_rng(seed)
    step = FIELD_MM / size
    origin = np.full(3, (step - FIELD_MM) / 2)
    grid = Grid((size,) * 3, np.full(3, step), origin, np.eye(3)[:, ::-1], "simulated", True)
    tubes = _grow(rng)
    blood, mask = _fill(tubes, grid)
    image = ndimage.gaussian_filter(blood + _tissue(rng, grid), 0.55)
    real, imaginary = noise * rng.standard_normal((2, *grid.shape), np.float32)
    voxels = np.rint(1000 * np.hypot(image + real, imaginary)).astype(np.int16)

    ends = np.array([points[[0, -1]] for points, _ in tubes]).reshape(-1, 3)
    nodes, numbers = np.unique(ends.round(6) + 0.0, axis=0, return_inverse=True)
    branches = tuple(
        Branch(points, np.full(len(points), radius), np.ones(len(points)), int(start), int(end))
        for (points, radius), (start, end) in zip(tubes, numbers.reshape(-1, 2), strict=True)
    )
    return Angiogram(Volume(voxels, grid, modality="angiography"), mask, nodes, branches)


def _grow(rng: np.random.Generator) -> list[Tube]:
    """The named arteries, then a tree from each feeder to the cortex that is nearest to it."""
    tubes = [(_curve(np.array(way, float)), radius) for radius, way in _MIDLINE.values()]
    feeders = []
    for side in (1, -1):
        for name, (radius, way) in _ARTERIES.items():
            waypoints = np.array(way, float) * (side, 1, 1)
            waypoints[1:-1] += rng.normal(0, 0.4, waypoints[1:-1].shape)
            tubes.append((_curve(waypoints), radius))
            if name in _FEEDERS:
                feeders.append(tubes[-1])

    turn = np.arange(_TWIGS) * np.pi * (3 - np.sqrt(5)) + rng.uniform(0, 2 * np.pi)
    height = np.linspace(-0.3, 0.97, _TWIGS)
    ring = np.sqrt(1 - height**2)
    cortex = np.column_stack([ring * np.cos(turn), ring * np.sin(turn), height])
    targets = _BRAIN_CENTRE + cortex * _BRAIN_MM * rng.uniform(0.86, 0.96, (_TWIGS, 1))
    tips = np.array([points[-1] for points, _ in feeders])
    nearest = np.linalg.norm(targets[:, None] - tips, axis=2).argmin(axis=1)
    for number, feeder in enumerate(feeders):
        tubes += _divide(rng, feeder, targets[nearest == number])
    return tubes


def _divide(rng: np.random.Generator, parent: Tube, targets: np.ndarray) -> list[Tube]:
    """Halve the targets and send a daughter toward each half, with radii by Murray's law."""
    if len(targets) < 2:
        return []
    points, radius = parent
    heading = (points[-1] - points[-2]) / np.linalg.norm(points[-1] - points[-2])
    spread = targets - targets.mean(axis=0)
    order = np.argsort(spread @ np.linalg.svd(spread)[2][0])
    tubes = []
    for half in np.array_split(targets[order], 2):
        way = (half.mean(axis=0) - points[-1]) * (1 if len(half) == 1 else 0.42)
        length = np.linalg.norm(way)
        waypoints = points[-1] + np.linspace(0, 1, 4)[:, None] * way
        waypoints[1:-1] += length * (0.06 * heading + rng.normal(0, 0.04, (2, 3)))
        tube = (_curve(waypoints), max(_TWIG_MM, radius * (len(half) / len(targets)) ** (1 / 3)))
        tubes += [tube, *_divide(rng, tube, half)]
    return tubes


def _curve(waypoints: np.ndarray) -> np.ndarray:
    """Evenly spaced points on a smooth curve from the first waypoint to the last."""
    points = waypoints
    for _ in range(5):  # Chaikin's corner cutting
        cuts = np.stack([3 * points[:-1] + points[1:], points[:-1] + 3 * points[1:]], axis=1) / 4
        points = np.vstack([points[0], cuts.reshape(-1, 3)[1:-1], points[-1]])
    along = np.r_[0, np.linalg.norm(np.diff(points, axis=0), axis=1).cumsum()]
    even = np.linspace(0, along[-1], int(along[-1] / _STEP_MM) + 2)
    return np.column_stack([np.interp(even, along, axis) for axis in points.T])


def _fill(tubes: list[Tube], grid: Grid) -> tuple[np.ndarray, np.ndarray]:
    """The blood's signal with partial volume, and the voxels whose centres are in a vessel."""
    blood, mask = np.zeros(grid.shape, np.float32), np.zeros(grid.shape, bool)
    for points, radius in tubes:
        inflow = min(1.0, 0.6 + 0.3 * radius)  # slow blood is partly saturated
        reach = radius / grid.spacing[0]
        for centre in grid.to_index(points):
            box = tuple(
                slice(max(int(c - reach), 0), min(int(c + reach) + 2, n))
                for c, n in zip(centre, grid.shape, strict=True)
            )
            z, y, x = (np.arange(s.start, s.stop) - c for s, c in zip(box, centre, strict=True))
            depth = reach - np.sqrt(z[:, None, None] ** 2 + y[:, None] ** 2 + x**2)
            np.maximum(blood[box], inflow * np.minimum(depth + 0.5, 1), out=blood[box])
            mask[box] |= depth > 0
    return blood, mask


def _tissue(rng: np.random.Generator, grid: Grid) -> np.ndarray:
    """A dim, gently mottled brain."""
    z, y, x = (np.linspace(-FIELD_MM / 2, FIELD_MM / 2, n, dtype=np.float32) for n in grid.shape)
    across, along, up = (_BRAIN_MM + 2).tolist()
    distance = (x / across) ** 2 + (y[:, None] / along) ** 2 + (z[:, None, None] / (up + 9)) ** 2
    mottle = rng.standard_normal((12, 12, 12), np.float32)
    weights = np.exp(-((np.linspace(0, 11, grid.shape[0])[:, None] - np.arange(12)) ** 2))
    for _ in range(3):
        mottle = np.tensordot(mottle, weights.astype(np.float32), (0, 1))
    return np.clip(8 * (1 - distance), 0, 1) * (0.14 + 0.008 * mottle)
