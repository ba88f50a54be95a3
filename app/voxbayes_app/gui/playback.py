"""What moves by itself: the frames of a 4D scan, and single draws from the posterior."""

from qtpy.QtCore import QObject, QSignalBlocker, Qt, QTimer
from qtpy.QtWidgets import QAction, QHBoxLayout, QSlider, QSpinBox, QToolButton, QWidget

from voxbayes.boundaries.result import KEPT_DRAWS
from voxbayes.memory import GIB
from voxbayes_app.gui.controls import label
from voxbayes_app.gui.theme import icon
from voxbayes_app.gui.viewport import Viewport
from voxbayes_app.gui.workspace import Workspace

DRAW_MS = 110
DEFAULT_FPS = 8
MAX_FPS = 60
MIB = GIB // 1024


class Player(QObject):
    """Steps only once the last step is on the screen, so that a slow machine skips nothing."""

    def __init__(self, workspace: Workspace, viewport: Viewport) -> None:
        super().__init__(viewport)
        self.workspace, self.viewport = workspace, viewport
        self.frames = QTimer(self, interval=1000 // DEFAULT_FPS, timeout=self._next_frame)
        self.draws = QTimer(self, interval=DRAW_MS, timeout=self._next_draw)
        workspace.opened.connect(self.stop)
        workspace.failed.connect(self.frames.stop)

    @property
    def _caught_up(self) -> bool:
        return self.workspace.settled and not self.viewport.behind

    def stop(self) -> None:
        self.frames.stop()
        self.draws.stop()

    def play_frames(self, playing: bool) -> None:
        self.frames.start() if playing else self.frames.stop()
        self.workspace.refresh()

    def play_draws(self, playing: bool) -> None:
        self.draws.start() if playing else self.draws.stop()
        self.workspace.set("draw", 0 if playing else None)

    def step(self, by: int) -> None:
        self.workspace.go_to_frame(self._frame_ahead(by))

    def _frame_ahead(self, by: int) -> int:
        return (self.workspace.scene.source.frame + by) % self.workspace.computer.frames.count

    def _next_frame(self) -> None:
        """Waits for the next frame's results, unless computing was cancelled."""
        computer = self.workspace.computer
        if self._caught_up and (computer.stopped or computer.ready(self._frame_ahead(1))):
            self.step(1)

    def _next_draw(self) -> None:
        if self._caught_up:
            self.workspace.set("draw", ((self.workspace.scene.draw or 0) + 1) % KEPT_DRAWS)


class Timeline(QWidget):
    def __init__(self, workspace: Workspace, player: Player, play: QAction) -> None:
        super().__init__()
        self.workspace, self.player = workspace, player
        button = QToolButton()
        button.setDefaultAction(play)
        play.toggled.connect(lambda playing: play.setIcon(icon("pause" if playing else "play")))
        self.slider = QSlider(Qt.Orientation.Horizontal, pageStep=1, toolTip="The frame, from 0")
        self.slider.valueChanged.connect(workspace.go_to_frame)
        self.caption, self.readiness = label(), label(role="hint")
        self.caption.setMinimumWidth(66)
        self.rate = QSpinBox(minimum=1, maximum=MAX_FPS, suffix=" fps", keyboardTracking=False)
        self.rate.setToolTip("Frames a second, at most, in playback and in movies")
        self.rate.valueChanged.connect(lambda fps: player.frames.setInterval(1000 // fps))
        self.budget = QSpinBox(minimum=64, maximum=999_999, suffix=" MiB", keyboardTracking=False)
        self.budget.setToolTip("The memory that frames and their results may fill, in MiB")
        self.budget.setSingleStep(256)
        self.budget.setValue(workspace.computer.frames.budget // MIB)
        self.budget.valueChanged.connect(self._set_budget)
        row = QHBoxLayout(self)
        row.setContentsMargins(6, 3, 8, 3)
        row.setSpacing(8)
        for widget in button, self.slider, self.caption, self.rate, self.readiness, self.budget:
            row.addWidget(widget, int(widget is self.slider))
        self.hide()
        workspace.opened.connect(self._arrange)
        workspace.watch(lambda: workspace.scene.source.frame, self._show_frame)
        workspace.watch(self._readiness, self.readiness.setText)

    def _arrange(self) -> None:
        document = self.workspace.document
        assert document is not None
        self.setVisible(document.frames > 1)
        with QSignalBlocker(self.slider):
            self.slider.setMaximum(document.frames - 1)
        self._show_frame(self.workspace.scene.source.frame)
        seconds = document.frame_seconds
        real = round(1 / seconds) if seconds else 0
        self.rate.setValue(min(real, MAX_FPS) if real > 1 else DEFAULT_FPS)

    def _show_frame(self, frame: int) -> None:
        self.caption.setText(f"Frame {frame}")
        if not self.slider.isSliderDown():
            with QSignalBlocker(self.slider):
                self.slider.setValue(frame)

    def _readiness(self) -> str:
        computer = self.workspace.computer
        ready = sum(map(computer.ready, computer.frames.studies))
        return f"{ready} of {computer.frames.count} ready, within"

    def _set_budget(self, mebibytes: int) -> None:
        self.workspace.computer.frames.budget = mebibytes * MIB
        self.workspace.refresh()
