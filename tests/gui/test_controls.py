import imageio.v3 as iio
import numpy as np
import pytest
from qtpy.QtWidgets import QDoubleSpinBox, QListWidget, QSpinBox

import voxbayes
from gui.user import RIGHT, name_file, press
from voxbayes import samples
from voxbayes.io import Series, SeveralSeriesError
from voxbayes_app import render


def test_the_transfer_function_and_presets_change_the_picture(user, ball):
    user.open(ball[0])
    panel, first = user.window.look, user.sees()
    user.window.tabs.setCurrentWidget(panel)
    user.rest()
    editor = panel.editor
    assert editor.counts.sum() == len(user.study.boundaries.sites)

    count = len(editor.curve)
    user.drag(editor, editor.position_of(0.12, 0.8))
    assert len(editor.curve) == count + 1
    user.drag(editor, editor.position_of(0.12, 0.8), button=RIGHT)
    assert len(editor.curve) == count
    for value, opacity in editor.curve:
        user.drag(editor, editor.position_of(value, opacity), editor.position_of(value, -0.1))
    user.rest()
    assert user.colour_at(ball[1], 0).max() < 40 < user.colour_at(ball[1], 1).max()

    def name(dialog):
        dialog.setTextValue("Clear <b>")
        dialog.accept()

    user.answers.append(name)
    press("Save…")(panel)
    assert panel.presets.currentText() == "Clear <b>"
    assert render.presets()["Clear <b>"] == user.scene.look
    user.answers.append(press("Delete"))
    press("Delete")(panel)
    assert "Clear <b>" not in render.presets()
    panel.presets.textActivated.emit(panel.presets.itemText(0))
    user.rest()
    assert np.array_equal(user.sees(), first)


def test_four_panes_each_show_what_is_chosen(user, ball):
    user.open(ball[0])
    user.choose("four")
    user.rest()
    assert len(set(user.scene.panes)) == 4
    menu = user.window.viewport.pane_menu(3)
    next(action for action in menu.actions() if action.data() == "posterior").trigger()
    user.rest()
    panes = [user.sees_pane(pane) for pane in range(4)]
    assert [np.array_equal(pane, panes[0]) for pane in panes] == [True, False, False, True]
    user.choose("one")
    assert user.scene.panes == ("posterior",)


def test_playing_samples_flickers_and_ends_on_the_mean(user, tmp_path):
    voxbayes.save(samples.organ(size=48).volume, tmp_path / "organ.nrrd")
    user.open(tmp_path / "organ.nrrd")
    mean, seen = user.sees(), {}
    user.choose("play_draws")
    viewport = user.window.viewport
    viewport.drawn.connect(lambda *_: seen.update({user.workspace.picture.scene.draw: user.sees()}))
    user.until(lambda: len(seen) > 2)
    user.choose("play_draws")
    user.rest()
    assert not np.array_equal(seen[1], seen[2])
    assert np.array_equal(user.sees(), mean)


def test_raw_voxels_open_and_take_a_spacing(user, ball, tmp_path):
    voxels = voxbayes.load(ball[0]).voxels
    voxels.tofile(tmp_path / "bare.raw")

    def layout(dialog):
        sizes = {box.prefix().strip(): box for box in dialog.findChildren(QSpinBox)}
        assert not dialog.buttons.buttons()[0].isEnabled()
        for name, size in zip("XYZ", (52, 44, 36), strict=True):
            sizes[name].setValue(size)
        press("Open")(dialog)

    def spacing(dialog):
        for box, step in zip(dialog.findChildren(QDoubleSpinBox), (0.7, 0.8, 0.9), strict=True):
            box.setValue(step)
        dialog.accept()

    user.choose("raw", name_file(tmp_path / "bare.raw"), layout)
    user.rest()
    assert np.array_equal(user.study.volume.voxels, voxels)
    assert "mm" not in user.window.slices.readings["Position"]
    user.control("look.opacity").setValue(70)
    user.choose("spacing", spacing)
    user.rest()
    assert user.study.boundaries.grid.spacing == pytest.approx([0.9, 0.8, 0.7])
    assert user.window.slices.readings["Position"] == "18.2, 17.6, 16.2 mm"
    assert user.scene.look.opacity == 0.7


def test_the_series_that_is_chosen_is_opened(user, ball, monkeypatch):
    real, asked = render.open_input, []

    def open_input(path, series=None):
        asked.append(series)
        if series is None:
            raise SeveralSeriesError("Several", (Series(0, "scout"), Series(1, "volume")))
        return real(path)

    def second(dialog):
        dialog.findChild(QListWidget).setCurrentRow(1)
        dialog.accept()

    monkeypatch.setattr(render, "open_input", open_input, raising=False)
    user.open(ball[0], second)
    assert asked == [None, 1] and user.study.boundaries is not None


def test_a_flat_image_has_one_slice_and_no_3d_commands(user, ball, tmp_path):
    iio.imwrite(
        tmp_path / "flat.png", np.kron(voxbayes.load(ball[0]).voxels[17], np.ones((2, 2), "u1"))
    )
    user.open(tmp_path / "flat.png")
    assert user.scene.panes == ("intensity", "posterior", "sobel")
    assert [view.isVisible() for view in user.window.slices.views] == [True, False, False]
    assert user.colour_at((56, 40, 0)).max() > 140 > user.colour_at((10, 10, 0)).max()
    assert not user.window.menus.actions["turntable"].isEnabled()
    user.window.tabs.setCurrentWidget(user.window.look)
    assert user.window.look.editor.quantity == "probability"
    assert user.control("look.opacity").isVisible() and not user.control("look.shadows").isVisible()


def test_the_layout_and_recent_files_are_remembered(new_user, ball):
    user = new_user()
    user.open(ball[0])
    user.choose("show_slices")
    user.window.columns.setSizes([400, 500])
    width = user.window.tabs.width()
    user.choose("quit")
    user.leave()

    again = new_user()
    assert again.window.slices.isHidden() and again.window.tabs.width() == width
    again.window.menus.recent.aboutToShow.emit()
    again.window.menus.recent.actions()[0].trigger()
    again.rest()
    assert again.study.grid.shape == (36, 44, 52)


def test_shortcuts_are_unique_and_about_warns(user):
    keys = [k.toString() for a in user.window.menus.actions.values() for k in a.shortcuts()]
    assert len(keys) == len(set(keys)) > 20

    def read(dialog):
        assert "research use only" in dialog.text()
        dialog.accept()

    user.choose("about", read)


def test_the_kind_of_scan_can_be_overruled(user, angiogram):
    user.open(angiogram[0])
    assert user.study.boundaries is None
    user.window.scan.modalities["ultrasound"].click()
    user.rest()
    assert user.scene.panes == ("posterior", "sobel") and len(user.study.boundaries.sites)
    traced = user.study.vessels
    user.window.scan.modalities["angiography"].click()
    user.rest()
    assert user.scene.panes == ("mip", "tree") and user.study.vessels is traced


def test_a_turntable_and_a_mesh_are_written(user, ball, tmp_path):
    user.open(ball[0])

    def small(dialog):
        for box in dialog.findChildren(QSpinBox):
            box.setValue(96 if box in dialog.pixels else 5)
        dialog.accept()

    user.choose("turntable", small, name_file(tmp_path / "turn.gif"))
    user.rest()
    frames = iio.imread(tmp_path / "turn.gif")
    assert frames.shape[:3] == (5, 96, 96) and not np.array_equal(frames[0], frames[2])

    user.choose("mesh", name_file(tmp_path / "ball.stl"))
    user.rest()
    triangle = np.dtype([("vectors", "<f4", (4, 3)), ("spare", "u2")])
    corners = np.fromfile(tmp_path / "ball.stl", triangle, offset=84)["vectors"][:, 1:]
    assert np.median(np.linalg.norm(corners - ball[1], axis=-1)) == pytest.approx(ball[2], abs=0.7)


def test_a_scene_never_keeps_an_export_pane_that_is_gone(user, ball):
    user.open(ball[0])
    user.choose("four")
    user.workspace.set("export.pane", 3)
    user.choose("trace")
    assert user.scene.exported().panes == ("mip", "tree")


def test_a_mesh_is_of_the_mean_even_while_samples_play(user, ball, tmp_path, monkeypatch):
    user.open(ball[0])
    draws = []

    def save(study, scene, path, **options):
        draws.append(scene.draw)

    monkeypatch.setattr(render, "save_boundary_mesh", save, raising=False)
    user.choose("play_draws")
    user.choose("mesh", name_file(tmp_path / "surface.vtp"))
    user.until(lambda: draws)
    assert draws == [None]


def test_a_new_spacing_keeps_the_scene_file_and_the_kind_of_scan(user, ball, tmp_path):
    user.open(ball[0])
    user.window.scan.modalities["angiography"].click()
    user.window.look.presets.textActivated.emit("Print")
    assert user.scene.look.bright_only
    user.choose("save", name_file(tmp_path / "work"))
    user.rest()
    user.choose("spacing", press("Apply"))
    user.rest()
    assert user.window.scan.modalities["angiography"].isChecked()
    assert "work.voxscene" in user.window.windowTitle()
