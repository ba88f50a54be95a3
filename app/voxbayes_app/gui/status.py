"""The status bar: a hint for the tool in hand, and the running job with its Cancel button."""

from time import monotonic

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QProgressBar, QSizePolicy, QStatusBar

from voxbayes_app.gui.controls import button, label
from voxbayes_app.gui.lanes import Lane
from voxbayes_app.gui.workspace import Workspace

POLL_MS = 100
BRIEF_S = 0.5  # a shorter chore goes unmentioned
NOTICE_MS = 8000


class StatusBar(QStatusBar):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(sizeGripEnabled=False)
        self.workspace = workspace
        self.hint, self.activity = label(role="hint"), label()
        self.hint.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.bar = QProgressBar(textVisible=False, maximum=1000)
        self.bar.setFixedWidth(120)
        self.cancel = button("Cancel", "Stop this job (Esc)", self.cancel_job)
        self.setContentsMargins(8, 0, 6, 0)
        self.setMinimumHeight(27)
        self.addWidget(self.hint, 1)
        for widget in self.activity, self.bar, self.cancel:
            self.addPermanentWidget(widget)
        self._poll = QTimer(self, interval=POLL_MS, timeout=self._show_job)
        self._notice = QTimer(self, singleShot=True, interval=NOTICE_MS, timeout=self._show_job)
        workspace.watch(lambda: [lane.job for lane in workspace.lanes], lambda _: self._show_job())

    @property
    def _cancellable(self) -> tuple[Lane, ...]:
        space = self.workspace
        return space.opening, space.exporting, space.computer.lane, space.stepping

    @property
    def lane(self) -> Lane | None:
        """The busy lane that matters most to the user."""
        lanes = self.workspace.saving, *self._cancellable, *self.workspace.lanes
        return next((lane for lane in lanes if lane.busy), None)

    def cancel_job(self) -> None:
        if (lane := self.lane) is self.workspace.computer.lane:
            self.workspace.computer.stop()
        elif lane is not None and lane in self._cancellable:
            lane.cancel()

    def tell(self, news: str) -> None:
        self.activity.setText(news)
        self._notice.start()

    def _show_job(self) -> None:
        lane = self.lane
        job = lane.job if lane is not None else None
        if job is None:
            self._poll.stop()
        elif not self._poll.isActive():
            self._poll.start()
        for widget in self.bar, self.cancel:
            widget.setVisible(lane in self._cancellable)
        if job is not None and (lane in self._cancellable or monotonic() - job.began > BRIEF_S):
            self._notice.stop()
            self.bar.setValue(round(1000 * job.share))
            stage = f": {job.stage}" if job.stage else ""
            why = " (compiling for this machine, on the first run only)" if job.compiling else ""
            self.activity.setText(f"{job.title}{stage}…{why}")
        elif not self._notice.isActive():
            self.activity.clear()
