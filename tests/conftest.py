"""What every test can count on: private settings, repeatable examples, and a screen if it asks."""

import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    max_examples=40,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow, HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def session_environment(request, tmp_path_factory):
    """Keep off the user's settings and screen.

    The virtual screen starts before the first test if any test needs it, since a process cannot
    change the way in which it reaches OpenGL.
    """
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        patch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))
        patch.setenv("XDG_RUNTIME_DIR", str(tmp_path_factory.mktemp("runtime")))
        for name in "DISPLAY", "WAYLAND_DISPLAY", "QT_QPA_PLATFORM", "QT_SCALE_FACTOR":
            patch.delenv(name, raising=False)
        wanted = any("display" in item.fixturenames for item in request.session.items)
        if wanted and shutil.which("Xvfb"):
            patch.setenv("DISPLAY", _start_xvfb())
            patch.setenv("QT_QPA_PLATFORM", "xcb")
        yield


@pytest.fixture(scope="session")
def display():
    """A 1920x1200 screen of the tests' own. `qapp` and `qtbot` ask for it by themselves."""
    if sys.platform == "linux" and "DISPLAY" not in os.environ:
        pytest.fail("This test needs Xvfb: sudo apt-get install xvfb", pytrace=False)


@pytest.fixture(scope="session")
def qapp_args(display):
    return ["voxbayes"]


def _start_xvfb():
    """The server must outlive Qt's connection, so it ends when this process closes its pipe."""
    command = "Xvfb -displayfd 1 -screen 0 1920x1200x24 -nolisten tcp -noreset"
    server = subprocess.Popen(
        ["sh", "-c", f"{command} & exec >&-; read -r _; kill $!"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    os.dup(server.stdin.fileno())  # never closed, unlike the Popen's own
    number = server.stdout.readline().strip().decode()
    assert number, "Xvfb did not start"
    return f":{number}"
