"""Anything that can be shown, opened as a scene and a study."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from voxbayes import io
from voxbayes.errors import VoxbayesError
from voxbayes.io import run_record
from voxbayes.io.output import AnyPath
from voxbayes.io.reading import SAMPLE_PREFIX
from voxbayes.volume import Modality, Volume, as_volume
from voxbayes_app.render.looks import default_look
from voxbayes_app.render.study import Study, load_result
from voxbayes_app.scene import SCENE_SUFFIX, Scene, Source, View, layout

Input = AnyPath | Volume | np.ndarray


def is_scene_file(path: AnyPath) -> bool:
    file = Path(path).expanduser()
    named = file.suffix.lower() in (SCENE_SUFFIX, ".json") and file.name != run_record.FILE_NAME
    return named and not file.is_dir()


def open_input(source: Input, **reading: Any) -> tuple[Scene, Study]:
    """Open a scan, `sample:NAME`, a result folder, a scene file, a `Volume` or an array.

    `reading` holds the keywords of `voxbayes.load`. No result is computed.
    """
    given = {name: value for name, value in reading.items() if value is not None}
    if not isinstance(source, str | os.PathLike):
        volume = as_volume(source, given.pop("spacing", None))
        _refuse_reading(given, "an array")
        study = Study(volume=volume, notes=volume.notes)
        return default_scene(study), study
    if "spacing" in given:
        given["spacing"] = tuple(np.atleast_1d(given["spacing"]).astype(float).tolist())
    if "raw" in given:
        given["raw"] = str(given["raw"])
    if "crop" in given:
        given["crop"] = tuple(map(tuple, given["crop"]))
    if Path(source).name == run_record.FILE_NAME:  # a file dialog cannot choose the folder itself
        source = Path(source).parent
    if is_scene_file(source):
        from voxbayes_app.render.scene_file import read_scene

        scene = read_scene(Path(source).expanduser())
        scene = replace(scene, source=replace(scene.source, **given))
        return scene, open_frame(scene, scene.source.frame, source)
    # The scan is read by the name that the user gave, so that a refusal repeats that name.
    study = _open(Source(str(source), **given))
    if not str(source).startswith(SAMPLE_PREFIX):
        absolute = str(Path(source).expanduser().absolute())
        study = replace(study, source=replace(study.source, path=absolute))
    return default_scene(study), study


def open_frame(scene: Scene, frame: int, scene_file: AnyPath | None = None) -> Study:
    """One time point of the scene's scan, with the results that `scene_file` kept for it."""
    study = _open(scene.at_frame(frame).source)
    if scene_file is None or not (path := Path(scene_file).expanduser()).exists():
        return study
    from voxbayes_app.render.scene_file import with_kept_results

    return with_kept_results(study, path)


def default_scene(study: Study, modality: Modality | None = None) -> Scene:
    """The panes and the look that suit a scan, or that show what a result folder holds."""
    modality, ndim = modality or study.modality, study.grid.ndim
    name = "vessels" if modality == "angiography" else "compare"
    return Scene(study.source, panes=panes_for(study, name), look=default_look(modality, ndim))


def panes_for(study: Study, name: str) -> tuple[View, ...]:
    """A layout's panes. For a result folder, what it holds stands in for the scan."""
    panes = layout(name, study.grid.ndim)
    if study.volume is not None or len(panes) == 1:
        return panes
    if study.vessels is not None:
        return ("reconstruction", "tree")
    return ("posterior",) if name == "compare" else panes[::-1]


def _open(source: Source) -> Study:
    if source.path is None:
        raise VoxbayesError("An array has only one frame.")
    folder = Path(source.path).expanduser()
    if not (source.path and (folder / run_record.FILE_NAME).is_file()):
        volume = io.load(source.path, **source.reading)
        return Study(source, volume, notes=volume.notes)
    _refuse_reading(source.reading, "a result folder")
    job = run_record.read_run(folder)["job"]
    if job not in ("boundaries", "vessels"):
        raise VoxbayesError(f"{folder} holds the result of {job!r}, which cannot be drawn.")
    return Study(source, **{job: load_result(job, folder)})


def _refuse_reading(reading: dict[str, Any], what: str) -> None:
    if names := [name for name, value in reading.items() if value]:
        raise VoxbayesError(f"The option {names[0]} is for reading a scan's file, not {what}.")
