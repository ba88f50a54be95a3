"""The command line's options, in groups that several commands share."""

import inspect
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, is_dataclass
from functools import wraps
from typing import Annotated, Any, Literal, TypeVar

from typer import Option

from voxbayes.errors import VoxbayesError
from voxbayes_app.scene import (
    LAYOUT_NAMES,
    MAX_PANES,
    MAX_PIXELS,
    ColourMap,
    ColourSource,
    Export,
    Look,
    StandardView,
    TreeColour,
)

Command = TypeVar("Command", bound=Callable[..., None])

_LISTS = ("--spacing", "--crop", "--raw", "--size", "--block-size")
_LIST_ITEM = re.compile(r"-?[\d.:]+([eE][-+]?\d+)?,?")


def _option(text: str, metavar: str | None = None, **limits: Any) -> Any:
    return Option(help=text, metavar=metavar, **limits)


def _switch(flag: str, text: str) -> Any:
    return Option(flag, help=text)


Overwrite = Annotated[bool, _switch("--overwrite", "Replace an earlier output.")]
Threads = Annotated[int | None, _option("Cores for one scan.  [default: all]", "N", min=1)]


@dataclass(frozen=True)
class Reading:
    """Which part of an input is read, and how."""

    frame: Annotated[int | None, _option("Time point or echo, from 0.", "N")] = None
    series: Annotated[int | None, _option("DICOM series, as `info` lists them.", "N")] = None
    spacing: Annotated[
        str | None, _option("Voxel size in mm, in place of the file's; X Y in 2D.", "X Y Z")
    ] = None
    crop: Annotated[
        str | None, _option("Keep these voxel ranges, such as 20:200 : 0:90.", "X0:X1 Y0:Y1 Z0:Z1")
    ] = None
    downsample: Annotated[int | None, _option("Average blocks of N voxels a side.", "N", min=1)] = (
        None
    )
    raw: Annotated[str | None, _option("Read bare numbers with these sizes.", "X Y Z")] = None
    raw_type: Annotated[str, _option("Their type, such as int16 or float32.", "TYPE")] = "uint8"
    raw_header: Annotated[int, _option("Bytes before them; -1 if unknown.", "N")] = 0
    raw_big_endian: Annotated[bool, _switch("--raw-big-endian", "High byte first.")] = False

    def keywords(self) -> dict[str, Any]:
        """The arguments of `voxbayes.load`, whose lists are in array-axis order."""
        spacing = _numbers("--spacing", self.spacing, float, (1, 2, 3), "0.5 0.5 0.8")
        crop = _numbers("--crop", self.crop, _voxel_range, (2, 3), "20:200 : 0:90")
        sizes = _numbers("--raw", self.raw, int, (2, 3, 4), "256 256 128")
        given = _given(
            frame=self.frame,
            series=self.series,
            spacing=spacing and spacing[::-1],
            crop=crop and crop[::-1],
            downsample=self.downsample,
        )
        layout = (self.raw_type, self.raw_header, self.raw_big_endian)
        if sizes:
            from voxbayes.io import RawLayout

            given["raw"] = str(RawLayout(sizes[::-1], *layout))
        elif layout != (Reading.raw_type, Reading.raw_header, Reading.raw_big_endian):
            raise VoxbayesError("A raw file needs its sizes too, such as --raw 256 256 128.")
        return given


@dataclass(frozen=True)
class Estimating:
    """The settings of the boundary estimator. Those left out are a scene's own, or the default."""

    samples: Annotated[int | None, _option("Posterior samples.  [default: 150]", "N", min=1)] = None
    seed: Annotated[int | None, _option("Seed of the sampler.  [default: 0]", "N", min=0)] = None
    sensitivity: Annotated[
        float | None,
        _option("Higher finds fainter boundaries.  [default: 0.5]", "S", min=0, max=1),
    ] = None

    def keywords(self) -> dict[str, Any]:
        return _given(**vars(self))


@dataclass(frozen=True)
class Fitting:
    """The settings of the vessel fit."""

    polarity: Annotated[
        Literal["auto", "bright", "dark"], _option("Whether the vessels are bright or dark.")
    ] = "auto"
    mask: Annotated[
        str | None, _option("An image on the scan's grid; search where it is not 0.", "FILE")
    ] = None
    block_size: Annotated[
        float | None,
        _option("Reconstruct from the blocks nearest to this size, not from all sizes.", "MM"),
    ] = None


@dataclass(frozen=True)
class Drawing:
    """What a picture or movie shows. What is left out is a scene's own, or suits the scan."""

    view: Annotated[str | None, _option(f"One of {', '.join(LAYOUT_NAMES)}.", "VIEW")] = None
    size: Annotated[str | None, _option(f"Pixels, up to {MAX_PIXELS} a side.", "WxH")] = None
    pane: Annotated[
        int | None, _option("Draw only this pane, from 0.", "N", min=0, max=MAX_PANES - 1)
    ] = None
    transparent: Annotated[
        bool | None, _switch("--transparent/--opaque", "The background of a PNG or TIFF.")
    ] = None
    side: Annotated[StandardView | None, _option("Where the camera stands.")] = None
    preset: Annotated[str | None, _option("A built-in or saved look.", "NAME")] = None
    colour_by: Annotated[ColourSource | None, _option("What colours the surfaces.")] = None
    colour_map: Annotated[ColourMap | None, _option("In which colours.")] = None
    tree_colour: Annotated[TreeColour | None, _option("What colours the vessels.")] = None
    opacity: Annotated[float | None, _option("Of the surfaces, 0 to 1.", "A")] = None
    fuzziness: Annotated[float | None, _option("How far doubt dulls shading, 0 to 3.", "F")] = None
    shadows: Annotated[float | None, _option("Their strength, 0 to 1.", "S")] = None
    normals: Annotated[
        Literal["posterior", "sobel"] | None, _option("Which normals shade the posterior.")
    ] = None
    movie: Annotated[
        Literal["turntable", "time"] | None,
        _option("What an MP4 or GIF shows.  [default: turntable]"),
    ] = None
    movie_frames: Annotated[int, _option("Frames in a turntable.", "N", min=2)] = 72
    fps: Annotated[float | None, _option("A movie's frames per second.", "RATE", min=0.1)] = None

    def keywords(self) -> dict[str, Any]:
        """The arguments of `render_image`."""
        given = _given(**vars(self))
        look = {name: given.pop(name) for name in vars(Look()) if name in given}
        Look(**look)  # refuses a bad value before any work
        if self.size is not None:
            given["size"] = _numbers("--size", self.size, int, (2,), "1600x900")
            Export(given["size"])
        return {"frames": given.pop("movie_frames"), "look": look, **given}


@dataclass(frozen=True)
class Sharing:
    """Where a batch runs, and what it may replace."""

    workers: Annotated[
        int | None, _option("Scans at a time.  [default: as cores and memory allow]", "N", min=1)
    ] = None
    threads: Annotated[
        int | None, _option("Cores for each scan.  [default: an equal share]", "N", min=1)
    ] = None
    scheduler: Annotated[
        str | None, _option("Run on this Dask cluster, which must see the same files.", "ADDRESS")
    ] = None
    keep_names: Annotated[
        bool, _switch("--keep-names", "Put each input's name, maybe a patient's, in its output's.")
    ] = False
    overwrite: Annotated[bool, _switch("--overwrite", "Do finished scans again.")] = False


def grouped(command: Command) -> Command:
    """Show Typer the fields of each dataclass parameter as options of their own."""
    parameters, groups = [], {}
    for name, parameter in inspect.signature(command).parameters.items():
        if is_dataclass(group := parameter.annotation) and isinstance(group, type):
            members = inspect.signature(group).parameters
            groups[name] = group, list(members)
            parameters += members.values()
        else:
            parameters.append(parameter)

    @wraps(command)
    def call(**values: Any) -> None:
        for name, (group, fields) in groups.items():
            values[name] = group(**{field: values.pop(field) for field in fields})
        command(**values)

    flat: Any = call
    flat.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])
    flat.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flat


def join_lists(words: Sequence[str]) -> list[str]:
    """Make one word of the numbers after `--spacing` and its like, whose count varies."""
    joined: list[str] = []
    for word in words:
        if len(joined) > 1 and joined[-2] in _LISTS and _LIST_ITEM.fullmatch(word):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _numbers(
    option: str, text: str | None, parse: Callable[[str], Any], counts: Sequence[int], example: str
) -> tuple[Any, ...] | None:
    if text is None:
        return None
    try:
        numbers = tuple(map(parse, re.split(r"[\s,xX×]+", text.strip())))
    except ValueError:
        numbers = ()
    if len(numbers) not in counts:
        raise VoxbayesError(f"Write {option} like `{option} {example}`, not `{option} {text}`.")
    return numbers


def _voxel_range(text: str) -> tuple[int, int | None]:
    start, stop = text.split(":")
    return int(start or 0), int(stop) if stop else None
