"""Commands in any order, with no waiting between them, end on the picture of the scene."""

import random
from dataclasses import replace

import imageio.v3 as iio
import numpy as np
import pytest

import voxbayes
from gui.user import RIGHT
from voxbayes.boundaries.store import save_boundaries
from voxbayes_app import render
from voxbayes_app.gui.document import Request
from voxbayes_app.scene import VIEW_TITLES, Export, Labels

COMMANDS = (
    "one two four undo redo uncut turn ruler erase keep light normals play_draws play_frames "
    "next previous front top reset cancel compute trace fit_slices clear_ruler copy legend"
)


@pytest.mark.parametrize("seed", [1, 2])
def test_random_use(user, ball, moving_ball, angiogram, tmp_path, seed):
    chance, window, workspace = random.Random(seed), user.window, user.workspace
    iio.imwrite(tmp_path / "flat.png", voxbayes.load(ball[0]).voxels[17])
    result = voxbayes.estimate_boundaries(voxbayes.load(ball[0]), samples=20)
    save_boundaries(result, tmp_path / "result")
    inputs = ball[0], moving_ball, angiogram[0], tmp_path / "flat.png", tmp_path / "result"

    def command():
        if (action := window.menus.actions[chance.choice(COMMANDS.split())]).isEnabled():
            action.trigger()

    def gesture():
        widget = chance.choice([window.viewport, window.viewport, *window.slices.views])
        size = widget.width(), widget.height()
        points = [[chance.uniform(-9, side) for side in size] for _ in range(chance.choice((1, 4)))]
        user.drag(widget, *points, **chance.choice([{}, {}, {"button": RIGHT}][: len(points)]))

    def crop():
        slider = window.cut.ranges[chance.choice("XY")]
        third = slider.maximum() // 3
        slider.setValue((chance.randint(0, third), slider.maximum() - chance.randint(0, third)))

    def show():
        views = [view for view in VIEW_TITLES if user.study.can_show(view)]
        workspace.set("panes", (chance.choice(views), *user.scene.panes[1:]))

    def reopen():
        workspace.open(Request(str(chance.choice(inputs)), {}))

    def table():
        window.branches.table.selectRow(chance.randrange(4))

    steps = *[command] * 5, gesture, gesture, crop, show, reopen, table, window.cut.limit.click
    user.open(ball[0])
    for _ in range(120):
        chance.choice((*steps, window.cut.clip.click))()
        user.qtbot.wait(chance.choice((0, 1, 30)))
    window.player.play_frames(False)
    window.player.play_draws(False)
    window.tabs.setCurrentIndex(0)
    workspace.edit(replace(user.scene, labels=Labels(False, False, False, False), ruler=()))
    workspace.computer.resume()
    user.rest()

    scene = replace(user.scene, export=Export(window.viewport.stage.size))
    _, untouched = render.open_input(scene.source.path, **scene.source.reading)
    assert np.array_equal(window.viewport.snapshot(), render.draw_image(untouched, scene))
