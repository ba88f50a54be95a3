"""Whatever the user does in the middle of a run, only the newest request is shown."""

import gc
import os
import subprocess
import sys
import threading
import weakref
from concurrent.futures import Future
from pathlib import Path

import numpy as np
import psutil
import pytest
from qtpy.QtWidgets import QMessageBox

import voxbayes
from gui.user import name_file, press
from voxbayes_app.gui.lanes import Lane


@pytest.fixture
def held(monkeypatch):
    """The next estimate shows a preview, waits for `go`, then returns in spite of any cancel."""
    estimate, go = voxbayes.estimate_boundaries, threading.Event()

    def stubborn(volume, *, preview, cancel, **options):
        monkeypatch.setattr(voxbayes, "estimate_boundaries", estimate)
        result = estimate(volume, **options)
        preview(result)
        go.wait(60)
        preview(result)
        return result

    monkeypatch.setattr(voxbayes, "estimate_boundaries", stubborn, raising=False)
    yield go
    go.set()


def start_run(user, path):
    user.drop(path)
    user.until(lambda: user.study and user.study.boundaries and user.window.viewport.image)
    assert user.workspace.computer.lane.busy


def test_a_lane_delivers_only_its_newest_job(qtbot):
    lane, go, delivered = Lane(), threading.Event(), []

    def slow(job):
        go.wait(60)
        job.post(delivered.append, "old preview")
        return "old"

    lane.start("", slow, delivered.append)
    lane.start("", lambda job: "skipped", delivered.append)
    lane.start("", lambda job: "new", delivered.append)
    go.set()
    qtbot.waitUntil(lambda: not lane.busy)
    assert lane.close() and delivered == ["new"]


def test_cancel_drops_the_preview_and_compute_starts_again(user, ball, held):
    start_run(user, ball[0])
    user.window.status.cancel.click()
    held.set()
    user.rest()
    user.qtbot.wait(100)
    assert user.study.boundaries is None
    assert "Probability" not in user.window.slices.readings
    user.choose("compute")
    user.rest()
    assert user.study.boundaries is not None and user.colour_at(ball[1]).max() > 100


def test_a_result_never_lands_on_the_next_file(user, ball, held, tmp_path):
    start_run(user, ball[0])
    voxbayes.save(voxbayes.load(ball[0]).cropped(np.s_[4:, 2:, 6:]), tmp_path / "part.nrrd")
    pairs = []
    user.workspace.watch(
        lambda: user.study,
        lambda s: s.boundaries and pairs.append((s.grid.shape, s.boundaries.grid.shape)),
    )
    user.drop(tmp_path / "part.nrrd")
    user.until(lambda: "part" in user.window.windowTitle())
    assert user.study.boundaries is None
    held.set()
    user.rest()
    assert pairs[-1][0] == (32, 42, 46) and all(scan == result for scan, result in pairs)


def test_new_settings_drop_the_old_result_at_once(user, ball, held):
    start_run(user, ball[0])
    user.control("estimation.sensitivity").setValue(20)
    assert user.study.boundaries is None
    held.set()
    user.rest()
    wanted = voxbayes.estimate_boundaries(voxbayes.load(ball[0]), sensitivity=0.2)
    assert np.array_equal(user.study.boundaries.site_mean, wanted.site_mean)


def test_quitting_does_not_wait_for_a_stuck_run(user, ball, held):
    start_run(user, ball[0])
    user.choose("quit")
    assert user.window.isHidden()
    assert not user.window.release(patience_s=0.01)
    held.set()


def test_a_bad_file_gets_a_dialog_and_loses_nothing(user, ball):
    user.open(ball[0])
    seen, messages = user.sees(), []
    Path("cut.nrrd").write_bytes(ball[0].read_bytes()[:2000])

    def read(dialog):
        messages.append(dialog.text() + dialog.detailedText())
        dialog.button(QMessageBox.StandardButton.Ok).click()

    user.open(Path("cut.nrrd").absolute(), read)
    assert "cut.nrrd" in messages[0] and "Traceback" not in messages[0]
    assert np.array_equal(user.sees(), seen)


def test_changes_are_not_lost_without_a_yes(user, ball, tmp_path):
    user.open(ball[0])
    user.drag(user.window.viewport, (100, 150), (150, 170))
    assert not user.window.isWindowModified()
    user.control("look.opacity").setValue(40)
    assert user.window.isWindowModified()
    user.choose("quit", press("Cancel"))
    user.choose("organ", press("Save"), press("Cancel"))
    assert user.window.isVisible() and user.scene.look.opacity == 0.4

    (tmp_path / "old.png").write_text("precious")
    user.choose("screenshot", name_file(tmp_path / "old"), press("Cancel"))
    user.rest()
    assert (tmp_path / "old.png").read_text() == "precious"

    user.choose("quit", press("Don't Save"))
    assert user.window.isHidden()


def test_fifty_loads_leak_nothing(user, ball):
    user.window.resize(700, 480)
    user.open(ball[0])
    scans, sizes = [], []
    gc.collect()
    gc.disable()  # the application collects rarely, so counting references must be enough
    try:
        for number in range(50):
            before = user.workspace.document
            user.drop(ball[0])
            user.until(lambda before=before: user.workspace.document is not before)
            if number % 5 == 4:  # the others are cut short at whatever they have reached
                user.rest()
                sizes.append(psutil.Process().memory_info().rss)
            else:
                user.until(lambda: user.workspace.picture and not user.window.viewport.behind)
            scans.append(weakref.ref(user.study.volume))
        assert [scan() is not None for scan in scans] == [False] * 49 + [True]
    finally:
        gc.enable()
    assert min(sizes[-3:]) - max(sizes[:3]) < 8 * 2**20


def start_program(*arguments, **environment):
    command = [sys.executable, "-c", "from voxbayes_app.cli import main; main()", *arguments]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


def test_the_command_refuses_a_missing_file_in_one_line(display):
    ended = start_program("no such scan.nii")
    assert ended.returncode and len(ended.stderr.splitlines()) == 1
    assert "no such scan.nii" in ended.stderr


def test_the_command_explains_a_window_that_qt_cannot_open(display):
    ended = start_program(QT_QPA_PLATFORM="absent")
    assert ended.returncode == 1 and len(ended.stderr.splitlines()) == 1
    assert "voxbayes doctor" in ended.stderr


def test_without_opengl_the_slices_still_work(user, ball, monkeypatch):
    monkeypatch.setattr("voxbayes_app.render.opengl.opengl_driver", lambda: None)

    def read(dialog):
        assert "OpenGL" in dialog.text()
        dialog.accept()

    user.open(ball[0], read)
    assert user.sees(user.window.slices.views[0]).max() > 150
    assert not user.window.menus.actions["picture"].isEnabled()


def test_no_dialog_asks_about_a_scan_that_is_being_replaced(user, ball):
    user.open(ball[0])
    actions = [user.window.menus.actions[name] for name in ("picture", "spacing", "save")]
    user.window.files.open(str(ball[0]))
    assert not any(action.isEnabled() for action in actions)
    user.rest()
    assert all(action.isEnabled() for action in actions)


def test_a_job_cancelled_in_a_side_thread_frees_its_scan(qtbot):
    lane, scans = Lane(), []

    def work(job):
        scan, side = np.zeros(9), Future()
        scans.append(weakref.ref(scan))
        side.set_exception(voxbayes.CancelledError())
        return side.result()

    gc.disable()
    try:
        lane.start("", work, print)
        qtbot.waitUntil(lambda: not lane.busy)
        assert lane.close() and scans[0]() is None
    finally:
        gc.enable()


def test_the_plot_library_loads_no_part_of_qt_that_the_window_has_not():
    """It is imported in a side thread, where loading one crashes the GUI thread at random."""
    script = """
import sys
import voxbayes_app.gui.application
before = set(sys.modules)
import pyqtgraph
print("pyqtgraph" in before, [n for n in set(sys.modules) - before if n.startswith("PyQt5.Qt")])
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert ended.stdout.strip() == "False []"
