"""Opens an OpenGL window. Run as a program, it tries that and describes the driver.

VTK crashes where there is no OpenGL, so the first attempt is made in a process of its own.
"""

import json
import re

from vtkmodules.vtkCommonCore import vtkObject
from vtkmodules.vtkRenderingCore import vtkRenderWindow
from vtkmodules.vtkRenderingOpenGL2 import vtkOpenGLRenderWindow


def open_window() -> vtkOpenGLRenderWindow:
    """An off-screen window with its context, from the first back end that works."""
    warnings = vtkObject.GetGlobalWarningDisplay()
    vtkObject.GlobalWarningDisplayOff()  # VTK complains of each back end that it passes over
    try:
        window = vtkRenderWindow()
        window.OffScreenRenderingOn()
        window.SetMultiSamples(0)
        window.SetAlphaBitPlanes(1)
        window.SwapBuffersOff()
        window.SetSize(16, 16)
        window.Render()
    finally:
        vtkObject.SetGlobalWarningDisplay(warnings)
    return window  # type: ignore[return-value]


if __name__ == "__main__":
    opened = open_window()
    driver = dict(
        re.findall(r"OpenGL (renderer|version) string: *(.+)", opened.ReportCapabilities())
    )
    print(json.dumps({"window": opened.GetClassName(), **driver}))
