"""The frames of a 4D scan that are kept in memory, and which to work on next."""

from collections.abc import Callable

from voxbayes.memory import GIB
from voxbayes_app.render import Study

DEFAULT_BUDGET = 2 * GIB
LEAST_FRAMES = 2  # the one on show and the next, or playback could not move


class FrameCache:
    """Keeps, within a budget of bytes, the frames that looping playback reaches soonest."""

    def __init__(self, count: int = 1, budget: int = DEFAULT_BUDGET) -> None:
        self.count = count
        self.budget = budget
        self.studies: dict[int, Study] = {}
        self._largest = 1  # remembered after that frame goes, or it would be fetched back for ever

    @property
    def nbytes(self) -> int:
        return sum(study.nbytes for study in self.studies.values())

    def upcoming(self, current: int) -> list[int]:
        """As many frames as the budget has room for, in playing order from `current`."""
        room = min(self.count, max(LEAST_FRAMES, self.budget // self._largest))
        return [(current + ahead) % self.count for ahead in range(room)]

    def trim(self, current: int) -> None:
        """Drop frames until the rest fit, beginning with the one just behind `current`."""
        self._largest = max(self._largest, *(study.nbytes for study in self.studies.values()))
        order = sorted(self.studies, key=lambda frame: (frame - current) % self.count)
        while len(order) > LEAST_FRAMES and self.nbytes > self.budget:
            del self.studies[order.pop()]

    def revise(self, change: Callable[[Study], Study]) -> None:
        self.studies = {frame: change(study) for frame, study in self.studies.items()}
        self._largest = 1
