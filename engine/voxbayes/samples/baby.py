"""A fetus afloat in amniotic fluid, facing the probe with its head up.

Lengths are millimetres. In every part's own frame x is its left, y its back and z its top.
"""

from collections.abc import Sequence

from voxbayes.samples.clay import Clay, centred_grid
from voxbayes.samples.echo import EchoSample, Structure, scan
from voxbayes.samples.probe import Probe

_EXTENT_MM = (130, 90, 100)
_PROBE = Probe(apex_mm=-128, near_mm=84, far_mm=172, fan_degrees=66, sweep_degrees=46)


def fetus(
    size: int | Sequence[int] = (208, 144, 160), seed: int = 0, speckle_mm: float | None = None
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
    fluid.egg((6, 4, -22), (6.5, 5.5, 5))  # stomach
    fluid.egg((0, 3, -38), 4.5)  # bladder
    gaps.egg((26, 12, 42), 9)
    gaps.egg((-17, 0, -24), 6)
    structures = [
        Structure(_sculpt().distance(grid), scatter_db=-4, wall_db=12, loss_db_per_mm=0.09),
        Structure(fluid.distance(grid), scatter_db=-22),
    ]
    drop_outs = gaps.distance(grid)
    return scan(
        grid,
        _PROBE,
        structures,
        background_db=-17,
        flecks_db=20,
        drop_outs=drop_outs,
        speckle_mm=speckle_mm,
        seed=seed,
    )


def _sculpt() -> Clay:
    clay = Clay().at((0, 0, 1.5))
    _trunk(clay)
    _head(clay.at((1, -1, 28), turn=(-2, 9, -16), scale=1.06))
    # The left hand rests on the chest and the right one is raised beside the cheek.
    clay.rope([(16, 7, -7), (28, -2, -20)], (7.2, 6), blend=3)
    clay.rope([(28, -2, -20), (22, -12, -17), (16, -18, -14.5)], (5.8, 5.3, 3.8), blend=1.5)
    _hand(clay.at((16, -18, -14.5), turn=(8, -68, 8)).mirrored())
    clay.rope([(-16, 7, -7), (-30, -1, -16)], (7.2, 6), blend=3)
    clay.rope([(-30, -1, -16), (-32, -9, -9), (-32, -14, -1)], (5.8, 5.3, 3.8), blend=1.5)
    _hand(clay.at((-32, -14, -1), turn=(8, -4, 10)))
    for side, lift in (clay, 0), (clay.mirrored(), 2):
        knee, ankle = (27, -14, -35 + lift), (12, -21, -49 + lift)
        side.rope([(10, 7, -41), knee], (11, 7.6), blend=3)
        side.rope([knee, (21, -17, -42 + lift), ankle], (7, 6.6, 4.3), blend=1.5)
        _foot(side.at(ankle, turn=(48, 22, 14)))
    return clay


def _trunk(clay: Clay) -> None:
    clay.egg((0, 7, -12), (18.5, 16, 16))
    clay.egg((0, 3, -28), (20, 19, 18), blend=6)
    clay.egg((0, 9, -39), (18, 15, 13), blend=5)
    clay.rope([(0, 8, -4), (1, 5, 10)], 10.5, blend=4)
    clay.egg((0, -16.6, -30), 1.8, blend=1.5, carve=True)  # navel


def _head(head: Clay) -> None:
    sides = head, head.mirrored()
    head.egg((0, 3, 5), (24.5, 27, 24.5), blend=2)
    head.egg((0, -9, 7), (19, 17, 17), blend=4)  # forehead
    head.egg((0, -8, -10), (19, 17, 16.5), blend=4)  # face
    for side in sides:
        side.egg((9.8, -28, -2.4), (7.4, 5.6, 4.6), blend=4, turn=(0, 0, 18), carve=True)  # orbit
    for side in sides:
        side.egg((10.6, -16.6, -13.6), (8.6, 8.6, 8), blend=3)  # cheek
    head.egg((0, -21.5, -15), (6.5, 5, 5.5), blend=2)  # around the mouth
    head.egg((0, -19.4, -23.6), (5.8, 5, 4), blend=3)  # chin
    head.rope([(0, -23, -1.5), (0, -25.4, -5.6), (0, -28, -8.4)], (1.9, 2.1, 3), blend=2)  # nose
    for side in sides:
        side.egg((3.2, -26, -9.8), (2.4, 2.4, 2), blend=1)  # wing of the nose
        side.egg((9.8, -20, -3.2), (6, 5, 4), blend=1.2, turn=(0, 0, 16))  # eyelid
        lashes = [(4.8, -23.8, -3.7), (7.2, -24.8, -4.9), (10.4, -24.7, -5.2), (13.4, -23.2, -4.6)]
        side.rope([*lashes, (15.2, -21.2, -3.4)], (0.5, 0.9, 1, 0.9, 0.5), blend=0.8, carve=True)
        upper_lip = [(0, -27.2, -15.3), (1.7, -27.1, -14.9), (5.8, -24.6, -16.2)]
        side.rope(upper_lip, (1.6, 1.8, 1), blend=0.8)
        ear = side.at((23.4, 0, -5.5), turn=(-12, 12, -34))
        ear.egg((0.6, 1.5, 0), (2.6, 5.2, 7), blend=1.5)
        ear.egg((3.2, 0.8, 0.2), (2.2, 3, 4.4), blend=1, carve=True)
    head.egg((0, -25.6, -19), (4.2, 2.7, 2), blend=0.8)  # lower lip
    smile = [(-6.6, -25.2, -16.2), (-3.4, -27.6, -17.1), (0, -28.4, -17.2)]
    head.rope([*smile, (3.4, -27.6, -17.1), (6.6, -25.2, -16.2)], 0.8, blend=0.6, carve=True)


def _hand(hand: Clay) -> None:
    """From the wrist: the fingers point up, the palm faces forward and the thumb is at +x."""
    hand.egg((0, 0, 4.6), (5.4, 3, 5.2), blend=2)
    for across, length in (-3.9, 5), (-1.35, 6.6), (1.25, 7.2), (3.7, 6.4):
        knuckle = (across, 0, 7.6)
        middle = (across * 1.35, -0.5, 7.6 + 0.6 * length)
        hand.rope([knuckle, middle, (across * 1.55, -2, 7.6 + length)], (1.65, 1.5, 1.35), 0.5)
    hand.rope([(3.2, -0.6, 3), (6.8, -1.6, 5), (8.8, -2.2, 7.4)], (2.3, 1.8, 1.5), blend=1)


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
