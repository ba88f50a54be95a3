"""How a long job tells its caller where it is, and learns that it should stop."""

from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event
from time import perf_counter

from voxbayes.errors import CancelledError

Progress = Callable[[str, float], None]
"""Called with the name of the current stage and the share of the whole job that is done."""


@dataclass
class Reporter:
    """Passes progress on, raises once `cancel` is set, and times each stage."""

    progress: Progress | None = None
    cancel: Event | None = None
    seconds: dict[str, float] = field(default_factory=dict)
    _stage: str | None = None
    _since: float = 0.0

    def __call__(self, stage: str, done: float) -> None:
        now = perf_counter()
        if self._stage is not None:
            self.seconds[self._stage] = self.seconds.get(self._stage, 0.0) + now - self._since
        self._stage, self._since = stage, now
        if self.progress is not None:
            self.progress(stage, done)
        self.check()

    def check(self) -> None:
        """Raise if the job was cancelled. Any thread may call this."""
        if self.cancel is not None and self.cancel.is_set():
            raise CancelledError
