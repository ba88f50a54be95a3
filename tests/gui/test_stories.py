"""The two jobs that the window exists for, from the file dialog to what is written."""

import csv

import imageio.v3 as iio
import numpy as np
import pytest
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication

import voxbayes
from gui.user import as_array, name_file, press
from voxbayes_app import cli, render


def lit(pixels):
    return pixels[..., :3].max(axis=-1) > 60


def test_ultrasound_to_exported_figure(user, ball, tmp_path):
    path, centre, radius = ball
    window, viewport = user.window, user.window.viewport
    user.open(path)
    assert user.scene.panes == ("posterior", "sobel")
    assert "ball.nrrd" in window.windowTitle()

    # The posterior is the ball, and nothing else.
    right = np.cross(viewport.stage.camera.forward, viewport.stage.camera.up)
    assert user.colour_at(centre).max() > 100
    assert user.colour_at(centre + 1.4 * radius * right).max() < 40

    # Dragging one pane turns both, coarsely at first.
    before = [user.sees_pane(pane) for pane in (0, 1)]
    drafts = []
    viewport.drawn.connect(lambda draft, _: drafts.append(draft))
    user.drag(viewport, (100, 150), (130, 160), (170, 175), release=False)
    user.until(lambda: drafts)
    user.drag(viewport, (170, 175))
    user.rest()
    assert drafts[0] and not drafts[-1]
    assert all((user.sees_pane(pane) != before[pane]).mean() > 0.02 for pane in (0, 1))

    # A click sends the slices to the near side of the ball, where the probe finds a surface.
    user.drag(viewport, user.on_screen(centre))
    near = centre - radius * np.array(viewport.stage.camera.forward)
    assert np.linalg.norm(user.scene.slices.cursor - near) < 2
    voxel = np.rint(user.study.grid.to_index(user.scene.slices.cursor)).astype(int)
    assert sorted(view.number for view in window.slices.views) == sorted(voxel)
    assert float(window.slices.readings["Value"]) == user.study.volume.voxels[tuple(voxel)]
    right_now = np.cross(viewport.stage.camera.forward, viewport.stage.camera.up)
    for share in np.linspace(-0.8, 0.8, 9):
        user.drag(viewport, user.on_screen(centre + share * radius * right_now))
        assert float(window.slices.readings["Probability"]) > 0.5

    # Sobel's normals change the shading, but not the outline.
    user.choose("unmark")
    user.rest()
    own = user.sees_pane(0)[40:-60]
    user.choose("normals")
    user.rest()
    swapped = user.sees_pane(0)[40:-60]
    assert np.abs(swapped - own)[lit(own)].mean() > 2
    assert (lit(swapped) != lit(own)).mean() < 0.02
    user.choose("normals")

    # The lasso erases from both panes, and undo brings it back.
    user.rest()
    whole = user.sees()
    x, y = user.on_screen(centre)
    user.choose("erase")
    user.drag(viewport, (x - 25, y - 25), (x + 25, y - 25), (x + 25, y + 25), (x - 25, y + 25))
    user.rest()
    assert max(user.colour_at(centre, pane).max() for pane in (0, 1)) < 40
    user.choose("undo")
    user.rest()
    assert np.array_equal(user.sees(), whole)
    user.choose("redo")

    def options(dialog):
        dialog.pane.setCurrentIndex(1)
        dialog.pixels[0].setValue(400)
        dialog.pixels[1].setValue(300)
        dialog.transparent.setChecked(True)
        dialog.accept()

    user.choose("picture", options, name_file(tmp_path / "figure"))
    user.rest()
    figure = iio.imread(tmp_path / "figure.png")
    assert figure.shape == (300, 400, 4)
    x, y = render.camera.project(user.scene.camera, (400, 300), centre).round().astype(int)
    solid = figure[..., 3] > 200
    assert figure[y, x, 3] == 0 and figure[150, 2, 3] == 0  # the hole, and the background
    assert solid[y, :x].any() and solid[y, x:].any()

    user.choose("export_maps", name_file(tmp_path / "maps"))
    user.rest()
    written = voxbayes.load(tmp_path / "maps" / "boundary_mean.nrrd")
    surface = written.grid.to_world(np.argwhere(written.voxels > 0.5))
    assert np.median(np.linalg.norm(surface - centre, axis=1)) == pytest.approx(radius, abs=0.7)


def test_angiogram_to_branch_table(user, angiogram, tmp_path):
    path, truth = angiogram
    window, panel = user.window, user.window.branches
    user.drop(path)
    user.rest()
    assert user.scene.panes == ("mip", "tree")
    assert window.scan.modalities["angiography"].isChecked()
    assert lit(user.sees_pane(0)).mean() > 0.01 and lit(user.sees_pane(1)).mean() > 0.01

    window.tabs.setCurrentWidget(panel)
    user.rest()
    table, rows = panel.table, panel.model

    def column(number):
        return [float(rows.index(row, number).data()) for row in range(rows.rowCount())]

    true_length = sum(branch.length for branch in truth.branches)
    assert sum(column(1)) == pytest.approx(true_length, rel=0.3)

    # Sorting is by number, not by text.
    table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    assert column(1) == sorted(column(1), reverse=True)

    # A row lights its vessel, and plots its radius.
    plain = user.sees_pane(1)
    user.qtbot.mouseClick(
        table.viewport(), Qt.MouseButton.LeftButton, pos=table.visualRect(rows.index(0, 1)).center()
    )
    user.rest()
    longest = user.study.vessels.branches[user.scene.branch]
    assert user.scene.branch + 1 == column(0)[0]
    assert (np.abs(user.sees_pane(1) - plain).max(axis=-1) > 30).sum() > 150
    along, radii = panel.curve.getData()
    assert along[-1] == pytest.approx(column(1)[0], abs=0.06)
    assert np.array_equal(radii, longest.radii)

    # A vessel chooses its row. The nearest point to the viewer cannot be hidden by another.
    forward = np.array(window.viewport.stage.camera.forward)
    inner = {
        number: branch.points[2:-2]
        for number, branch in enumerate(user.study.vessels.branches)
        if len(branch.points) > 6
    }
    number = min(inner, key=lambda n: (inner[n] @ forward).min())
    user.drag(window.viewport, (5, 200))
    assert not table.selectionModel().hasSelection()
    user.drag(window.viewport, user.on_screen(inner[number][(inner[number] @ forward).argmin()], 1))
    assert int(table.selectionModel().selectedRows()[0].data()) == number + 1

    user.choose("export_vessels", name_file(tmp_path / "tree"))
    user.rest()
    with (tmp_path / "tree" / "branches.csv").open(encoding="utf-8-sig") as file:
        lengths = [float(row["length_mm"]) for row in csv.DictReader(file)]
    assert sorted(lengths, reverse=True) == pytest.approx(column(1), abs=0.06)

    # The folder opens with no scan and no computing.
    user.choose("open_folder", name_file(tmp_path / "tree"))
    user.rest()
    assert user.study.volume is None and rows.rowCount() == len(lengths)
    assert lit(user.sees()).mean() > 0.01


def test_a_moved_scene_gives_the_same_picture_everywhere(new_user, ball, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    (tmp_path / "here" / "ball.nrrd").write_bytes(ball[0].read_bytes())
    user = new_user()
    user.open(tmp_path / "here" / "ball.nrrd")
    user.drag(user.window.viewport, (100, 150), (150, 170))
    user.control("look.colour_by").setCurrentText("Normal deviation")
    user.window.cut.clip.click()
    user.rest()
    seen = user.sees()
    user.choose("copy")
    user.choose("screenshot", name_file(tmp_path / "screen.png"))
    user.rest()
    copied = as_array(QApplication.clipboard().image())
    assert np.array_equal(iio.imread(tmp_path / "screen.png"), copied)
    assert np.array_equal(copied[40:], seen[40:])  # below the panes' buttons
    height, width = copied.shape[:2]

    def same_size(dialog):
        dialog.pixels[0].setValue(width)
        dialog.pixels[1].setValue(height)
        dialog.accept()

    user.choose("picture", same_size, name_file(tmp_path / "figure.png"))
    user.rest()

    user.choose("quit", press("Save"), name_file(tmp_path / "here" / "work"))
    user.until(user.window.isHidden)
    user.leave()
    scene_file = (tmp_path / "here").rename(tmp_path / "there") / "work.voxscene"

    monkeypatch.setattr(voxbayes, "estimate_boundaries", None, raising=False)
    again = new_user()
    again.open(scene_file)
    assert np.array_equal(again.sees(), seen)
    assert not again.window.isWindowModified()

    assert cli.run(["render", str(scene_file), "-o", "drawn.png"]) == 0
    drawn = iio.imread("drawn.png")
    assert np.array_equal(drawn, iio.imread("figure.png"))
    assert np.array_equal(drawn[70:-70], seen[70:-70])  # on screen, the labels have a least size
