"""`voxbayes render`, as a function."""

import os
from collections.abc import Callable, Collection, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from threading import Event
from typing import Any, Literal, TypeVar

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.output import AnyPath, check_target
from voxbayes.progress import Progress
from voxbayes_app import render
from voxbayes_app.render import IMAGE_SUFFIXES, MESH_SUFFIXES, MOVIE_SUFFIXES
from voxbayes_app.render.camera import default_camera
from voxbayes_app.render.inputs import Input, is_scene_file, open_input, panes_for
from voxbayes_app.render.looks import find_preset
from voxbayes_app.render.opengl import require_opengl
from voxbayes_app.render.study import Study, complete, part_of
from voxbayes_app.render.targets import ALPHA_SUFFIXES, checked_suffix
from voxbayes_app.scene import Export, Labels, Scene, StandardView, layout

Settings = TypeVar("Settings")
_LABEL_ROOM = 80  # pixels


def render_image(
    source: Input,
    output: AnyPath | None = None,
    *,
    view: str | None = None,
    size: tuple[int, int] | None = None,
    pane: int | None = None,
    transparent: bool | None = None,
    labels: Collection[str] | None = None,
    side: StandardView | None = None,
    preset: str | None = None,
    look: Mapping[str, Any] | None = None,
    samples: int | None = None,
    seed: int | None = None,
    sensitivity: float | None = None,
    polarity: Literal["auto", "bright", "dark"] | None = None,
    movie: Literal["turntable", "time"] | None = None,
    frames: int = 72,
    fps: float | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    cancel: Event | None = None,
    notes: Callable[[str], None] | None = None,
    **reading: Any,
) -> np.ndarray | None:
    """Draw a scan with no display. An option left as None is the scene's own, or suits the scan.

    Args:
        source: A scan's path, `sample:NAME`, a result folder, a scene file, a `Volume`, or an
            array with `spacing=`.
        output: Its ending chooses a picture (.png, .tif, .jpg), a movie (.mp4, .gif) or the
            boundary as a mesh (.vtp, .vtk, .ply, .stl). With None, nothing is written.
        view: "compare", "vessels", or one of `scene.View`.
        size: Width and height in pixels.
        pane: Draw only the pane with this index.
        labels: Which of "titles", "legend", "scale_bar" and "orientation" to draw.
        side: The standard view from which to look.
        look: Fields of `scene.Look` to change, after `preset`.
        movie: What a movie shows; by default a turntable of `frames` frames.
        notes: Called with each thing that the user should know.
        reading: `frame`, `series`, `spacing` and the other keywords of `voxbayes.load`.

    Returns:
        The picture's bytes (height, width, 3), or 4 if transparent; None for a movie or mesh.
    """
    is_path = isinstance(source, str | os.PathLike)
    suffix = ".png"
    if output is not None:
        suffix = checked_suffix(output, IMAGE_SUFFIXES + MOVIE_SUFFIXES + MESH_SUFFIXES)
        check_target(output, overwrite=overwrite, inputs=[source] if is_path else [])  # type: ignore[list-item]
    if transparent and suffix not in ALPHA_SUFFIXES:
        raise VoxbayesError(f"A {suffix} file cannot be transparent. Use .png or .tif.")
    if movie is not None and (suffix not in MOVIE_SUFFIXES or movie not in ("turntable", "time")):
        raise VoxbayesError("A movie is turntable or time, and its name must end in .mp4 or .gif.")
    layout(view or "compare")
    _changed(Export(), size=size)
    with ThreadPoolExecutor(1) as beside:
        drawable = beside.submit(require_opengl if suffix not in MESH_SUFFIXES else bool)
        scene, study = open_input(source, **reading)
        drawable.result()

    if study.volume is None and {samples, seed, sensitivity, polarity} != {None}:
        raise VoxbayesError("A result folder cannot be estimated again. Give the scan itself.")
    scene_file = source if isinstance(source, str | os.PathLike) and is_scene_file(source) else None
    chosen = find_preset(preset, study.modality, study.grid.ndim) if preset else scene.look
    scene = replace(
        scene,
        panes=scene.panes if scene_file and not view else panes_for(study, view or "compare"),
        camera=render.standard_view(study, side) if side else scene.camera,
        look=_changed(chosen, **look or {}),
        labels=scene.labels if labels is None else Labels.only(labels),
        tracing=_changed(scene.tracing, polarity=polarity),
        estimation=_changed(scene.estimation, samples=samples, seed=seed, sensitivity=sensitivity),
        export=_changed(
            scene.export, size=size and tuple(size), pane=pane, transparent=transparent
        ),
    )
    if pane is None and view:
        scene = replace(scene, export=replace(scene.export, pane=None))
    scene = scene.exported()
    if study.grid.ndim == 2 and not (size or scene_file):
        scene = replace(scene, export=replace(scene.export, size=_snug_size(study, scene)))
    tell = notes or (lambda _note: None)
    for note in study.notes:
        tell(note)
    hooks: dict[str, Any] = {"overwrite": overwrite, "progress": progress, "cancel": cancel}
    if output is not None and suffix in MESH_SUFFIXES:
        render.save_boundary_mesh(study, scene, output, **hooks)
    elif output is not None and movie == "time":
        render.save_time_movie([study], scene, output, fps=fps, scene_file=scene_file, **hooks)
    elif output is not None and suffix in MOVIE_SUFFIXES:
        render.save_turntable(study, scene, output, frames=frames, fps=fps, **hooks)
    else:
        study = complete(study, scene, progress=part_of(progress, 0, 0.8), cancel=cancel)
        for note in render.prepare(study, scene).notes:
            tell(note)
        hooks["progress"] = part_of(progress, 0.8, 1)
        if output is None:
            return render.draw_image(study, scene, progress=hooks["progress"], cancel=cancel)
        return render.save_image(study, scene, output, **hooks)
    return None


def _snug_size(study: Study, scene: Scene) -> tuple[int, int]:
    """The usual size, less the height that a row of 2D images would leave empty."""
    (width, height), (across, down) = scene.export.size, default_camera(study).span
    return width, min(height, round(width / len(scene.panes) * down / across) + _LABEL_ROOM)


def _changed(settings: Settings, **changes: Any) -> Settings:
    given = {name: value for name, value in changes.items() if value is not None}
    if unknown := given.keys() - vars(settings).keys():
        raise VoxbayesError(f"There is no setting {min(unknown)}: use {', '.join(vars(settings))}.")
    return replace(settings, **given)  # type: ignore[type-var]
