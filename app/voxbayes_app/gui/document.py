"""Reading an input, with the facts about it that no scene holds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from voxbayes import io
from voxbayes.io import run_record
from voxbayes.io.reading import SAMPLE_PREFIX
from voxbayes.volume import Grid, Modality
from voxbayes_app import render
from voxbayes_app.gui.planes import survey
from voxbayes_app.scene import Scene


class Request(NamedTuple):
    """The arguments of `render.open_input`."""

    path: str
    options: dict[str, Any]


@dataclass(eq=False)
class Document:
    """What is open.

    Attributes:
        path: The scan, sample, result folder or scene that the user chose.
        levels: The slices' automatic black and white.
        content: The array indices of two corners of what is not background.
        file_grid: The grid before any downsampling, to which a given spacing applies.
        modality: The kind of scan that it is being treated as.
        scene_file: Where the scene was read from or last saved.
    """

    path: str
    levels: tuple[float, float]
    content: np.ndarray
    file_grid: Grid
    modality: Modality
    scene_file: str | None = None
    frames: int = 1
    frame_seconds: float | None = None
    series: tuple[io.Series, ...] = ()

    @property
    def name(self) -> str:
        return display_name(self.scene_file or self.path)


def is_sample(path: str) -> bool:
    return path.startswith(SAMPLE_PREFIX)


def display_name(path: str) -> str:
    if is_sample(path):
        return f"Simulated {path.removeprefix(SAMPLE_PREFIX)}"
    file = Path(path)
    return file.parent.name if file.name == run_record.FILE_NAME else file.name


def read(request: Request) -> tuple[Document, Scene, render.Study]:
    path, options = request
    scene, study = render.open_input(path, **options)
    path = path if is_sample(path) else str(Path(path).expanduser().absolute())
    scene_file = path if render.is_scene_file(path) else None
    vascular = "vessels" in scene.jobs or scene.look.bright_only
    modality: Modality = "angiography" if vascular else "ultrasound"
    document, source = (
        Document(path, *survey(study), study.grid, modality, scene_file),
        scene.source,
    )
    if study.volume is not None and (source.downsample or not is_sample(str(source.path))):
        about = io.describe(str(source.path), **replace(source, downsample=None).reading)
        document.file_grid = about.grid
        document.frames, document.frame_seconds = about.frames, about.frame_seconds
        document.series = about.series
    return document, scene, study
