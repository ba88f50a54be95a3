"""One input in, one output out: what a command does once and a batch does many times.

The engine is imported inside the methods, so that `voxbayes --help` does not wait for it.
"""

import hashlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from voxbayes.memory import require_memory
from voxbayes.progress import Progress
from voxbayes.threads import together
from voxbayes_app.options import Drawing, Estimating, Fitting, Reading

if TYPE_CHECKING:
    from voxbayes.io import Description
    from voxbayes.vessels import Vessels
    from voxbayes.volume import Volume


@dataclass(frozen=True)
class Input:
    """What the user named, read no sooner than needed and only once."""

    source: str
    reading: Reading = field(default_factory=Reading)

    @property
    def is_sample(self) -> bool:
        from voxbayes.io.reading import SAMPLE_PREFIX

        return self.source.startswith(SAMPLE_PREFIX)

    @property
    def saved(self) -> Path | None:
        """The scene file or the result folder's record, where the input is one of those."""
        from voxbayes.io.run_record import FILE_NAME
        from voxbayes_app.render import is_scene_file

        record = Path(self.source, "" if is_scene_file(self.source) else FILE_NAME)
        return record if record.is_file() else None

    @cached_property
    def description(self) -> "Description":
        from voxbayes.io import describe

        return describe(self.source, **self.reading.keywords())

    @cached_property
    def volume(self) -> "Volume":
        from voxbayes.io import load

        return load(self.source, **self.reading.keywords())

    @property
    def shape(self) -> tuple[int, ...]:
        """From the header alone, where there is one."""
        if self.is_sample or self.description.needs_series:
            return self.volume.shape
        return self.description.shape

    @property
    def notes(self) -> tuple[str, ...]:
        unscaled = "The scan has no spacing, so lengths are in voxels (see --spacing)."
        return self.volume.notes + (() if self.volume.grid.unit == "mm" else (unscaled,))

    def fingerprint(self) -> str:
        """A hash that changes with the voxels or their geometry."""
        if self.saved:
            return hashlib.sha256(self.saved.read_bytes()).hexdigest()
        grid = self.volume.grid
        place = [part.round(6).tolist() for part in (grid.spacing, grid.origin, grid.direction)]
        return hashlib.sha256(f"{self.volume.fingerprint()}{place}".encode()).hexdigest()


@dataclass(frozen=True)
class Outcome:
    """What came of a job: words for the user, and numbers for a batch's summary."""

    sentence: str = ""
    notes: tuple[str, ...] = ()
    measures: dict[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class BoundariesJob:
    estimating: Estimating
    name: ClassVar[str] = "boundaries"
    suffix: ClassVar[str] = ""

    def settings(self, scan: Input) -> dict[str, Any]:
        """Everything besides the scan that the output depends on."""
        return self.estimating.keywords()

    def memory_needed(self, shape: tuple[int, ...]) -> float:
        from voxbayes.boundaries import memory_needed

        return memory_needed(shape)

    def run(self, scan: Input, target: Path, overwrite: bool, progress: Progress | None) -> Outcome:
        inputs = [scan.source]
        _refuse_before_reading(self, scan, target, overwrite, inputs)
        _read_while_importing(scan, "voxbayes.boundaries.estimate")
        from voxbayes.boundaries import estimate_boundaries
        from voxbayes.boundaries.store import save_boundaries

        result = estimate_boundaries(scan.volume, progress=progress, **self.estimating.keywords())
        _report_writing(progress)
        save_boundaries(result, target, overwrite=overwrite, inputs=inputs)
        likely = int((result.site_mean >= 0.5).sum())
        sentence = (
            f"{likely:,} voxels are more likely than not on a boundary."
            if likely
            else "No boundaries were found."
        )
        return Outcome(sentence, scan.notes, {"boundary_voxels": likely})


@dataclass(frozen=True)
class VesselsJob:
    fitting: Fitting
    name: ClassVar[str] = "vessels"
    suffix: ClassVar[str] = ""

    def settings(self, scan: Input) -> dict[str, Any]:
        mask = self._mask(scan)
        return {**vars(self.fitting), "mask": mask and mask.fingerprint()}

    def memory_needed(self, shape: tuple[int, ...]) -> float:
        from voxbayes.vessels import memory_needed

        return memory_needed(shape)

    def run(self, scan: Input, target: Path, overwrite: bool, progress: Progress | None) -> Outcome:
        mask = self._mask(scan)
        inputs = [scan.source, *([mask.source] if mask else [])]
        _refuse_before_reading(self, scan, target, overwrite, inputs)
        _read_while_importing(scan, "voxbayes.vessels.fit")
        from voxbayes.vessels import fit_vessels
        from voxbayes.vessels.store import save_vessels

        result = fit_vessels(
            scan.volume,
            polarity=self.fitting.polarity,
            mask=mask.volume if mask else None,
            progress=progress,
        )
        if self.fitting.block_size is not None and len(result.features):
            result = _at_block_size(result, self.fitting.block_size)
        _report_writing(progress)
        save_vessels(result, target, overwrite=overwrite, inputs=inputs)
        measures = {
            "branches": len(result.branches),
            "forks": len(result.forks),
            "loops": result.loops,
            "pieces": result.pieces,
            f"length_{result.grid.unit}": round(result.length, 2),
        }
        model = result.run["model"]
        sentence = (
            f"{result.summary()} The Gaussian model keeps {model['share_kept']:.2%} of blocks"
        )
        if (error := model["reconstruction_error"]) is not None:
            sentence += f", with a reconstruction error of {error:.0%}"
        return Outcome(
            f"{sentence}." if result.branches else result.summary(), scan.notes, measures
        )

    def _mask(self, scan: Input) -> Input | None:
        """The mask is scaled and cut as the scan is, so that it stays on the scan's grid."""
        if self.fitting.mask is None:
            return None
        kept = {name: getattr(scan.reading, name) for name in ("spacing", "crop", "downsample")}
        return Input(self.fitting.mask, Reading(**kept))


@dataclass(frozen=True)
class RenderJob:
    drawing: Drawing
    estimating: Estimating
    suffix: str = ".png"
    name: ClassVar[str] = "render"

    def settings(self, scan: Input) -> dict[str, Any]:
        return {**self.drawing.keywords(), **self.estimating.keywords()}

    def memory_needed(self, shape: tuple[int, ...]) -> float:
        from voxbayes import boundaries, vessels

        return max(boundaries.memory_needed(shape), vessels.memory_needed(shape))

    def run(self, scan: Input, target: Path, overwrite: bool, progress: Progress | None) -> Outcome:
        from voxbayes_app import render_image

        notes: list[str] = []
        render_image(
            scan.source,
            target,
            overwrite=overwrite,
            progress=progress,
            notes=notes.append,
            **self.settings(scan),
            **scan.reading.keywords(),
        )
        return Outcome(notes=tuple(notes))


Job = BoundariesJob | VesselsJob | RenderJob


def absolute(source: str) -> str:
    """A name for the input that holds in any working folder."""
    if Input(source).is_sample:
        return source
    path = Path(source).expanduser()
    return str(path.parent.resolve() / path.name)  # a link's own name may tell its format


def _refuse_before_reading(
    job: Job, scan: Input, target: Path, overwrite: bool, inputs: list[str]
) -> None:
    from voxbayes.io.output import check_target

    check_target(target, overwrite=overwrite, inputs=inputs, folder=True)
    require_memory(job.memory_needed(scan.shape), f"Finding the {job.name} in this scan")


def _read_while_importing(scan: Input, engine: str) -> None:
    together(lambda: import_module(engine), lambda: scan.volume)


def _at_block_size(result: "Vessels", wanted: float) -> "Vessels":
    from voxbayes.vessels import reconstruct

    model = result.run["model"]
    size = min(model["block_sizes"], key=lambda size: abs(size - wanted))
    # The error that was measured is that of the sum across sizes.
    model = {**model, "reconstruction_block_size": size, "reconstruction_error": None}
    image = reconstruct(result.features, result.grid, size)
    return replace(result, reconstruction=image, run={**result.run, "model": model})


def _report_writing(progress: Progress | None) -> None:
    if progress is not None:
        progress("Writing", 1.0)
