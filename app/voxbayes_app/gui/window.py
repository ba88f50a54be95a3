"""The main window: puts the parts together, and remembers how the user left them."""

from dataclasses import replace
from typing import Any

from qtpy.QtCore import QByteArray, QSettings, Qt, QTimer
from qtpy.QtWidgets import QMainWindow, QSplitter, QTabWidget, QVBoxLayout, QWidget

from voxbayes.io import SeveralSeriesError
from voxbayes.volume import Modality
from voxbayes_app import render
from voxbayes_app.gui import dialogs
from voxbayes_app.gui.branches import BranchPanel
from voxbayes_app.gui.cut_panel import CutPanel
from voxbayes_app.gui.exports import Exports
from voxbayes_app.gui.files import Files
from voxbayes_app.gui.look_panel import LookPanel
from voxbayes_app.gui.menus import Menus
from voxbayes_app.gui.playback import Player, Timeline
from voxbayes_app.gui.scan_panel import ScanPanel
from voxbayes_app.gui.status import StatusBar
from voxbayes_app.gui.strip import SlicesStrip
from voxbayes_app.gui.viewport import Tool, Viewport
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.scene import View, layout

FIRST_SIZE = (1500, 950)
SIDEBAR_WIDTH = 304
STRIP_HEIGHT = 190
TOOL_HINTS: dict[Tool, str] = {
    "turn": "Drag to turn, Shift-drag to move, scroll to zoom. Click a surface to inspect it.",
    "ruler": "Drag across a slice, or click two points on a surface. Del clears the ruler.",
    "erase": "Draw around what you want to erase.",
    "keep": "Draw around what you want to keep.",
    "light": "Drag to move the light.",
}
_SPARE_VIEWS: dict[Modality, tuple[View, ...]] = {
    "ultrasound": ("posterior", "sobel", "smooth_sobel", "intensity", "mip"),
    "angiography": ("mip", "tree", "reconstruction", "posterior", "features"),
}


class Window(QMainWindow):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(acceptDrops=True)
        self.workspace = workspace
        scope = QSettings.Format.IniFormat, QSettings.Scope.UserScope
        self.settings = QSettings(*scope, "voxbayes", "window", self)
        budget = workspace.computer.frames.budget
        workspace.computer.frames.budget = int(self.settings.value("frame_budget", budget))
        self._leaving = False
        self._checking = workspace.new_lane()

        self.status = StatusBar(workspace)
        self.files = Files(self, workspace, self.settings, self.status.tell)
        self.viewport = Viewport(workspace)
        self.exports = Exports(self.viewport, self.settings, self.status.tell)
        self.player = Player(workspace, self.viewport)
        self.slices = SlicesStrip(workspace)
        self.tabs = QTabWidget(documentMode=True)
        self.menus = Menus(self)
        actions = self.menus.actions
        self.timeline = Timeline(workspace, self.player, actions["play_frames"])
        self.scan, self.look = ScanPanel(workspace, actions), LookPanel(workspace)
        self.cut, self.branches = CutPanel(workspace, actions), BranchPanel(workspace, actions)

        self._lay_out()
        self._restore()
        self.use("turn")
        workspace.failed.connect(self.report)
        workspace.opened.connect(self._greet)
        workspace.watch(lambda: workspace.scene.branch, self._reveal_branch)
        workspace.watch(self._title, self.setWindowTitle)
        workspace.watch(lambda: workspace.unsaved, self.setWindowModified)

    def _lay_out(self) -> None:
        pages = {"Scan": self.scan, "Look": self.look, "Cut": self.cut, "Vessels": self.branches}
        for title, page in pages.items():
            self.tabs.addTab(page, title)
        self.tabs.tabBar().setExpanding(True)
        self.tabs.tabBar().setDrawBase(False)
        self.tabs.setMinimumWidth(SIDEBAR_WIDTH)
        self.tabs.currentChanged.connect(
            lambda _: self.viewport.show_guides(self.tabs.currentWidget() is self.cut)
        )
        stage = QWidget()
        column = QVBoxLayout(stage)
        column.setContentsMargins(0, 0, 0, 0)
        column.setSpacing(0)
        column.addWidget(self.viewport, 1)
        column.addWidget(self.timeline)
        self.rows = QSplitter(Qt.Orientation.Vertical, childrenCollapsible=False)
        self.columns = QSplitter(Qt.Orientation.Horizontal, childrenCollapsible=False)
        for splitter, parts, grows in (
            (self.rows, (stage, self.slices), (3, 1)),
            (self.columns, (self.tabs, self.rows), (0, 1)),
        ):
            for place, part in enumerate(parts):
                splitter.addWidget(part)
                splitter.setStretchFactor(place, grows[place])
        self.setCentralWidget(self.columns)
        self.setStatusBar(self.status)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)

    def _title(self) -> str:
        document = self.workspace.document
        return f"{document.name}[*] – voxbayes" if document else "voxbayes[*]"

    def _greet(self) -> None:
        self.use("turn")
        self.status.tell("")
        if (
            self.tabs.currentWidget() is self.branches
            and "vessels" not in self.workspace.scene.jobs
        ):
            self.tabs.setCurrentWidget(self.scan)

    def _reveal_branch(self, branch: int | None) -> None:
        if branch is not None:
            self.list_branches()

    # Commands

    def list_branches(self) -> None:
        self.tabs.setCurrentWidget(self.branches)

    def report(self, title: str, error: BaseException) -> None:
        if isinstance(error, SeveralSeriesError):
            QTimer.singleShot(0, lambda: self.files.ask_series(error))
        else:
            dialogs.show_error(self, title, error)

    def use(self, tool: Tool) -> None:
        self.menus.actions[tool].setChecked(True)
        self.viewport.use(tool)
        self.status.hint.setText(TOOL_HINTS[tool])
        for view in self.slices.views:
            view.measuring = tool == "ruler"

    def escape(self) -> None:
        if self.viewport.tool != "turn":
            self.use("turn")
        else:
            self.status.cancel_job()

    def split(self, count: int) -> None:
        """Keep the panes that fit, and fill new ones with views that are not on show."""
        study, scene, document = self.workspace.study, self.workspace.scene, self.workspace.document
        assert study is not None and document is not None
        spare = _SPARE_VIEWS[document.modality]
        kept = scene.panes
        if count == 1:  # the result, not what it was being compared with
            kept = tuple(view for view in kept if replace(scene, panes=(view,)).jobs) or kept
        new = [view for view in spare if view not in kept and study.can_show(view)]
        self.workspace.set("panes", (*kept, *new, *kept * count)[:count])

    def trace(self) -> None:
        assert self.workspace.study is not None
        self.workspace.set("panes", layout("vessels", self.workspace.study.grid.ndim))
        self.workspace.computer.resume()

    def check_system(self) -> None:
        def show(checks: "list[render.Check]") -> None:
            rows = {c.name: c.detail if c.ok else f"{c.detail}\n{c.remedy}" for c in checks}
            well = all(check.ok for check in checks)
            heading = "Everything works" if well else "Something needs attention"
            QTimer.singleShot(0, lambda: dialogs.show_table(self, "System Check", {heading: rows}))

        self._checking.start("Checking the system", lambda job: render.diagnose(), show)

    # Dropping

    def dragEnterEvent(self, event: Any) -> None:
        if any(url.isLocalFile() for url in event.mimeData().urls()):
            event.acceptProposedAction()

    def dropEvent(self, event: Any) -> None:
        path = next(url.toLocalFile() for url in event.mimeData().urls() if url.isLocalFile())
        event.acceptProposedAction()
        QTimer.singleShot(0, lambda: self.files.open(path))  # a question must not hold the drag

    # The layout, and leaving

    def resizeEvent(self, event: Any) -> None:
        self.menus.fit_toolbar(self.width())

    def reset_layout(self) -> None:
        for name in "show_sidebar", "show_slices":
            self.menus.actions[name].setChecked(True)
        strip = max(STRIP_HEIGHT, self.height() // 4)
        self.columns.setSizes([SIDEBAR_WIDTH, self.width() - SIDEBAR_WIDTH])
        self.rows.setSizes([self.height() - strip - 90, strip])

    def _restore(self) -> None:
        room = self.screen().availableGeometry().size()
        self.resize(min(FIRST_SIZE[0], room.width()), min(FIRST_SIZE[1], room.height()))
        known = self.restoreGeometry(self.settings.value("geometry", QByteArray()))
        if not known and (room.width() <= FIRST_SIZE[0] or room.height() <= FIRST_SIZE[1]):
            self.setWindowState(Qt.WindowState.WindowMaximized)
        self.reset_layout()
        for name in "rows", "columns":
            getattr(self, name).restoreState(self.settings.value(name, QByteArray()))
        for name in "show_sidebar", "show_slices":
            self.menus.actions[name].setChecked(self.settings.value(name, True, bool))

    def closeEvent(self, event: Any) -> None:
        if not self._leaving:
            event.ignore()
            stop = "An export is still being written. Stop it and quit?"
            if not self.workspace.exporting.busy or dialogs.confirm(self, stop, "Quit"):
                self.files.unless_unsaved(self._leave)
            event.setAccepted(self._leaving)
        if self._leaving:
            self._remember()

    def _leave(self) -> None:
        self._leaving = True
        self.close()

    def _remember(self) -> None:
        self.settings.setValue("geometry", self.saveGeometry())
        self.settings.setValue("frame_budget", self.workspace.computer.frames.budget)
        for name in "rows", "columns":
            self.settings.setValue(name, getattr(self, name).saveState())
        for name in "show_sidebar", "show_slices":
            self.settings.setValue(name, self.menus.actions[name].isChecked())
        self.settings.sync()

    def release(self, patience_s: float | None = None) -> bool:
        """Stop every timer and thread and free OpenGL; False if a thread outlasts the patience."""
        self.hide()
        ended = self.workspace.close(patience_s)
        self.viewport.release()
        for timer in self.findChildren(QTimer):
            timer.stop()
        return ended
