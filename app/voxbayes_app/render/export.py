"""Pictures and movies as files. Each function first computes any result that the scene lacks."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
from PIL import Image

from voxbayes import io
from voxbayes.errors import VoxbayesError
from voxbayes.io.output import AnyPath
from voxbayes.progress import Progress, Reporter
from voxbayes_app.render import IMAGE_SUFFIXES, MOVIE_SUFFIXES
from voxbayes_app.render.camera import axes, default_camera, orbit
from voxbayes_app.render.inputs import open_frame
from voxbayes_app.render.picture import Picture, prepare
from voxbayes_app.render.stage import Stage
from voxbayes_app.render.study import Study, complete, part_of
from voxbayes_app.render.targets import ALPHA_SUFFIXES, check_export, staged_export
from voxbayes_app.scene import Scene

_DOTS_PER_INCH = (300, 300)
_JPEG = {"quality": 95, "subsampling": 0}
_TIFF = {"compression": "tiff_adobe_deflate"}
_IMAGE_OPTIONS: dict[str, dict[str, Any]] = {
    ".png": {"compress_level": 3},
    ".tif": _TIFF,
    ".tiff": _TIFF,
    ".jpg": _JPEG,
    ".jpeg": _JPEG,
}
_ENCODERS = {
    ".mp4": (
        "libx264",
        "yuv420p",
        ["-crf", "17", "-preset", "veryfast", "-movflags", "+faststart"],
    ),
    ".gif": ("gif", "pal8", ["-vf", "split[a][b];[a]palettegen[p];[b][p]paletteuse=bayer:4"]),
}
_TURNTABLE_FPS = 24.0
_TIME_FPS = 10.0  # where the file does not say
_FASTEST_GIF = 50.0  # viewers slow down anything quicker


def draw_image(
    study: Study, scene: Scene, *, progress: Progress | None = None, cancel: Event | None = None
) -> np.ndarray:
    """The scene as RGB or RGBA bytes (height, width, 3 or 4), as `scene.export` asks."""
    with Stage(scene.export.size) as stage:
        _, picture, report = _ready(study, scene, 0.8, progress, cancel)
        stage.show(picture)
        pixels = stage.pixels(scene.export.transparent, lambda done: report("Drawing", done))
    report("Drawing", 1.0)
    return pixels


def save_image(
    study: Study,
    scene: Scene,
    path: AnyPath,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    cancel: Event | None = None,
) -> np.ndarray:
    """Write a PNG, TIFF or JPEG, and return its pixels. A JPEG is never transparent."""
    check_export(path, IMAGE_SUFFIXES, scene, overwrite)
    if Path(path).suffix.lower() not in ALPHA_SUFFIXES:
        scene = replace(scene, export=replace(scene.export, transparent=False))
    pixels = draw_image(study, scene, progress=progress, cancel=cancel)
    write_image(pixels, scene, path, overwrite=overwrite)
    return pixels


def write_image(
    pixels: np.ndarray, scene: Scene, path: AnyPath, *, overwrite: bool = False
) -> None:
    """Write pixels that have been drawn already. It needs no OpenGL."""
    with staged_export(path, IMAGE_SUFFIXES, scene, overwrite) as new:
        options = _IMAGE_OPTIONS[new.suffix.lower()]
        Image.fromarray(pixels).save(new, dpi=_DOTS_PER_INCH, **options)


def save_turntable(
    study: Study,
    scene: Scene,
    path: AnyPath,
    *,
    frames: int = 72,
    fps: float | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    cancel: Event | None = None,
) -> None:
    """Write one whole turn about the picture's upright axis as an MP4 or GIF."""
    if study.grid.ndim == 2:
        raise VoxbayesError("A 2D image has no other side, so it makes no turntable movie.")
    if frames < 2:
        raise VoxbayesError(f"A turntable needs at least 2 frames, not {frames}.")

    def turn(stage: Stage) -> Iterator[None]:
        done, picture, report = _ready(study, scene, 0.2, progress, cancel)
        camera = picture.camera
        if scene.camera is None:  # leave room for the widest side
            level = (done.landmarks - camera.focus) @ axes(camera)[[0, 2]].T
            width = max(camera.span[0], 2 * float(np.linalg.norm(level, axis=1).max()))
            camera = replace(camera, span=(width, camera.span[1]))
        stage.show(picture)
        for frame in range(frames):
            report("Drawing", frame / frames)
            stage.look(orbit(camera, 360 * frame / frames, 0))
            yield

    _save_movie(turn, scene, path, _TURNTABLE_FPS if fps is None else fps, overwrite)


def save_time_movie(
    studies: Iterable[Study],
    scene: Scene,
    path: AnyPath,
    *,
    fps: float | None = None,
    scene_file: AnyPath | None = None,
    overwrite: bool = False,
    progress: Progress | None = None,
    cancel: Event | None = None,
) -> None:
    """Write every frame of a 4D scan as an MP4 or GIF, by default at the scan's own rate.

    Frames that are neither in `studies` nor kept by `scene_file` are read and computed.
    """
    held = {study.source.frame: study for study in studies}
    first, source = held.get(scene.source.frame) or next(iter(held.values())), scene.source
    about = io.describe(source.path, **source.reading) if source.path and first.volume else None
    if about is None or about.frames < 2:
        raise VoxbayesError("This input has only one frame, so it makes no movie in time.")
    count = about.frames

    def play(stage: Stage) -> Iterator[None]:
        camera = scene.camera or default_camera(first)
        for frame in range(count):
            study = held.pop(frame, None) or open_frame(scene, frame, scene_file)
            share = part_of(progress, frame / count, (frame + 1) / count)
            stage.show(_ready(study, replace(scene, camera=camera), 0.9, share, cancel)[1])
            yield

    if fps is None:
        fps = 1 / about.frame_seconds if about.frame_seconds else _TIME_FPS
    _save_movie(play, scene, path, fps, overwrite)


def _ready(
    study: Study, scene: Scene, share: float, progress: Progress | None, cancel: Event | None
) -> tuple[Study, Picture, Reporter]:
    """Compute and pack. Computing, if there is any, counts as `share` of the progress."""
    scene = scene.exported()
    share = share if study.missing(scene) else 0.0
    study = complete(study, scene, progress=part_of(progress, 0, share), cancel=cancel)
    report = Reporter(part_of(progress, share, 1), cancel)
    report("Packing", 0.0)
    return study, prepare(study, scene), report


def _save_movie(
    poses: Callable[[Stage], Iterator[None]],
    scene: Scene,
    path: AnyPath,
    fps: float,
    overwrite: bool,
) -> None:
    """`poses` sets the stage for one frame each time it yields."""
    from imageio_ffmpeg import write_frames

    if not 0.01 <= fps <= 1000:
        raise VoxbayesError(f"The frame rate must be from 0.01 to 1000 a second, not {fps:g}.")
    suffix, (width, height) = Path(path).suffix.lower(), scene.export.size
    if suffix == ".mp4":  # its colour is stored for pairs of pixels
        width, height = width - width % 2, height - height % 2
    with (
        staged_export(path, MOVIE_SUFFIXES, scene, overwrite) as new,
        Stage((width, height)) as stage,
    ):
        codec, colours, options = _ENCODERS[suffix]
        encoder = write_frames(
            str(new),
            (width, height),
            fps=min(fps, _FASTEST_GIF) if suffix == ".gif" else fps,
            codec=codec,
            pix_fmt_out=colours,
            quality=None,
            macro_block_size=1,
            ffmpeg_log_level="quiet",
            output_params=options,
        )
        try:
            encoder.send(None)
            for _ in poses(stage):
                encoder.send(stage.pixels())
        finally:
            encoder.close()
        if not (new.exists() and new.stat().st_size):
            raise VoxbayesError(f"FFmpeg could not write {path}. Try a smaller size.")
