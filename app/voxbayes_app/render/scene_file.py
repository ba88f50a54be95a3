"""A scene on disk: a JSON file, with its results in a folder beside it."""

import hashlib
import os
import re
import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from voxbayes.errors import VoxbayesError
from voxbayes.io.output import AnyPath
from voxbayes.io.reading import SAMPLE_PREFIX
from voxbayes_app.render.stored import read_record, write_record
from voxbayes_app.render.study import Study, load_result, save_result
from voxbayes_app.render.targets import check_export
from voxbayes_app.scene import SCENE_SUFFIX, Estimation, Job, Scene, Tracing

_KIND = "scene"
_RESULT_NAME = re.compile(r"(boundaries|vessels)-[0-9a-f]{16}")


@dataclass(frozen=True)
class KeptResult:
    """`scan` is a digest of the voxels and geometry that the result was computed from."""

    job: Job
    frame: int
    scan: str
    folder: str
    estimation: Estimation | None = None
    tracing: Tracing | None = None


@dataclass(frozen=True)
class SceneFile:
    """`nearby` is the scan's path from the file's folder; the scene itself has the absolute one."""

    scene: Scene
    nearby: str | None = None
    results_folder: str = ""
    results: tuple[KeptResult, ...] = ()


def save_scene(
    path: AnyPath, scene: Scene, studies: Iterable[Study], *, overwrite: bool = False
) -> None:
    """Write the scene and the finished results of `studies`, which are frames of its scan."""
    path, source = Path(path).expanduser().absolute(), scene.source
    if source.path is None:
        raise VoxbayesError("A scene refers to its scan's file, so save the array first.")
    check_export(path, (SCENE_SUFFIX, ".json"), scene, overwrite)
    home = _results_home(path)
    earlier = _earlier(path, home)
    kept = {
        (result.job, result.frame): result
        for result in earlier.results
        if earlier.scene.at_frame(0).source == scene.at_frame(0).source
        and (result.estimation == scene.estimation or result.tracing == scene.tracing)
    }
    for study in studies:
        for result in _finished(study):
            save_result(study, result.job, home / result.folder)
            kept[result.job, result.frame] = result
    record = SceneFile(scene, _nearby(source.path, path), home.name, tuple(kept.values()))
    write_record(path, _KIND, record, overwrite=overwrite)
    for folder in {old.folder for old in earlier.results} - {new.folder for new in kept.values()}:
        if _RESULT_NAME.fullmatch(folder):
            shutil.rmtree(home / folder, ignore_errors=True)


def read_scene(path: Path) -> Scene:
    """The scene, with its source pointing at where the scan is now."""
    record = read_record(path, _KIND, SceneFile)
    source = record.scene.source
    if source.path is None:
        raise VoxbayesError(f"{path} is damaged: it names no scan.")
    if source.path.startswith(SAMPLE_PREFIX):
        return record.scene
    home, nearby = path.resolve().parent, record.nearby or source.path
    places = [home / nearby, Path(source.path), home / Path(nearby).name]
    if nearby.startswith(".."):  # outside the scene's folder, so it is unlikely to have moved too
        places[:2] = places[1::-1]
    for place in places:
        if place.exists():
            return replace(record.scene, source=replace(source, path=os.path.normpath(place)))
    raise VoxbayesError(
        f"The scan of the scene {path} is no longer at {source.path}. "
        "Put it back, or put it in the scene's folder."
    )


def with_kept_results(study: Study, path: Path) -> Study:
    """Add the results that a scene file kept for this frame, if they are still of this scan."""
    record = read_record(path, _KIND, SceneFile)
    home = _results_home(path.resolve())
    if not home.exists():  # the file was renamed or copied, and its folder was not
        home = home.parent / record.results_folder
    for kept in record.results:
        if kept.frame != study.source.frame or study.volume is None:
            continue
        try:
            if kept.scan != _digest(study):
                raise VoxbayesError("The scan is not the one that they came from.")
            result = load_result(kept.job, home / kept.folder)
        except VoxbayesError as error:
            note = f"The saved {kept.job} cannot be used, and must be computed again. {error}"
            study = replace(study, notes=(*study.notes, note))
            continue
        if kept.job == "boundaries":
            study = study.with_boundaries(result, kept.estimation)
        else:
            study = study.with_vessels(result, kept.tracing)
    return study


def _results_home(path: Path) -> Path:
    return path.with_name(f"{path.name}.results")


def _earlier(path: Path, home: Path) -> SceneFile:
    """The file that is being replaced, if its results lie in `home`."""
    try:
        record = read_record(path, _KIND, SceneFile)
        if record.results_folder == home.name:
            return replace(record, scene=read_scene(path))
    except VoxbayesError:
        pass
    return SceneFile(Scene())


def _finished(study: Study) -> Iterable[KeptResult]:
    def kept(job: Job, settings: object) -> KeptResult:
        scan = _digest(study)
        name = hashlib.sha256(f"{scan}{settings}".encode()).hexdigest()[:16]
        return KeptResult(job, study.source.frame, scan, f"{job}-{name}")

    if study.volume is not None and study.boundaries is not None and study.estimation:
        yield replace(kept("boundaries", study.estimation), estimation=study.estimation)
    if study.volume is not None and study.vessels is not None and study.tracing:
        yield replace(kept("vessels", study.tracing), tracing=study.tracing)


def _digest(study: Study) -> str:
    def build() -> str:
        grid = study.grid
        place = [
            f"{x + 0:.4f}"
            for part in (grid.spacing, grid.origin, grid.direction)
            for x in part.round(4).flat
        ]
        return hashlib.sha256(f"{study.scan.fingerprint()}{place}".encode()).hexdigest()

    return study.cached("digest", None, build)


def _nearby(scan: str, scene_file: Path) -> str | None:
    if scan.startswith(SAMPLE_PREFIX):
        return None
    place = Path(scan)
    try:
        return Path(
            os.path.relpath(place.parent.resolve() / place.name, scene_file.parent.resolve())
        ).as_posix()
    except ValueError:  # on another drive
        return None
