"""A fetus afloat in amniotic fluid, facing the probe with its head up.

Lengths are millimetres. In every part's own frame x is its left, y its back and z its top.
"""

from collections.abc import Sequence

from voxbayes.samples.clay import Clay, centred_grid
from voxbayes.samples.echo import EchoSample, Structure, scan
from voxbayes.samples.probe import Probe

_SHAPE = (224, 152, 176)
_EXTENT_MM = [0.58 * voxels for voxels in _SHAPE]
_PROBE = Probe(apex_mm=-128, near_mm=84, far_mm=172, fan_degrees=68, sweep_degrees=50)


def fetus(
    size: int | Sequence[int] = _SHAPE, seed: int = 0, speckle_mm: float | None = None
) -> EchoSample:
    """A fetus with a bright skin, whose limbs shade its trunk.

    `distances` holds the skin, a mirror-like wall with drop-outs, and then the stomach and the
    bladder, which are only a change of texture.

    Args:
        size: Voxels along every axis, or a (z, y, x) shape. The field of view stays the same.
        seed: Chooses the speckle.
        speckle_mm: Length of a speckle along the beam; by default, about 1.7 voxels.
    """
    grid = centred_grid(size, _EXTENT_MM)
    fluid, gaps = Clay(), Clay()
    fluid.egg((5, 6, -28), (6, 5, 4.5))  # stomach
    fluid.egg((0, 6, -43), 4)  # bladder
    gaps.egg((32, 12, 40), 9)
    gaps.egg((-17, 2, -29), 6)
    structures = [
        Structure(_sculpt().distance(grid), scatter_db=1, wall_db=8, loss_db_per_mm=0.05),
        Structure(fluid.distance(grid), scatter_db=-22),
    ]
    drop_outs = gaps.distance(grid)
    return scan(
        grid,
        _PROBE,
        structures,
        background_db=-17,
        flecks_db=-7,
        drop_outs=drop_outs,
        speckle_mm=speckle_mm,
        seed=seed,
    )


def _sculpt() -> Clay:
    clay = Clay()
    body = clay.at((0, 2, -6.5), scale=0.88)
    _trunk(body)
    _head(clay.at((2.5, 1, 25), turn=(-3, 8, -15), scale=1.22))
    # The left hand rests on the belly and the right one waves.
    body.rope([(16, 7, -8), (32, 3, -16)], (7.6, 6.4), blend=3)
    body.rope([(32, 3, -16), (27, -8, -18), (19, -16, -19)], (6.2, 5.8, 4.6), blend=1.5)
    _hand(body.at((19, -16, -19), turn=(0, 90, 188), scale=1.15).mirrored())
    body.rope([(-16, 7, -8), (-34, 1, -19)], (7.6, 6.4), blend=3)
    body.rope([(-34, 1, -19), (-37, -7, -15), (-39, -12, -9)], (6.2, 5.8, 4.6), blend=1.5)
    _hand(body.at((-39, -12, -9), turn=(4, -8, 6), scale=1.3))
    for side, lift in (body, 0), (body.mirrored(), 1):
        knee, ankle = (29, -13, -39 + lift), (14, -22, -47 + lift)
        side.rope([(10, 7, -42), knee], (11, 7.8), blend=3)
        side.rope([knee, (22, -18, -43 + lift), ankle], (7.2, 6.8, 4.8), blend=1.5)
        _foot(side.at(ankle, turn=(42, 20, 12), scale=1.1))
    return clay


def _trunk(clay: Clay) -> None:
    clay.egg((0, 7, -13), (19.5, 16, 15))
    clay.egg((0, 3, -28), (21, 19.5, 18), blend=6)
    clay.egg((0, 9, -40), (18, 15, 13), blend=5)
    clay.rope([(0, 7, -4), (1, 4, 10)], 12, blend=4)
    clay.egg((0, -17, -33), 2.4, blend=2, carve=True)  # navel


def _head(head: Clay) -> None:
    sides = head, head.mirrored()
    head.egg((0, 2.5, 4.5), (24.5, 26.5, 24), blend=2)
    head.egg((0, -9, 7), (19, 17, 16.5), blend=4)  # forehead
    head.egg((0, -8, -10), (19, 17, 16.5), blend=4)  # face
    for side in sides:
        side.egg((10, -28, -3), (7.6, 5.6, 4.8), blend=4, turn=(0, 0, 18), carve=True)  # orbit
    for side in sides:
        side.egg((10, -16.4, -13.6), (8.2, 8.4, 7.6), blend=3.5)  # cheek
    head.egg((0, -20.4, -16.5), (6.5, 5, 5.5), blend=2.5)  # around the mouth
    head.egg((0, -18.4, -24), (5.6, 5, 4), blend=4)  # chin
    head.rope([(0, -22.6, -3), (0, -24.8, -6.4), (0, -27, -8.8)], (1.8, 2, 2.8), blend=2.2)  # nose
    for side in sides:
        side.egg((2.7, -25.4, -10), (2.1, 2.1, 1.8), blend=1.2)  # wing of the nose
        side.egg((10, -19.6, -3), (6, 5, 3.8), blend=1.8, turn=(0, 0, 16))  # eyelid
        lashes = [(5, -23.9, -4.2), (7.4, -24, -5.4), (10.6, -23.6, -5.7), (13.6, -22.2, -5)]
        side.rope([*lashes, (15.6, -20.4, -3.8)], (0.7, 1.2, 1.3, 1.2, 0.7), blend=1, carve=True)
        upper_lip = [(0, -26.1, -16.2), (1.6, -26, -16), (6, -24.4, -16.5)]
        side.rope(upper_lip, (1.5, 1.6, 1), blend=1.2)
        ear = side.at((23.4, 0, -5.5), turn=(-12, 12, -30))
        ear.egg((0.4, 1.5, 0), (3.2, 5.2, 6.8), blend=1.5)
        ear.egg((3.6, 0.6, 0.2), (2.4, 3, 4.2), blend=1.2, carve=True)
    head.egg((0, -24.6, -20.2), (4.8, 2.6, 1.9), blend=1.2)  # lower lip
    smile = [(0, -27.2, -18.4), (3.8, -26.2, -18), (7.8, -24.8, -16.2)]
    mouth = [(-x, y, z) for x, y, z in smile[:0:-1]] + smile
    head.rope(mouth, (1.1, 1.2, 1.1, 1.2, 1.1), blend=0.8, carve=True)


def _hand(hand: Clay) -> None:
    """From the wrist: the fingers point up, the palm faces forward and the thumb is at +x."""
    hand.egg((0, 0, 4.4), (5.4, 3.6, 5), blend=2)
    for across, length in (-3.9, 4.4), (-1.35, 7), (1.25, 7.6), (3.7, 5.8):
        knuckle = (across, 0, 7)
        middle = (across * 1.5, -0.4, 7 + 0.6 * length)
        hand.rope([knuckle, middle, (across * 1.95, -0.8, 7 + length)], (1.9, 1.7, 1.6), 0.5)
    hand.rope([(3.2, -0.6, 2.6), (6.8, -1.4, 3.6), (9, -2, 5)], (2.5, 2, 1.8), blend=1)


def _foot(foot: Clay) -> None:
    """From the ankle: the toes point forward, the sole faces down and the big toe is at -x."""
    foot.egg((0, 1, -2.6), (3.9, 4.4, 3.8), blend=2)
    foot.egg((0, -5.6, -3.4), (5.2, 7, 3.2), blend=2.5)
    for across, reach, radius in (
        (-3.5, 13.6, 1.9),
        (-0.5, 13.9, 1.4),
        (1.8, 13.3, 1.3),
        (3.8, 12.2, 1.25),
        (5.4, 10.6, 1.2),
    ):
        foot.rope([(0.8 * across, 3.5 - reach, -3.4), (across, -reach, -3.6)], radius, blend=0.5)
