"""A real window, a user to work it, and small scans whose shape is known."""

import threading

import numpy as np
import pytest
from qtpy.QtCore import QEvent, QSettings, QTimer
from scipy.spatial.transform import Rotation

import voxbayes
from gui.user import User
from voxbayes.samples.angiogram import angiogram as simulated_angiogram
from voxbayes_app.gui.theme import apply_theme
from voxbayes_app.gui.window import Window
from voxbayes_app.gui.workspace import Workspace

OBLIQUE = Rotation.from_euler("zyx", [12, -9, 7], degrees=True).as_matrix()[:, ::-1]


@pytest.fixture(scope="session")
def themed(qapp):
    apply_theme(qapp)


@pytest.fixture
def new_user(qtbot, qapp, themed, tmp_path, monkeypatch):
    """Starts windows, and fails the test if a thread, a timer or a dialog is left over."""
    monkeypatch.chdir(tmp_path)
    QSettings.setPath(QSettings.Format.IniFormat, QSettings.Scope.UserScope, str(tmp_path))
    users = []

    def start():
        window = Window(Workspace())
        window.resize(900, 620)
        window.show()
        qtbot.waitExposed(window)
        users.append(User(window, qtbot))
        return users[-1]

    yield start
    for user in users:
        user.leave()
        assert user.window.release()
    qapp.processEvents()
    timers = [t for u in users for t in u.window.findChildren(QTimer) if t.isActive()]
    threads = [thread for thread in threading.enumerate() if thread.name.startswith("lane")]
    for user in users:
        user.window.deleteLater()
    qapp.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert not timers and not threads
    assert not [problem for user in users for problem in user.problems]


@pytest.fixture
def user(new_user):
    return new_user()


def speckled_ball(centre, radius_mm=10.5, seed=0):
    """A bright ball in darker speckle, on an anisotropic, oblique grid; `centre` is an index."""
    shape, spacing = (36, 44, 52), np.array([0.9, 0.8, 0.7])
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - centre) * spacing
    inside = np.linalg.norm(offsets, axis=-1) < radius_mm
    noise = np.random.default_rng(seed).normal(0, 14, shape)
    voxels = (np.where(inside, 170, 70) + noise).clip(1, 255).astype(np.uint8)
    return voxbayes.Volume(voxels, spacing=spacing, origin=(5, -20, 11), direction=OBLIQUE)


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    return tmp_path_factory.mktemp("scans")


@pytest.fixture(scope="session")
def ball(scans):
    """The file, the ball's centre in the world, and its radius."""
    volume = speckled_ball((17, 20, 28))
    voxbayes.save(volume, scans / "ball.nrrd")
    return scans / "ball.nrrd", volume.grid.to_world((17, 20, 28)), 10.5


@pytest.fixture(scope="session")
def moving_ball(scans):
    """Four frames; in frame n the ball's centre is at index (17, 20, 16 + 6 n)."""
    import nibabel

    frames = [speckled_ball((17, 20, 16 + 6 * n), seed=n).voxels for n in range(4)]
    image = nibabel.Nifti1Image(np.stack(frames).T, np.diag([0.7, 0.8, 0.9, 1]))
    image.header.set_xyzt_units("mm", "sec")
    nibabel.save(image, scans / "moving.nii")
    return scans / "moving.nii"


@pytest.fixture(scope="session")
def angiogram(scans):
    sample = simulated_angiogram(size=64)
    voxbayes.save(sample.volume, scans / "angiogram.nrrd")
    return scans / "angiogram.nrrd", sample
