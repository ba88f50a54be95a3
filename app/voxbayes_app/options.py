"""The command line's options, in groups that several commands share.

Each field's metadata holds its arguments for `argparse`.
"""

import re
from argparse import ArgumentParser, ArgumentTypeError, BooleanOptionalAction
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields
from math import inf, isfinite
from typing import Any, Literal, get_args

from voxbayes.errors import VoxbayesError
from voxbayes_app import scene

_LISTS = ("--spacing", "--crop", "--raw", "--size")
_LIST_ITEM = re.compile(r"-?[\d.:]+([eE][-+]?\d+)?,?")


def _option(text: str, parse: Callable[[str], Any], metavar: str, default: Any = None) -> Any:
    return field(default=default, metadata={"help": text, "type": parse, "metavar": metavar})


def _choice(text: str, choices: Sequence[str], default: str | None = None) -> Any:
    text = f"{text}: {', '.join(choices)}"
    return field(default=default, metadata={"help": text, "choices": choices, "metavar": "NAME"})


def _switch(text: str) -> Any:
    return field(default=False, metadata={"help": text, "action": "store_true"})


def _number(kind: type, low: float = 0, high: float = inf) -> Callable[[str], Any]:
    def parse(text: str) -> Any:
        with suppress(ValueError, OverflowError):
            if low <= (number := kind(text)) <= high and isfinite(number):
                return number
        limits = f"from {low:g}" + (f" to {high:g}" if high < inf else " up")
        raise ArgumentTypeError(f"{text!r} is not a {'whole ' * (kind is int)}number {limits}")

    return parse


def _several(item: Callable[[str], Any], counts: Sequence[int], example: str) -> Callable:
    def parse(text: str) -> tuple:
        with suppress(ValueError):
            if len(items := tuple(map(item, re.split(r"[\s,xX×]+", text.strip())))) in counts:
                return items
        raise ArgumentTypeError(f"write it like {example}, not {text}")

    return parse


def _voxel_range(text: str) -> tuple[int, int | None]:
    start, stop = text.split(":")
    return int(start or 0), int(stop) if stop else None


def _given(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


@dataclass(frozen=True)
class Reading:
    """Reading the input."""

    frame: int | None = _option("the time point or echo, from 0", _number(int), "N")
    series: int | None = _option("the DICOM series, as `info` numbers them", _number(int), "N")
    spacing: tuple[float, ...] | None = _option(
        "the voxel size in mm, in place of the file's; X Y for a 2D image",
        _several(_number(float), (1, 2, 3), "0.5 0.5 0.8"),
        "X Y Z",
    )
    crop: tuple[tuple[int, int | None], ...] | None = _option(
        "keep these ranges of voxels, such as 20:200 : 0:90",
        _several(_voxel_range, (2, 3), "20:200 : 0:90"),
        "X0:X1 Y0:Y1 Z0:Z1",
    )
    downsample: int | None = _option("average blocks of N voxels a side", _number(int, 1), "N")
    raw: tuple[int, ...] | None = _option(
        "read bare numbers with these sizes",
        _several(_number(int, 1), (2, 3, 4), "256 256 128"),
        "X Y Z",
    )
    raw_type: str | None = _option("their type, such as int16 (default: uint8)", str, "TYPE")
    raw_header: int | None = _option("bytes before them; -1 if unknown", _number(int, -1), "N")
    raw_big_endian: bool = _switch("their high byte comes first")

    def keywords(self) -> dict[str, Any]:
        """The arguments of `voxbayes.load`, whose lists are in array-axis order."""
        from voxbayes.io import RawLayout

        layout = _given(
            dtype=self.raw_type,
            header_bytes=self.raw_header,
            big_endian=self.raw_big_endian or None,
        )
        if layout and not self.raw:
            raise VoxbayesError("A raw file needs its sizes too, such as --raw 256 256 128.")
        return _given(
            frame=self.frame,
            series=self.series,
            spacing=self.spacing and self.spacing[::-1],
            crop=self.crop and self.crop[::-1],
            downsample=self.downsample,
            raw=self.raw and str(RawLayout(self.raw[::-1], **layout)),
        )


@dataclass(frozen=True)
class Estimating:
    """Estimating boundaries."""

    samples: int | None = _option("posterior samples (default: 150)", _number(int, 1), "N")
    seed: int | None = _option("the sampler's seed (default: 0)", _number(int), "N")
    sensitivity: float | None = _option(
        "0 to 1; higher finds fainter boundaries (default: 0.5)", _number(float, 0, 1), "S"
    )

    def keywords(self) -> dict[str, Any]:
        return _given(**vars(self))


@dataclass(frozen=True)
class Fitting:
    """Fitting vessels."""

    polarity: Literal["auto", "bright", "dark"] = _choice(
        "the vessels against their surroundings", ("auto", "bright", "dark"), "auto"
    )
    mask: str | None = _option("an image of the scan's size; search where it is not 0", str, "FILE")
    block_size: float | None = _option(
        "reconstruct at the nearest block size, and not across all sizes", _number(float), "MM"
    )


@dataclass(frozen=True)
class Drawing:
    """Drawing (what is left out is a scene's own, or suits the scan)."""

    view: str | None = _choice("the panes", scene.LAYOUT_NAMES)
    size: tuple[int, int] | None = _option(
        f"pixels, up to {scene.MAX_PIXELS} a side (default: 1600x900; less for 2D)",
        _several(_number(int, scene.MIN_PIXELS, scene.MAX_PIXELS), (2,), "1600x900"),
        "WxH",
    )
    pane: int | None = _option("only this pane, from 0", _number(int, 0, scene.MAX_PANES - 1), "N")
    transparent: bool | None = field(
        default=None,
        metadata={
            "help": "leave a PNG's or TIFF's background clear",
            "action": BooleanOptionalAction,
        },
    )
    labels: list[str] | None = field(
        default=None,
        metadata={
            "help": "which labels to draw; none if none is named (default: all)",
            "nargs": "*",
            "choices": ("titles", "legend", "scale_bar", "orientation"),
        },
    )
    polarity: str | None = _choice(
        "the vessels against their surroundings", ("auto", "bright", "dark")
    )
    side: str | None = _choice("where the camera stands", get_args(scene.StandardView))
    preset: str | None = _option("a built-in or saved look", str, "NAME")
    colour_by: str | None = _choice("what colours the surfaces", get_args(scene.ColourSource))
    colour_map: str | None = _choice("in which colours", get_args(scene.ColourMap))
    tree_colour: str | None = _choice("what colours the vessels", get_args(scene.TreeColour))
    normals: str | None = _choice("whose normals shade the posterior", ("posterior", "sobel"))
    opacity: float | None = _option("of the surfaces, 0 to 1", _number(float, 0, 1), "A")
    fuzziness: float | None = _option(
        "how far doubt dulls shine, 0 to 3", _number(float, 0, 3), "F"
    )
    shadows: float | None = _option("their strength, 0 to 1", _number(float, 0, 1), "S")
    movie: str | None = _choice("what an MP4 or GIF shows", ("turntable", "time"))
    movie_frames: int | None = _option("frames in a turntable (default: 72)", _number(int, 2), "N")
    fps: float | None = _option("a movie's frames a second", _number(float, 0.01, 1000), "RATE")

    def keywords(self) -> dict[str, Any]:
        """The arguments of `render_image`."""
        given = _given(**{**vars(self), "movie_frames": None}, frames=self.movie_frames)
        look = {name: given.pop(name) for name in vars(scene.Look()) if name in given}
        return {"look": look, **given}


@dataclass(frozen=True)
class Running:
    """Running."""

    overwrite: bool = _switch("replace an earlier output")
    threads: int | None = _option("cores to use (default: all)", _number(int, 1), "N")


@dataclass(frozen=True)
class Sharing:
    """Running a batch."""

    overwrite: bool = _switch("do finished scans again")
    workers: int | None = _option(
        "scans at a time (default: as cores and memory allow)", _number(int, 1), "N"
    )
    threads: int | None = _option("cores for each (default: an equal share)", _number(int, 1), "N")
    scheduler: str | None = _option(
        "run on this Dask cluster, whose workers must see the same files", str, "ADDRESS"
    )
    keep_names: bool = _switch("put each input's name, which may be a patient's, in its output's")


def add_group(parser: ArgumentParser, group: Any) -> None:
    section = parser.add_argument_group(group.__doc__.rstrip("."))
    for option in fields(group):
        flag = f"--{option.name.replace('_', '-')}"
        section.add_argument(flag, default=option.default, **option.metadata)


def join_lists(words: Sequence[str]) -> list[str]:
    """Make one word of the numbers after `--spacing` and its like, whose count varies."""
    joined: list[str] = []
    for word in words:
        if len(joined) > 1 and joined[-2] in _LISTS and _LIST_ITEM.fullmatch(word):
            joined[-1] += f" {word}"
        else:
            joined.append(word)
    return joined
