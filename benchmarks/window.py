"""Time the real window, from the start of its process, and print the figures as JSON.

    python benchmarks/window.py INPUT [--no-features] [--size 1366x768]

It needs a display; `xvfb-run -s "-screen 0 1920x1200x24"` gives one. Times are wall seconds.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

DRAG_SECONDS = 3.0
HEARTBEAT_MS = 5
PATIENCE_S = 600
Steps = Iterator[Callable[[], object]]
"""A script for the window. It yields a condition, and goes on once that holds."""


class Tour:
    """Runs from a quick timer on the GUI thread, so a late tick is a stall."""

    def __init__(self, window: Any, started: float, folder: Path, features: bool) -> None:
        from qtpy.QtCore import Qt, QTimer

        self.window, self.workspace, self.viewport = window, window.workspace, window.viewport
        self.started, self.folder = started, folder
        self.figures: dict[str, Any] = {"longest_stall_s": 0.0, "features_s": {}}
        self.frames: list[bool] = []
        self.doing = "starting"
        self._drawing = 0.0
        self._beat = self._since = time.perf_counter()
        self._steps = self._script(features)
        self._until: Callable[[], object] = lambda: True
        self.viewport.drawn.connect(self._drawn)
        self.workspace.failed.connect(lambda title, error: self._fail(f"{title}: {error}"))
        self._timer = QTimer(window, interval=HEARTBEAT_MS, timeout=self._tick)
        self._timer.setTimerType(Qt.TimerType.PreciseTimer)
        self._timer.start()

    def _drawn(self, draft: bool, seconds: float) -> None:
        self.frames.append(draft)
        self._drawing += seconds
        self._mark("first_3d_picture_s")
        if self.workspace.picture.panes[0].title.startswith("Bayesian"):
            self._mark("first_posterior_s")

    def _mark(self, name: str) -> None:
        self.figures.setdefault(name, round(time.time() - self.started, 3))

    def _fail(self, message: str) -> None:
        print(message, file=sys.stderr, flush=True)
        os._exit(1)

    def _tick(self) -> None:
        now = time.perf_counter()
        stall = now - self._beat - self._drawing
        if stall > self.figures["longest_stall_s"]:
            self.figures.update(longest_stall_s=round(stall, 3), longest_stall_during=self.doing)
        self._beat, self._drawing = now, 0.0
        if now - self._since > PATIENCE_S:
            self._fail(f"The window did not finish {self.doing}.")
        if self._until():
            self._since = now
            self._until = next(self._steps, lambda: False)

    def _at_rest(self) -> bool:
        return self.viewport.sharp and not any(lane.busy for lane in self.workspace.lanes)

    def _script(self, features: bool) -> Steps:
        from qtpy.QtWidgets import QApplication

        yield lambda: self.workspace.study is not None and self.window.slices.views[0].painted
        self._mark("scan_shown_s")
        self.doing = "computing"
        yield partial(self.workspace.computer.ready, self.workspace.scene.source.frame)
        self._mark("result_s")
        yield self._at_rest
        yield from self._drag()
        if features:
            for name, begin in self._features().items():
                yield from self._time(name, begin)
        print(json.dumps(self.figures, indent=2), flush=True)
        QApplication.exit(0)

    def _mouse(self, kind: str, x: float, y: float) -> None:
        from qtpy.QtCore import QEvent, QPointF, Qt
        from qtpy.QtGui import QMouseEvent
        from qtpy.QtWidgets import QApplication

        left, plain = Qt.MouseButton.LeftButton, Qt.KeyboardModifier.NoModifier
        where = QPointF(x * self.viewport.width(), y * self.viewport.height())
        event = QMouseEvent(getattr(QEvent.Type, kind), where, left, left, plain)
        QApplication.sendEvent(self.viewport, event)

    def _trace(self, *points: tuple[float, float]) -> None:
        self._mouse("MouseButtonPress", *points[0])
        for point in points[1:]:
            self._mouse("MouseMove", *point)
        self._mouse("MouseButtonRelease", *points[-1])

    def _drag(self) -> Steps:
        self.doing, self.frames, x = "dragging", [], 0.1
        began = time.perf_counter()
        self._mouse("MouseButtonPress", x, 0.5)
        while (seconds := time.perf_counter() - began) < DRAG_SECONDS:
            x = 0.11 + 0.3 * seconds / DRAG_SECONDS
            self._mouse("MouseMove", x, 0.5)
            yield lambda: not self.viewport.behind
        self.figures["drag_fps"] = round(len(self.frames) / seconds, 1)
        self._mouse("MouseButtonRelease", x, 0.5)
        yield lambda: not self.frames[-1]
        self.figures["sharpen_s"] = round(time.perf_counter() - began - seconds, 3)

    def _time(self, name: str, begin: Callable[[], object]) -> Steps:
        """To the first sight of the outcome; the sharp picture takes `sharpen_s` longer."""
        self.doing, began = name, time.perf_counter()
        begin()
        lanes = self.workspace.lanes
        yield lambda: not (self.viewport.behind or any(lane.busy for lane in lanes))
        self.figures["features_s"][name] = round(time.perf_counter() - began, 3)
        yield self._at_rest

    def _features(self) -> dict[str, Callable[[], object]]:
        from voxbayes_app.gui import dialogs
        from voxbayes_app.gui.document import Request

        window, space, scene = self.window, self.workspace, self.workspace.scene
        command = {name: action.trigger for name, action in window.menus.actions.items()}
        box = tuple((size // 8, size) for size in space.study.grid.shape)

        def named(name: str, begin: Callable[[], object]) -> Callable[[], None]:
            def answered() -> None:
                dialogs.ask_save_path = dialogs.ask_result_folder = lambda *_: self.folder / name
                begin()

            return answered

        def lasso() -> None:
            window.use("erase")
            self._trace((0.2, 0.3), (0.3, 0.3), (0.3, 0.5), (0.2, 0.5))
            window.use("turn")

        curve = ((0.0, 0.0), (0.4, 0.0), (1.0, 1.0))
        features = {
            "click a surface": lambda: self._trace((0.25, 0.5)) or window.slices.repaint(),
            "standard view": command["front"],
            "open the Look tab": lambda: window.tabs.setCurrentWidget(window.look),
            "transfer function": lambda: space.set("look.probability", curve),
            "colour source": lambda: space.set("look.colour_by", "normal_deviation"),
            "move the light": lambda: space.set("look.light.azimuth", 40.0),
            "crop box": lambda: space.cut(replace(space.scene.cuts, box=box)),
            "clip plane": window.cut.clip.click,
            "lasso": lasso,
            "undo": command["undo"],
            "four panes": command["four"],
            "two panes": command["two"],
            "screenshot": named("figure.png", command["screenshot"]),
            "copy": command["copy"],
        }
        if "boundaries" in scene.jobs:
            features |= {
                "Sobel normals": command["normals"],
                "one posterior draw": lambda: space.set("draw", 1),
                "export the maps": named("maps", command["export_maps"]),
                "export the mesh": named("surface.vtp", command["mesh"]),
            }
        if "vessels" in scene.jobs:
            features |= {
                "open the branch table": lambda: window.tabs.setCurrentWidget(window.branches),
                "sort the branches": lambda: window.branches.model.sort(2),
                "choose a branch": lambda: window.branches.table.selectRow(0),
                "export the vessel files": named("vessels", command["export_vessels"]),
            }
        if space.document.frames > 1:
            features["next frame"] = command["next"]
        return features | {
            "save the scene": named("a.voxscene", command["save"]),
            "reopen the scene": lambda: space.open(Request(str(self.folder / "a.voxscene"), {})),
        }


def measure(arguments: argparse.Namespace) -> None:
    """Go through the `voxbayes` command, so that its imports count."""
    from voxbayes_app import cli
    from voxbayes_app.gui.window import Window

    show, tours = Window.show, []

    def show_and_tour(window: Window) -> None:
        window.showNormal()
        window.resize(*map(int, arguments.size.split("x")))
        show(window)
        folder = Path(os.environ["XDG_CONFIG_HOME"])
        tours.append(Tour(window, arguments.started, folder, not arguments.no_features))

    Window.show = show_and_tour
    sys.argv = ["voxbayes", arguments.input]
    cli.main()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("input", help="a scan, or sample:NAME")
    parser.add_argument("--no-features", action="store_true", help="time only start and dragging")
    parser.add_argument("--size", default="1366x768", help="of the window")
    parser.add_argument("--started", type=float, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.started is not None:
        measure(arguments)
        return 0
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-P", __file__, *sys.argv[1:], f"--started={time.time()}"]
        return subprocess.run(command, env=os.environ | {"XDG_CONFIG_HOME": folder}).returncode


if __name__ == "__main__":
    sys.exit(main())
