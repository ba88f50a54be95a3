"""What `voxbayes doctor` checks. Anything that could crash is tried in another process."""

import os
import re
import subprocess
import sys
from dataclasses import dataclass
from importlib import metadata
from threading import Event

from voxbayes.memory import GIB, available_bytes
from voxbayes.progress import Progress
from voxbayes.threads import thread_count
from voxbayes_app.child import apart
from voxbayes_app.render.opengl import REMEDY, opengl_driver

_REINSTALL = "Install voxbayes again in a fresh virtual environment: pip install ."
_WINDOW_PACKAGES = (
    "On Debian or Ubuntu: sudo apt install libgl1 libglib2.0-0 libfontconfig1 libdbus-1-3 "
    "libx11-xcb1 libxcursor1 libxkbcommon-x11-0 libxcb-{icccm4,image0,keysyms1,randr0,"
    "render-util0,shape0,xfixes0,xinerama0,xkb1}"
)
_SOFTWARE = re.compile("llvmpipe|softpipe|swrast|software|basic render", re.IGNORECASE)


@dataclass(frozen=True)
class Check:
    """`essential` is False where some of the program works without it."""

    name: str
    ok: bool
    detail: str
    remedy: str = ""
    essential: bool = True


def diagnose() -> list[Check]:
    """Check the libraries, OpenGL, the ray caster, the display and movie writing."""
    checks = [_libraries(), _opengl()]
    if checks[-1].ok:
        checks.append(_ray_caster())
    machine = f"{thread_count()} cores, {available_bytes() / GIB:.1f} GiB free"
    return [*checks, _window(), _movies(), Check("Machine", True, machine)]


def _failure(code: str) -> str | None:
    """Run Python code apart; the first or last line of what it complains of if it fails."""
    try:
        done = subprocess.run(
            [sys.executable, "-P", "-c", code],
            capture_output=True,
            text=True,
            errors="replace",
            timeout=120,
        )
    except subprocess.TimeoutExpired:
        return "it did not answer"
    lines = done.stderr.strip().splitlines() or [f"exit status {done.returncode}"]
    return None if done.returncode == 0 else lines[-1 if "Traceback" in done.stderr else 0]


def _libraries() -> Check:
    modules = (
        "numpy, scipy.ndimage, numba, vtkmodules.vtkRenderingOpenGL2, PIL.Image, pydantic, "
        "nibabel, nrrd, pydicom, tifffile, imagecodecs, isal, matplotlib, platformdirs, rich"
    )
    if failure := _failure(f"import {modules}"):
        return Check("Libraries", False, failure, _REINSTALL)
    versions = [f"{name} {metadata.version(name)}" for name in ("numpy", "scipy", "numba", "vtk")]
    return Check("Libraries", True, ", ".join([f"Python {sys.version.split()[0]}", *versions]))


def _opengl() -> Check:
    if (driver := opengl_driver()) is None:
        return Check("OpenGL", False, "version 3.2 or later was not found", REMEDY)
    kind = "in software" if _SOFTWARE.search(driver["renderer"]) else "on a graphics card"
    return Check("OpenGL", True, f"{driver['version']}, {driver['renderer']}, {kind}")


def _ray_caster() -> Check:
    try:
        drew = apart(_draws_a_ball)
    except Exception as error:
        return Check("Ray caster", False, str(error), REMEDY)
    return Check("Ray caster", drew, "drew a ball" if drew else "drew a blank picture", REMEDY)


def _draws_a_ball(progress: Progress, cancel: Event) -> bool:
    import numpy as np

    from voxbayes.volume import Volume
    from voxbayes_app.render import Study, draw_image
    from voxbayes_app.scene import Export, Scene

    ball = np.clip(11 - np.linalg.norm(np.indices((32, 32, 32)) - 15.5, axis=0), 0, 2)
    ball += np.linspace(0, 0.1, 32)  # on a blank ground it would pass for the scanned region
    scene = Scene(panes=("sobel",), export=Export((64, 64), transparent=True))
    alpha = draw_image(Study(volume=Volume(ball)), scene, progress=progress, cancel=cancel)[..., 3]
    return bool(alpha[32, 32] > 128 and alpha[32, 1] == 0)


def _window() -> Check:
    if sys.platform == "linux" and not {"DISPLAY", "WAYLAND_DISPLAY"} & {
        k for k, v in os.environ.items() if v
    }:
        remedy = "Use a desktop or `ssh -X` for the window. Every other command works without one."
        return Check("Window", False, "there is no display", remedy, essential=False)
    if failure := _failure("from qtpy.QtWidgets import QApplication; QApplication([])"):
        remedy = f"Check that the display is running. {_WINDOW_PACKAGES}"
        return Check(
            "Window", False, failure, remedy if sys.platform == "linux" else _REINSTALL, False
        )
    return Check("Window", True, "Qt can open the display", essential=False)


def _movies() -> Check:
    if failure := _failure("import imageio_ffmpeg; imageio_ffmpeg.get_ffmpeg_version()"):
        return Check(
            "Movies", False, failure, "Install FFmpeg, or: pip install imageio-ffmpeg", False
        )
    return Check("Movies", True, "FFmpeg runs", essential=False)
