"""B-mode ultrasound from a description of the tissue.

The steps are a scanner's. Along each beam, scatterers of random phase and mirror-like walls
return a complex echo, weakened by all that the pulse has crossed. The pulse and the beam add
neighbouring echoes coherently, which makes speckle; a beam has a fixed angle, so speckle widens
with depth. The receiver adds noise, and the envelope is log-compressed and scan-converted.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from voxbayes.samples.probe import Beams, Probe
from voxbayes.threads import over_slabs
from voxbayes.volume import Grid, Volume

DYNAMIC_RANGE_DB = 50.0
WHITE_DB = 16.0
"""The echo that is shown as 255. Levels are relative to the mean power of ordinary tissue."""
_NOISE_DB = -32.0
_FLECK_SHARE = 0.002
_GRAZING_SHARE = 0.3
"""What a rough wall still returns when the beam runs along it."""
_SPECKLE_STEPS = 1.67
"""Axial width at half height of the speckle's autocorrelation, in range steps."""
_UNIT_SPECKLE = (2 * (6 / 16) ** 3) ** -0.5
"""The deviation of a scatterer's two components that `_point_spread` turns into a power of 1."""


@dataclass(frozen=True)
class Structure:
    """A region of tissue. A later structure replaces an earlier one where they overlap.

    Attributes:
        distance: Signed millimetres from each voxel to the wall, negative inside.
        scatter_db: Diffuse echo of the inside.
        wall_db: Mirror-like echo of the wall where it faces the probe; None for a boundary
            that is only a change of texture.
        loss_db_per_mm: Round-trip loss beyond what the depth gain makes up for. A high one casts
            a shadow; a negative one, in fluid, brightens what lies behind.
    """

    distance: np.ndarray
    scatter_db: float
    wall_db: float | None = None
    loss_db_per_mm: float = 0.0


@dataclass(frozen=True, eq=False)
class EchoSample:
    """A simulated scan with its true answer.

    Attributes:
        volume: The scan, uint8. As in a scanner's file, 0 is all that marks the fan's outside.
        fan: Which voxels were scanned.
        distances: For each structure, signed millimetres to its wall, negative inside. They are
            distances only within a few voxels of the wall.
    """

    volume: Volume
    fan: np.ndarray
    distances: tuple[np.ndarray, ...]

    @cached_property
    def normals(self) -> np.ndarray:
        """Outward unit LPS vectors (z, y, x, 3) on `surface`, and zero elsewhere."""
        grid = self.volume.grid
        normals = np.zeros((*grid.shape, 3), np.float32)
        for distance in self.distances:
            wall = np.nonzero(_nearer_of_each_crossing(distance) & self.fan)
            slopes = [np.gradient(distance, grid.spacing[a], axis=a)[wall] for a in range(3)]
            outward = np.stack(slopes, 1) @ grid.direction.T
            normals[wall] = outward / np.maximum(np.linalg.norm(outward, axis=1)[:, None], 1e-9)
        return normals

    @cached_property
    def surface(self) -> np.ndarray:
        """The true boundary inside the fan, one voxel thick, drop-outs and shadows included."""
        return np.asarray(self.normals.any(axis=-1))


def scan(
    grid: Grid,
    probe: Probe,
    structures: Sequence[Structure],
    *,
    background_db: float = 0.0,
    flecks_db: float = -np.inf,
    drop_outs: np.ndarray | None = None,
    speckle_mm: float | None = None,
    seed: int = 0,
) -> EchoSample:
    """Image `structures` on a grid with plain axes.

    Args:
        background_db: Diffuse echo of what lies outside every structure.
        flecks_db: Echo of a few lone scatterers there, like vernix in fluid.
        drop_outs: Signed millimetres to the places in which walls return no echo.
        speckle_mm: Length of a speckle along the beam; by default, about 1.7 voxels.
    """
    step = speckle_mm / _SPECKLE_STEPS if speckle_mm else float(np.cbrt(grid.spacing.prod()))
    beams = Beams(probe, grid, step)
    along_beams = [beams.from_voxels(structure.distance) for structure in structures]
    gaps = None if drop_outs is None else beams.from_voxels(drop_outs)
    echoes = np.empty((2, *beams.shape), np.float32)  # in phase, and in quadrature
    noise = _amplitude(_NOISE_DB)

    def transmit(start: int, stop: int) -> None:
        random = np.random.default_rng([seed, start])
        shape = (stop - start, *beams.shape[1:])
        scatter = np.full(shape, _amplitude(background_db), np.float32)
        walls = np.zeros(shape, np.float32)
        flecks = random.integers(walls.size, size=int(_FLECK_SHARE * walls.size))
        walls.flat[flecks] = 8 * _amplitude(flecks_db)  # the point spread's peak is 1/8
        _insert(
            structures, [distance[start:stop] for distance in along_beams], step, scatter, walls
        )
        if gaps is not None:
            walls *= np.clip(0.5 + gaps[start:stop] / (4 * step), 0, 1)
        # The receiver's noise passes the same band as the echo, so their powers add here.
        spread = np.sqrt(scatter * scatter + noise**2) * _UNIT_SPECKLE
        echoes[:, start:stop] = random.standard_normal((2, *spread.shape), np.float32) * spread
        echoes[0, start:stop] += walls

    grey = np.empty(beams.shape, np.float32)

    def receive(start: int, stop: int) -> None:
        halo = np.clip(np.arange(start - 1, stop + 1), 0, len(grey) - 1)
        real, imaginary = _point_spread(echoes[:, halo])
        decibels = 10 * np.log10(real * real + imaginary * imaginary + 1e-12)
        grey[start:stop] = np.clip(255.5 + (decibels - WHITE_DB) * (255 / DYNAMIC_RANGE_DB), 1, 255)

    over_slabs(transmit, len(grey), 4)
    over_slabs(receive, len(grey), 8)
    fan = beams.fan()
    voxels = (beams.to_voxels(grey) + 0.01).astype(np.uint8) * fan
    volume = Volume(voxels, grid, modality="ultrasound")
    return EchoSample(volume, fan, tuple(structure.distance for structure in structures))


def _nearer_of_each_crossing(distance: np.ndarray) -> np.ndarray:
    """Of any two neighbours on opposite sides of the wall, the one that is nearer to it."""
    wall = np.zeros(distance.shape, bool)
    for axis in range(3):
        values, marks = np.moveaxis(distance, axis, 0), np.moveaxis(wall, axis, 0)
        crossing = (values[:-1] < 0) != (values[1:] < 0)
        first = np.abs(values[:-1]) <= np.abs(values[1:])
        marks[:-1] |= crossing & first
        marks[1:] |= crossing & ~first
    return wall


def _amplitude(decibels: float) -> float:
    return 10 ** (decibels / 20)


def _insert(
    structures: Sequence[Structure],
    distances: Sequence[np.ndarray],
    step_mm: float,
    scatter: np.ndarray,
    walls: np.ndarray,
) -> None:
    """Put the structures into the diffuse and mirror-like amplitudes of a bundle of beams."""
    loss = np.zeros_like(scatter)
    for structure, distance in zip(structures, distances, strict=True):
        if distance.min() >= step_mm:
            continue
        steps = distance / step_mm
        inside = np.clip(0.5 - steps, 0, 1)
        scatter += inside * (_amplitude(structure.scatter_db) - scatter)
        loss += inside * (structure.loss_db_per_mm - loss)
        walls -= inside * walls
        if structure.wall_db is not None:
            facing = np.minimum(np.gradient(steps, axis=1) ** 2, 1)  # cos² of the incidence
            sheet = np.maximum(1 - np.abs(steps), 0) * _amplitude(structure.wall_db)
            walls += sheet * (_GRAZING_SHARE + (1 - _GRAZING_SHARE) * facing)
    surviving = np.exp(np.cumsum(loss, axis=1) * float(-step_mm * np.log(10) / 20))
    scatter *= surviving
    walls *= surviving


def _point_spread(echoes: np.ndarray) -> np.ndarray:
    """Weigh neighbours 1:2:1 along beam, range and frame. The first and last beam are a halo."""
    echoes = np.pad(echoes, [(0, 0), (0, 0), (1, 1), (1, 1)], "edge")
    for _ in range(2):
        echoes = echoes[:, 1:] + echoes[:, :-1]
        echoes = echoes[:, :, 1:] + echoes[:, :, :-1]
        echoes = echoes[..., 1:] + echoes[..., :-1]
    return echoes / 64
