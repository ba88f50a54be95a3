"""Starting and ending the process that shows the window."""

import gc
import os
import sys
from typing import Any

from qtpy import QT5
from qtpy.QtCore import QCoreApplication, Qt, QtMsgType, qInstallMessageHandler
from qtpy.QtWidgets import QApplication

from voxbayes.errors import VoxbayesError
from voxbayes.io import SeveralSeriesError
from voxbayes_app.gui.document import Request
from voxbayes_app.gui.theme import apply_theme
from voxbayes_app.gui.window import Window
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.render.opengl import opengl_driver

QUIT_PATIENCE_S = 1.5
SWITCH_INTERVAL_S = 0.001  # each of the GUI thread's Qt calls may have to wait this long
RARELY = 10_000


def run(source: str | None, options: dict[str, Any]) -> int:
    app = QApplication.instance() or create_application()
    workspace = Workspace()
    # The probe is a process of its own, so it has a core to itself while the window is built.
    workspace.preparing.start("Looking for OpenGL", lambda job: opengl_driver(), lambda _: None)
    if source is not None:
        workspace.open(Request(str(source), options))  # reads while the window is being built
    window = Window(workspace)
    refusals: list[Exception] = []

    def refuse(_title: str, error: Exception) -> None:
        """An input named on the command line is refused there."""
        first = workspace.document is None and workspace.asked_for.path == str(source)
        if first and isinstance(error, VoxbayesError) and not isinstance(error, SeveralSeriesError):
            refusals.append(error)
            app.exit(1)

    workspace.failed.connect(refuse)
    sys.excepthook = lambda _kind, error, _trace: window.report("voxbayes", error)
    window.show()
    status = app.exec()
    sys.excepthook = sys.__excepthook__
    if not window.release(QUIT_PATIENCE_S):
        os._exit(status)  # a thread that is compiling or reading cannot be interrupted
    if refusals:
        raise refusals[0]
    return status


def create_application() -> QApplication:
    if sys.platform == "linux" and "DISPLAY" in os.environ:
        os.environ.setdefault("QT_QPA_PLATFORM", "xcb")
    if QT5:
        QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_EnableHighDpiScaling)
        QCoreApplication.setAttribute(Qt.ApplicationAttribute.AA_UseHighDpiPixmaps)
    policy = Qt.HighDpiScaleFactorRoundingPolicy  # an X server's 100 dpi must not blur every line
    QApplication.setHighDpiScaleFactorRoundingPolicy(
        policy.Round if sys.platform == "linux" else policy.PassThrough
    )
    sys.setswitchinterval(SWITCH_INTERVAL_S)
    # A full collection walks all of Numba's and VTK's objects, with every thread held up.
    gc.set_threshold(*gc.get_threshold()[:2], RARELY)
    usual = qInstallMessageHandler(_explain_fatal)
    app = QApplication(["voxbayes"])
    qInstallMessageHandler(usual)
    app.setApplicationName("voxbayes")
    app.setDesktopFileName("voxbayes")
    apply_theme(app)
    return app


def _explain_fatal(kind: QtMsgType, _context: object, _text: str) -> None:
    """Qt would abort, since it has no way to report that it found no screen."""
    if kind == QtMsgType.QtFatalMsg:
        print(
            "The window cannot be opened: the display does not answer, or a library that Qt needs "
            "is missing. Run `voxbayes doctor`; `voxbayes render` needs no display.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)
