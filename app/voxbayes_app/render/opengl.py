"""Whether this machine can draw, asked without the risk of a crash."""

import json
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

from voxbayes.errors import VoxbayesError

LEAST_VERSION = (3, 2)
REMEDY = {
    "linux": "Install Mesa; on Debian or Ubuntu: sudo apt install libegl1 libegl-mesa0 "
    "libgl1-mesa-dri libosmesa6",
}.get(sys.platform, "Install or update the graphics driver.")


@cache
def opengl_driver() -> dict[str, str] | None:
    """The "renderer", "version" and VTK's "window" class, or None if nothing can draw."""
    command = [sys.executable, "-P", str(Path(__file__).with_name("probe.py"))]
    try:
        answer = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=120
        )
        driver = json.loads(answer.stdout.splitlines()[-1])
    except (subprocess.SubprocessError, IndexError, ValueError):
        return None
    version = tuple(map(int, re.findall(r"\d+", driver.get("version", ""))[:2]))
    return driver if version >= LEAST_VERSION else None


def require_opengl() -> None:
    """Raise, naming the remedy, unless pictures can be drawn."""
    if opengl_driver() is None:
        raise VoxbayesError(f"Drawing needs OpenGL 3.2 or later, and none was found. {REMEDY}")
