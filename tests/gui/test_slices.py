import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import voxbayes
from gui.user import RIGHT
from voxbayes_app.gui.planes import slice_planes


@given(st.permutations(range(3)), st.tuples(*[st.sampled_from((1, -1))] * 3))
def test_slices_hang_the_same_however_the_scan_is_stored(order, signs):
    tilt = Rotation.from_euler("xyz", [11, 8, -14], degrees=True).as_matrix()
    direction = tilt[:, order] * signs
    grid = voxbayes.Grid((5, 7, 9), (2, 1, 0.6), (3, -4, 5), direction, oriented=True)
    planes = slice_planes(grid)
    assert [(plane.name, plane.letters) for plane in planes] == [
        ("Axial", "RLAP"),
        ("Coronal", "RLSI"),
        ("Sagittal", "APSI"),
    ]
    for plane, right, down in zip(planes, ("+x", "+x", "+y"), ("+y", "-z", "-z"), strict=True):
        index = np.stack(np.broadcast_arrays(*plane.indices(2)), axis=-1)
        world = grid.to_world(index)
        for step, (sign, axis) in ((world[0, 1], right), (world[1, 0], down)):
            way = (step - world[0, 0]) / np.linalg.norm(step - world[0, 0])
            assert way["xyz".index(axis)] * int(sign + "1") > 0.9
        assert plane.to_world(plane.to_view(index[1, 3]), 2) == pytest.approx(world[1, 3])


def test_a_scan_with_no_orientation_gets_no_letters():
    planes = slice_planes(voxbayes.Volume(np.zeros((3, 4, 5))).grid)
    assert [(plane.name, plane.letters) for plane in planes] == [("XY", ""), ("XZ", ""), ("YZ", "")]


def test_the_slices_measure_and_probe_the_ball(user, ball):
    path, centre, radius = ball
    user.open(path)
    first, second, third = user.window.slices.views
    user.drag(first, first.position_of(centre))
    user.drag(second, second.position_of(centre))
    assert np.linalg.norm(user.scene.slices.cursor - centre) < 0.8
    assert user.window.slices.readings["Probability"] == "0.00"

    def tinted():
        pixels = user.sees(third)
        return np.argwhere(pixels[..., 0] - pixels[..., 2] > 70)[:, ::-1]

    # The overlay is a ring, and the ruler across it reads the ball's diameter.
    ring, middle = tinted(), third.position_of(centre)
    row = ring[ring[:, 1] == round(middle.y()) + 2]
    left, right = (
        row[side].mean(axis=0) for side in (row[:, 0] < middle.x(), row[:, 0] > middle.x())
    )
    user.choose("ruler")
    user.drag(third, left, right)
    assert np.linalg.norm(np.subtract(*user.scene.ruler)) == pytest.approx(2 * radius, abs=1)
    user.choose("clear_ruler")
    user.control("slices.probability").click()
    assert not len(tinted())

    before, number = user.sees(third).mean(), third.number
    user.drag(third, (50, 50), (50, 110), button=RIGHT)
    assert user.sees(third).mean() < before - 5
    user.scroll(third, 3)
    assert third.number == number + 3


def test_estimation_can_be_limited_to_the_box(user, ball):
    path, centre, radius = ball
    user.open(path)
    towards_x = user.study.grid.direction[:, 2]
    user.window.cut.ranges["X"].setValue((28, 52))
    user.rest()
    for pane in 0, 1:
        assert user.colour_at(centre - 0.7 * radius * towards_x, pane).max() < 40
        assert user.colour_at(centre + 0.7 * radius * towards_x, pane).max() > 60
    user.window.cut.limit.click()
    user.rest()
    assert user.study.boundaries.grid.shape == (36, 44, 24)

    def reading(x):
        user.workspace.set("slices.cursor", tuple(user.study.grid.to_world((17, 20, x))))
        return user.window.slices.readings.get("Probability")

    # The ball's last bright voxel is 42, so its edge lies between that and the next.
    assert float(reading(42)) + float(reading(43)) > 0.5 and reading(13) is None
