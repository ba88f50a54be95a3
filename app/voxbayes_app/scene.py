"""What is shown and how: frozen plain data, changed with `dataclasses.replace`.

Points and directions are LPS, and lengths are in the scan's unit. This module imports nothing
heavy, so the command line can take its choices from here.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import chain
from math import isfinite
from typing import Any, Literal, get_args

from voxbayes.errors import VoxbayesError

Vector = tuple[float, float, float]
Curve = tuple[tuple[float, float], ...]
"""A transfer function: (value, opacity) points, both from 0 to 1, joined by straight lines."""
Box = tuple[tuple[int, int], ...]
"""A (start, stop) range of voxels for each array axis, so z comes first."""

View = Literal[
    "posterior",
    "sobel",
    "smooth_sobel",
    "intensity",
    "mip",
    "reconstruction",
    "features",
    "tree",
    "tree_on_mip",
    "tree_in_posterior",
]
Job = Literal["boundaries", "vessels"]
Quantity = Literal["probability", "gradient", "intensity", "reconstruction"]
ColourSource = Literal["deviation", "normal_deviation", "disagreement", "depth", "plain"]
ColourMap = Literal["skin", "amber", "viridis", "cividis", "plasma", "grey"]
TreeColour = Literal["radius", "branch", "fit"]
StandardView = Literal["front", "back", "left", "right", "top", "bottom"]

VIEW_TITLES: dict[View, str] = {
    "posterior": "Bayesian posterior",
    "sobel": "Sobel gradient",
    "smooth_sobel": "Smoothed Sobel gradient",
    "intensity": "Intensity",
    "mip": "Maximum-intensity projection",
    "reconstruction": "Gaussian reconstruction",
    "features": "Gaussian features",
    "tree": "Vessel tree",
    "tree_on_mip": "Vessel tree over the scan",
    "tree_in_posterior": "Vessel tree in the posterior",
}
COLOUR_TITLES: dict[ColourSource, str] = {
    "deviation": "Boundary deviation",
    "normal_deviation": "Normal deviation",
    "disagreement": "Chain disagreement",
    "depth": "Depth",
    "plain": "Plain",
}
VIEW_JOBS: dict[View, tuple[Job, ...]] = {
    "posterior": ("boundaries",),
    "reconstruction": ("vessels",),
    "features": ("vessels",),
    "tree": ("vessels",),
    "tree_on_mip": ("vessels",),
    "tree_in_posterior": ("boundaries", "vessels"),
}
"""The results that a view draws."""
SCAN_VIEWS: tuple[View, ...] = ("sobel", "smooth_sobel", "intensity", "mip", "tree_on_mip")
"""The views that draw the scan itself, which a result folder does not hold."""
VIEW_QUANTITY: dict[View, Quantity] = {
    "posterior": "probability",
    "tree_in_posterior": "probability",
    "sobel": "gradient",
    "smooth_sobel": "gradient",
    "intensity": "intensity",
    "reconstruction": "reconstruction",
}
"""Which of `Look`'s transfer functions a view uses."""
LAYOUT_NAMES: tuple[str, ...] = ("compare", "vessels", *get_args(View))
MAX_PANES = 4
MAX_PIXELS = 8000
MIN_PIXELS = 16
SCENE_SUFFIX = ".voxscene"


def _check_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise VoxbayesError(f"The {name} must be from {low:g} to {high:g}, not {value:g}.")


def _check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise VoxbayesError(f"The {name} must be one of {', '.join(choices)}, not {value!r}.")


def _check_finite(name: str, *numbers: float) -> None:
    if not all(map(isfinite, numbers)):
        raise VoxbayesError(f"The {name} must be finite numbers.")


def _check_box(name: str, box: Box | None) -> None:
    if box is not None and not all(0 <= start < stop for start, stop in box):
        raise VoxbayesError(f"Each range of the {name} must hold a voxel, but it is {box}.")


@dataclass(frozen=True)
class Source:
    """Where the scan comes from, with the options of `voxbayes.load`.

    `path` is a file, a DICOM folder, a result folder or `sample:NAME`; None for an array.
    """

    path: str | None = None
    frame: int = 0
    series: int | None = None
    spacing: tuple[float, ...] | None = None
    raw: str | None = None
    crop: tuple[tuple[int, int | None], ...] | None = None
    downsample: int | None = None

    @property
    def reading(self) -> dict[str, Any]:
        """The keywords for `voxbayes.load` and `describe`."""
        return {k: value for k, value in vars(self).items() if k != "path" and value is not None}


@dataclass(frozen=True)
class Estimation:
    """The settings of the boundary estimator; `box` limits it to part of the scan."""

    samples: int = 150
    seed: int = 0
    sensitivity: float = 0.5
    box: Box | None = None

    def __post_init__(self) -> None:
        _check_box("estimation box", self.box)


@dataclass(frozen=True)
class Tracing:
    """The settings of the vessel fit; `box` limits it to part of the scan."""

    polarity: Literal["auto", "bright", "dark"] = "auto"
    box: Box | None = None

    def __post_init__(self) -> None:
        _check_box("tracing box", self.box)


@dataclass(frozen=True)
class Camera:
    """A parallel projection, so that one scale bar is true at every depth.

    Attributes:
        focus: The point in the middle of each pane, which the camera turns about.
        forward: Unit vector from the viewer into the picture.
        up: Unit vector towards the top of the picture, square to `forward`.
        span: The width and height that a pane of any shape must at least show.
    """

    focus: Vector
    forward: Vector
    up: Vector
    span: tuple[float, float]

    def __post_init__(self) -> None:
        numbers = (*self.focus, *self.forward, *self.up, *self.span)
        pairs = ((self.forward, self.forward, 1), (self.up, self.up, 1), (self.forward, self.up, 0))
        square = all(
            abs(sum(x * y for x, y in zip(a, b, strict=True)) - product) < 0.01
            for a, b, product in pairs
        )
        if not (all(map(isfinite, numbers)) and square and min(self.span) > 0):
            raise VoxbayesError(
                "A camera needs a positive span, and unit forward and up vectors at right angles."
            )


@dataclass(frozen=True)
class Light:
    """A distant light that turns with the camera: degrees to the viewer's right, and above."""

    azimuth: float = -35.0
    elevation: float = 35.0

    def __post_init__(self) -> None:
        _check_range("light's azimuth", self.azimuth, -180, 180)
        _check_range("light's elevation", self.elevation, -90, 90)


@dataclass(frozen=True)
class Look:
    """Everything that a preset holds.

    Attributes:
        probability: Opacity of one sheet against its posterior mean.
        gradient: Opacity against Sobel magnitude, scaled so that the automatic threshold is 0.5.
        intensity: Opacity against the scan's value, scaled in the same way.
        reconstruction: Opacity against the Gaussian model's value.
        opacity: Scales all four, from 0 to 1.
        colour_by: What colours the posterior; depth and plain apply to the other views too.
        fuzziness: How strongly doubt about a normal dulls its shading, from 0 to 3.
        shadows: Strength of the soft shadows and ambient occlusion, from 0 to 1.
        normals: With "sobel", the posterior keeps its opacity and colour but is shaded by Sobel's
            normals.
        bright_only: Show only the boundaries of what is bright, such as vessel walls, and not
            the outline of the head around them. It needs the scan.
        background: Red, green and blue, from 0 to 1.
    """

    probability: Curve = ((0.0, 0.0), (0.35, 0.0), (0.55, 0.35), (0.85, 1.0), (1.0, 1.0))
    gradient: Curve = ((0.0, 0.0), (0.45, 0.0), (0.75, 0.8), (1.0, 1.0))
    intensity: Curve = ((0.0, 0.0), (0.45, 0.0), (1.0, 0.9))
    reconstruction: Curve = ((0.0, 0.0), (0.15, 0.0), (0.4, 0.8), (1.0, 1.0))
    opacity: float = 1.0
    colour_by: ColourSource = "deviation"
    colour_map: ColourMap = "skin"
    fuzziness: float = 1.0
    shadows: float = 0.8
    light: Light = Light()
    normals: Literal["posterior", "sobel"] = "posterior"
    bright_only: bool = False
    tree_colour: TreeColour = "radius"
    tree_map: ColourMap = "plasma"
    background: Vector = (0.055, 0.06, 0.075)

    def __post_init__(self) -> None:
        _check_range("opacity", self.opacity, 0, 1)
        _check_range("fuzziness", self.fuzziness, 0, 3)
        _check_range("strength of the shadows", self.shadows, 0, 1)
        _check_choice("colour source", self.colour_by, get_args(ColourSource))
        _check_choice("colour map", self.colour_map, get_args(ColourMap))
        _check_choice("tree's colour map", self.tree_map, get_args(ColourMap))
        _check_choice("tree's colour", self.tree_colour, get_args(TreeColour))
        _check_choice("normals", self.normals, ("posterior", "sobel"))
        for channel in self.background:
            _check_range("background's channels", channel, 0, 1)
        for quantity in get_args(Quantity):
            if not (curve := self.curve(quantity)):
                raise VoxbayesError(f"The {quantity} transfer function needs at least one point.")
            for number in (number for point in curve for number in point):
                _check_range(f"points of the {quantity} transfer function", number, 0, 1)

    def curve(self, quantity: Quantity) -> Curve:
        return getattr(self, quantity)

    def with_curve(self, quantity: Quantity, curve: Curve) -> "Look":
        return replace(self, **{quantity: curve})  # type: ignore[arg-type]


@dataclass(frozen=True)
class Plane:
    """A clip plane. The side that `normal` points to is removed."""

    point: Vector
    normal: Vector

    def __post_init__(self) -> None:
        if not (any(self.normal) and all(map(isfinite, (*self.point, *self.normal)))):
            raise VoxbayesError("A clip plane needs a point and a normal that is not zero.")


@dataclass(frozen=True)
class Lasso:
    """An outline pushed through the whole scan along `forward`; it erases its inside or outside."""

    outline: tuple[Vector, ...]
    forward: Vector
    keep_inside: bool = False

    def __post_init__(self) -> None:
        if len(self.outline) < 3 or not any(self.forward):
            raise VoxbayesError("A lasso needs at least three points and a direction.")
        _check_finite("lasso's points", *self.forward, *chain(*self.outline))


@dataclass(frozen=True)
class Cuts:
    """What is hidden, in all panes at once. To undo a lasso, drop the last one."""

    box: Box | None = None
    plane: Plane | None = None
    lassos: tuple[Lasso, ...] = ()

    def __post_init__(self) -> None:
        _check_box("crop box", self.box)


@dataclass(frozen=True)
class Labels:
    """What is drawn over each pane."""

    titles: bool = True
    legend: bool = True
    scale_bar: bool = True
    orientation: bool = True

    @classmethod
    def only(cls, names: Collection[str]) -> "Labels":
        known = tuple(vars(cls()))
        for name in names:
            _check_choice("label", name, known)
        return cls(*(name in names for name in known))


@dataclass(frozen=True)
class Slices:
    """The slice views: where they cross, and the values shown black and white (None: automatic)."""

    cursor: Vector | None = None
    levels: tuple[float, float] | None = None
    probability: bool = True
    centrelines: bool = True

    def __post_init__(self) -> None:
        _check_finite("slices' cursor and levels", *self.cursor or (), *self.levels or ())


@dataclass(frozen=True)
class Export:
    """How the scene is written as a picture or movie: `pane` is one pane's index, or None."""

    size: tuple[int, int] = (1600, 900)
    pane: int | None = None
    transparent: bool = False

    def __post_init__(self) -> None:
        for name, pixels in zip(("width", "height"), self.size, strict=True):
            _check_range(f"picture's {name} in pixels", pixels, MIN_PIXELS, MAX_PIXELS)


@dataclass(frozen=True)
class Scene:
    """All the state of the window, and all that a picture depends on besides the scan.

    Attributes:
        panes: One to four views, which share the camera.
        camera: None frames the scanned region from the default side.
        draw: The number of one posterior draw to show in place of the mean.
        branch: The index of the highlighted vessel branch.
        ruler: No point, the first end of a measurement, or both ends.
    """

    source: Source = Source()
    estimation: Estimation = Estimation()
    tracing: Tracing = Tracing()
    panes: tuple[View, ...] = ("posterior", "sobel")
    camera: Camera | None = None
    look: Look = Look()
    cuts: Cuts = Cuts()
    labels: Labels = Labels()
    slices: Slices = Slices()
    export: Export = Export()
    draw: int | None = None
    branch: int | None = None
    ruler: tuple[Vector, ...] = ()

    def __post_init__(self) -> None:
        _check_range("number of panes", len(self.panes), 1, MAX_PANES)
        _check_range("number of ruler points", len(self.ruler), 0, 2)
        _check_finite("ruler's points", *chain(*self.ruler))
        for view in self.panes:
            _check_choice("view", view, get_args(View))

    @property
    def jobs(self) -> tuple[Job, ...]:
        """The results that the panes draw."""
        return tuple(dict.fromkeys(job for view in self.panes for job in VIEW_JOBS.get(view, ())))

    def exported(self) -> "Scene":
        """The scene with only the pane that its export asks for."""
        if (pane := self.export.pane) is None:
            return self
        _check_range("pane's index", pane, 0, len(self.panes) - 1)
        return replace(self, panes=(self.panes[pane],), export=replace(self.export, pane=None))

    def at_frame(self, frame: int) -> "Scene":
        return replace(self, source=replace(self.source, frame=frame))


def layout(name: str, ndim: int = 3) -> tuple[View, ...]:
    """The panes that one of `LAYOUT_NAMES` stands for."""
    _check_choice("view", name, LAYOUT_NAMES)
    if name == "compare":
        return ("intensity", "posterior", "sobel") if ndim == 2 else ("posterior", "sobel")
    if name == "vessels":
        return ("intensity", "tree_on_mip") if ndim == 2 else ("mip", "tree")
    return (name,)  # type: ignore[return-value]
