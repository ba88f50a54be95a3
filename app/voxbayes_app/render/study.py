"""One frame of a scan, with the results that have been computed for it."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, is_dataclass, replace
from importlib import import_module
from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

import voxbayes
from voxbayes.errors import VoxbayesError
from voxbayes.progress import Progress
from voxbayes.volume import Grid, Modality, Volume
from voxbayes_app.scene import (
    SCAN_VIEWS,
    VIEW_JOBS,
    Box,
    Estimation,
    Job,
    Scene,
    Source,
    Tracing,
    View,
)

if TYPE_CHECKING:
    from voxbayes import Boundaries, Vessels

Value = TypeVar("Value")
_LANDMARKS = 20_000


@dataclass(frozen=True, eq=False)
class Study:
    """A scan and its results. A result folder gives results with no scan.

    Attributes:
        estimation: The settings that made `boundaries`; None while they are interim.
        tracing: The settings that made `vessels`.
        notes: What the user should know about how it was opened.
    """

    source: Source = field(default_factory=Source)
    volume: Volume | None = None
    boundaries: "Boundaries | None" = None
    estimation: Estimation | None = None
    vessels: "Vessels | None" = None
    tracing: Tracing | None = None
    notes: tuple[str, ...] = ()
    _cache: dict[str, tuple[object, Any]] = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_cache": {}}

    def cached(self, slot: str, key: object, build: Callable[[], Value]) -> Value:
        """Each slot keeps only its latest value, so memory does not grow as settings change."""
        entry = self._cache.get(slot)
        if entry is None or entry[0] != key:
            entry = self._cache[slot] = (key, build())
        return entry[1]

    def release(self) -> None:
        """Drop everything that was packed for drawing."""
        self._cache.clear()

    @property
    def nbytes(self) -> int:
        """The memory held by the scan, the results and what was packed for drawing."""
        held = (self.volume, self.boundaries, self.vessels, *self._cache.copy().values())
        return sum({id(array): array.nbytes for array in _arrays(held)}.values())

    @property
    def grid(self) -> Grid:
        return next(p for p in (self.volume, self.boundaries, self.vessels) if p is not None).grid

    @property
    def scan(self) -> Volume:
        """`volume`, for a caller that cannot do without it."""
        if self.volume is None:
            raise VoxbayesError(
                "This needs the scan itself, which a result folder does not hold. Open the scan."
            )
        return self.volume

    @property
    def modality(self) -> Modality:
        if self.volume is None:
            return "ultrasound" if self.vessels is None else "angiography"
        from voxbayes.modality import guess_modality

        return self.cached("modality", None, lambda: guess_modality(self.scan))

    @property
    def has_dark_vessels(self) -> bool:
        return self.vessels is not None and self.vessels.polarity == "dark"

    @property
    def region(self) -> np.ndarray:
        """Where the scan holds measurements."""
        from voxbayes.boundaries.region import scanned_region

        return self.cached("region", None, lambda: scanned_region(self.scan))

    @property
    def landmarks(self) -> np.ndarray:
        """Points (n, 3) spread over what there is to see, for framing it."""
        return self.cached("landmarks", None, self._find_landmarks)

    @property
    def unpadded(self) -> Box:
        """The box of a 2D image without the blank margins that a scanner's screen leaves."""
        if self.volume is None or not (lit := self.scan.voxels != self.scan.voxels[0, 0]).any():
            return tuple((0, size) for size in self.grid.shape)
        ranges = []
        for line in lit.any(axis=1), lit.any(axis=0):
            first, last = np.flatnonzero(line)[[0, -1]].tolist()
            spare = 4 + len(line) // 40
            ranges.append((max(first - spare, 0), min(last + 1 + spare, len(line))))
        return tuple(ranges)

    def _find_landmarks(self) -> np.ndarray:
        grid = self.grid
        found: np.ndarray = np.empty((0, grid.ndim), int)
        if grid.ndim == 3 and self.volume is not None:
            stride = max(1, round((np.prod(grid.shape) / _LANDMARKS) ** (1 / 3) / 2))
            found = np.argwhere(self.region[::stride, ::stride, ::stride]) * stride
        elif grid.ndim == 3 and self.boundaries is not None:
            sites = self.boundaries.sites[self.boundaries.site_mean >= 0.5]
            found = np.column_stack(np.unravel_index(sites, grid.shape))
        elif grid.ndim == 3 and self.vessels is not None:
            found = np.argwhere(self.vessels.mask)
        if len(found) < 8:
            return box_corners(grid, self.unpadded if grid.ndim == 2 else None)
        return grid.to_world(found[:: len(found) // _LANDMARKS + 1])

    def can_show(self, view: View) -> bool:
        """Whether the view can be drawn, now or after computing."""
        return self.volume is not None or (view not in SCAN_VIEWS and self.holds(view))

    def holds(self, view: View) -> bool:
        """Whether the results that the view draws are here, if only as interim ones."""
        return all(getattr(self, job) is not None for job in VIEW_JOBS.get(view, ()))

    def missing(self, scene: Scene, jobs: Iterable[Job] | None = None) -> tuple[Job, ...]:
        """Which of the scene's results are absent, interim, or made with other settings."""
        if self.volume is None:
            return ()
        ready = {
            "boundaries": self.boundaries is not None and self.estimation == scene.estimation,
            "vessels": self.vessels is not None and self.tracing == scene.tracing,
        }
        return tuple(job for job in (scene.jobs if jobs is None else jobs) if not ready[job])

    def with_boundaries(
        self, result: "Boundaries | None", estimation: Estimation | None
    ) -> "Study":
        return replace(self, boundaries=result, estimation=estimation)

    def with_vessels(self, result: "Vessels | None", tracing: Tracing | None) -> "Study":
        return replace(self, vessels=result, tracing=tracing)


def complete(
    study: Study,
    scene: Scene,
    *,
    jobs: Iterable[Job] | None = None,
    progress: Progress | None = None,
    cancel: Event | None = None,
    preview: Callable[[Study], None] | None = None,
) -> Study:
    """Compute whichever of `jobs` is missing; by default, those that the scene draws."""
    missing = study.missing(scene, jobs)
    for number, job in enumerate(missing):
        report = part_of(progress, number / len(missing), (number + 1) / len(missing))
        if job == "boundaries":
            study = _estimate(study, scene.estimation, report, cancel, preview)
        else:
            vessels = voxbayes.fit_vessels(
                _part(study.scan, scene.tracing.box),
                polarity=scene.tracing.polarity,
                progress=report,
                cancel=cancel,
            )
            study = study.with_vessels(vessels, scene.tracing)
    return study


def part_of(progress: Progress | None, start: float, stop: float) -> Progress | None:
    """Report a whole job as the share from `start` to `stop` of a larger one."""
    if progress is None:
        return None
    return lambda stage, done: progress(stage, start + done * (stop - start))


def box_corners(grid: Grid, box: Box | None) -> np.ndarray:
    """LPS corners (2**ndim, 3) of the outer faces of a box of voxels, or of the whole grid."""
    ranges = _fitted(grid, box) if box else [(0, size) for size in grid.shape]
    corners = np.stack(np.meshgrid(*ranges, indexing="ij"), axis=-1).reshape(-1, grid.ndim)
    return grid.to_world(corners - 0.5)


def _fitted(grid: Grid, box: Box) -> Box:
    if len(box) != grid.ndim or any(b[0] >= size for b, size in zip(box, grid.shape, strict=True)):
        raise VoxbayesError(f"The box {box} does not lie in a scan of shape {grid.shape}.")
    return box


def _part(volume: Volume, box: Box | None) -> Volume:
    return volume.cropped([slice(*axis) for axis in _fitted(volume.grid, box)]) if box else volume


def _estimate(
    study: Study,
    settings: Estimation,
    progress: Progress | None,
    cancel: Event | None,
    preview: Callable[[Study], None] | None,
) -> Study:
    result = voxbayes.estimate_boundaries(
        _part(study.scan, settings.box),
        samples=settings.samples,
        seed=settings.seed,
        sensitivity=settings.sensitivity,
        progress=progress,
        cancel=cancel,
        preview=preview and (lambda interim: preview(study.with_boundaries(interim, None))),
    )
    return study.with_boundaries(result, settings)


def _arrays(held: object) -> Iterator[np.ndarray]:
    if isinstance(held, np.ndarray):
        yield held
    elif isinstance(held, tuple | list):
        for item in held:
            yield from _arrays(item)
    elif is_dataclass(held):
        yield from _arrays(list(vars(held).values()))


def save_result(study: Study, job: Job, folder: Path) -> None:
    getattr(import_module(f"voxbayes.{job}.store"), f"save_{job}")(
        getattr(study, job), folder, overwrite=True
    )


def load_result(job: Job, folder: Path) -> Any:
    return getattr(import_module(f"voxbayes.{job}.store"), f"load_{job}")(folder)
