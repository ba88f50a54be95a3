"""Background jobs that can be cancelled and never deliver a stale result."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache, partial
from threading import Event
from time import monotonic
from traceback import clear_frames
from typing import Any

from qtpy.QtCore import QObject, Qt, Signal

from voxbayes.errors import CancelledError

_compiled_at = 0.0


@cache
def watch_compiler() -> None:
    """Imports Numba, so it is for work that is about to do that anyway."""
    from voxbayes.compilation import on_compilation

    def note() -> None:
        global _compiled_at
        _compiled_at = monotonic()

    on_compilation(note)


class Job:
    """What running work may use: `cancel` and `progress` as the engine takes them, and `post`."""

    def __init__(self, lane: "Lane", title: str) -> None:
        self.cancel = Event()
        self.title = title
        self.stage = ""
        self.share = 0.0
        self.began = monotonic()
        self._lane = lane

    def progress(self, stage: str, share: float) -> None:
        self.stage, self.share = stage, share

    @property
    def compiling(self) -> bool:
        """Whether it has had to wait for Numba, as only a first run does."""
        return _compiled_at > self.began

    @property
    def hooks(self) -> dict[str, Any]:
        return {"progress": self.progress, "cancel": self.cancel}

    def post(self, receiver: Callable[..., object], *values: object) -> None:
        """Call `receiver` on the GUI thread, unless the job has been dropped by then."""
        self._lane.posted.emit(self, partial(receiver, *values))


class Lane(QObject):
    """One thread on which only the newest job counts: starting a job cancels the one before."""

    busy_changed = Signal()
    failed = Signal(str, object)  # the job's title and its exception
    posted = Signal(object, object)

    def __init__(self, parent: QObject | None = None) -> None:
        super().__init__(parent)
        self.job: Job | None = None
        self._thread = ThreadPoolExecutor(1, thread_name_prefix="lane")
        self._last: Future[None] | None = None
        self.posted.connect(self._deliver, Qt.ConnectionType.QueuedConnection)

    @property
    def busy(self) -> bool:
        return self.job is not None

    def start(self, title: str, work: Callable[[Job], Any], done: Callable[[Any], object]) -> None:
        """Run `work` in the background, then hand its result to `done` on the GUI thread."""
        if self.job is not None:
            self.job.cancel.set()
        self.job = Job(self, title)
        self._last = self._thread.submit(self._run, self.job, work, done)
        self.busy_changed.emit()

    def cancel(self) -> None:
        if self.job is not None:
            self.job.cancel.set()
            self.job = None
            self.busy_changed.emit()

    def close(self, patience_s: float | None = None) -> bool:
        """Cancel, and say whether the thread ended in time."""
        self.cancel()
        ended = self._last is None or not wait([self._last], patience_s).not_done
        self._thread.shutdown(wait=ended)
        return ended

    def _run(self, job: Job, work: Callable[[Job], Any], done: Callable[[Any], object]) -> None:
        if job.cancel.is_set():
            return
        try:
            job.post(self._finish, partial(done, work(job)))
        except Exception as error:
            # A frame that holds the failed future makes a cycle, which would keep the whole scan.
            clear_frames(error.__traceback__)
            if isinstance(error, CancelledError):
                job.post(self.cancel)
            else:
                job.post(self._finish, partial(self.failed.emit, job.title, error))

    def _finish(self, outcome: Callable[[], object]) -> None:
        self.job = None
        outcome()
        self.busy_changed.emit()

    def _deliver(self, job: Job, call: Callable[[], object]) -> None:
        if job is self.job:
            call()
