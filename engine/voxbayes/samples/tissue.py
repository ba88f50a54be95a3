"""Soft tissue under a sector probe: an organ, and speckle with nothing in it."""

from collections.abc import Sequence

import numpy as np

from voxbayes.samples.clay import Clay, centred_grid
from voxbayes.samples.echo import EchoSample, Structure, scan
from voxbayes.samples.probe import Probe

_EXTENT_MM = (128, 96, 112)
_PROBE = Probe(apex_mm=-75, near_mm=28, far_mm=122, fan_degrees=66, sweep_degrees=58)


def organ(
    size: int | Sequence[int] = (192, 144, 168), seed: int = 0, speckle_mm: float | None = None
) -> EchoSample:
    """A kidney-shaped organ, with each kind of boundary that ultrasound shows.

    `distances` holds, in order: the capsule, a mirror-like wall with drop-outs; the sinus, only a
    change of texture; a cyst, which brightens what lies behind it; a stone, which casts a shadow.

    Args:
        size: Voxels along every axis, or a (z, y, x) shape. The field of view stays the same.
        seed: Chooses the speckle, the drop-outs and a small turn of the organ.
        speckle_mm: Length of a speckle along the beam; by default, about 1.7 voxels.
    """
    grid = centred_grid(size, _EXTENT_MM)
    random = np.random.default_rng(seed)
    turn = np.array([4, 14, 0]) + random.uniform(-5, 5, 3)
    capsule, sinus, cyst, stone, gaps = (Clay().at((0, 11, 0), turn, 1.1) for _ in range(5))

    capsule.egg((7, 0, 0), (19, 19, 33))
    capsule.egg((-2, 0, 21), (19, 17, 18), blend=7)
    capsule.egg((-2, 1, -21), (18, 16, 17), blend=7)
    capsule.egg((-21, -3, 0), (11, 16, 8), blend=7, carve=True)
    sinus.rope([(4, 1, -7), (6, 0, 6)], 6.5)
    sinus.rope([(4, 1, -7), (7, 1, -12)], (6, 5), blend=3)
    cyst.egg((-2, -1, 23), (9, 8.5, 8))
    stone.egg((-5, -1, -24), (4.5, 3.5, 4))
    for x, y, z in (10, -16, 12), (4, -16, -14), (12, 17, -4):
        gaps.egg(np.array([x, y, z]) + random.uniform(-2, 2, 3), (4.5, 8, 4.5))

    structures = [
        Structure(capsule.distance(grid), scatter_db=-5, wall_db=19),
        Structure(sinus.distance(grid), scatter_db=4),
        Structure(cyst.distance(grid), scatter_db=-26, loss_db_per_mm=-0.2),
        Structure(stone.distance(grid), scatter_db=10, wall_db=20, loss_db_per_mm=2.2),
    ]
    drop_outs = gaps.distance(grid)
    return scan(
        grid,
        _PROBE,
        structures,
        background_db=-2,
        drop_outs=drop_outs,
        speckle_mm=speckle_mm,
        seed=seed,
    )


def plain_speckle(
    size: int | Sequence[int] = 128, seed: int = 0, speckle_mm: float | None = None
) -> EchoSample:
    """Uniform tissue in the organ's fan: any boundary that is found in it is false."""
    return scan(centred_grid(size, _EXTENT_MM), _PROBE, [], speckle_mm=speckle_mm, seed=seed)
