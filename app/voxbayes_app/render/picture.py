"""From a study and a scene to everything that a `Stage` needs. No OpenGL, so any thread will do."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.volume import Grid
from voxbayes_app.render import meshes
from voxbayes_app.render.camera import default_camera
from voxbayes_app.render.colours import (
    Legend,
    as_bytes,
    colour_table,
    number,
    opacity_table,
    ramp_legend,
    surface_legend,
)
from voxbayes_app.render.layers import Cast, Flat, cast_of, field_of, flat_of
from voxbayes_app.render.meshes import Mesh
from voxbayes_app.render.study import Study
from voxbayes_app.scene import VIEW_QUANTITY, VIEW_TITLES, Camera, Light, Scene, Vector, View

if TYPE_CHECKING:
    from voxbayes import Vessels

HISTOGRAM_BINS = 64
_FIELD_BEHIND: dict[View, View | None] = {
    "tree": None,
    "features": None,
    "tree_on_mip": "mip",
    "tree_in_posterior": "posterior",
}
_GLASS = 0.22  # the opacity of walls that the tree must show through
_GREYS = np.repeat(np.arange(256, dtype=np.uint8)[:, None], 3, axis=1)


@dataclass(frozen=True)
class Content:
    """What OpenGL draws of a pane. Equal contents give equal pixels, so a `Stage` can keep them."""

    light: Light
    background: Vector
    cast: Cast | None = None
    flat: Flat | None = None
    meshes: tuple[Mesh, ...] = ()


@dataclass(frozen=True)
class Pane:
    view: View
    title: str
    content: Content
    legends: tuple[Legend, ...] = ()


@dataclass(frozen=True, eq=False)
class Picture:
    """A scene made ready to draw.

    Attributes:
        camera: The scene's, or the automatic one.
        notes: What the user should know about what is drawn.
    """

    scene: Scene
    grid: Grid
    camera: Camera
    panes: tuple[Pane, ...]
    vessels: "Vessels | None"
    notes: tuple[str, ...]

    @property
    def unit(self) -> str:
        return self.grid.unit


def prepare(study: Study, scene: Scene) -> Picture:
    """Pack whatever the panes need and the study has not kept from an earlier call.

    A pane whose result has not been computed yet shows the scan meanwhile.
    """
    panes = tuple(_pane(study, scene, view) for view in scene.panes)
    notes = []
    if study.vessels is not None and "vessels" in scene.jobs and not study.vessels.branches:
        notes.append(study.vessels.summary())
    casts = [pane.content.cast for pane in panes if pane.content.cast]
    if (reduction := max((cast.packed.field.reduction for cast in casts), default=1)) > 1:
        notes.append(f"The scan is too long for OpenGL, and is drawn {reduction} times coarser.")
    camera = scene.camera or study.cached("camera", None, lambda: default_camera(study))
    return Picture(scene, study.grid, camera, panes, study.vessels, tuple(notes))


def histogram(study: Study, view: View) -> np.ndarray | None:
    """Counts over 0 to 1 of what a view's transfer function acts on; None if there is nothing."""
    quantity = VIEW_QUANTITY.get(view)
    if quantity == "probability":
        if study.boundaries is None:
            return None
        return np.histogram(study.boundaries.site_mean, HISTOGRAM_BINS, (0, 1))[0]
    if quantity is None or not (study.can_show(view) and study.holds(view)):
        return None
    values = field_of(study, Scene(), view).values[::2, ::2, ::2]
    return np.bincount(values[values > 0] // (256 // HISTOGRAM_BINS), minlength=HISTOGRAM_BINS)


def _pane(study: Study, scene: Scene, view: View) -> Pane:
    title, look = VIEW_TITLES[view], scene.look
    if not study.can_show(view):
        raise VoxbayesError(
            f"This result folder does not hold what the {view} view draws. Open the scan itself."
        )
    if not study.holds(view):
        return _stand_in(study, scene)
    if study.volume is None and look.normals == "sobel":
        scene = replace(scene, look=replace(look, normals="posterior"))

    content = Content(look.light, look.background)
    legends: list[Legend | None] = []
    if view in _FIELD_BEHIND:
        drawn, legend = _meshes(study, scene, view)
        content = replace(content, meshes=drawn)
        legends.append(legend)
    if behind := _FIELD_BEHIND.get(view, view):
        if study.grid.ndim == 2:
            content = replace(content, flat=flat_of(study, scene, behind))
        else:
            look = scene.look
            if view == "tree_in_posterior":
                look = replace(look, opacity=_GLASS * look.opacity, shadows=0.0)
            content = replace(content, cast=cast_of(study, scene, behind, look))
        if view != "tree_on_mip":
            legends.append(_field_legend(study, scene, behind))

    if behind == "posterior" and scene.draw is not None:
        title = "One posterior draw"
    if behind == "posterior" and scene.look.normals == "sobel" and content.cast:
        title += ", Sobel normals"
    if view == "posterior" and _is_blank(study, scene):
        title += ": no boundary shows"
    if view in _FIELD_BEHIND and study.vessels is not None and not study.vessels.branches:
        title += ": no vessels found"
    if view == "mip" and content.flat:
        title = VIEW_TITLES["intensity"]
    elif view == "mip" and study.has_dark_vessels:
        title = "Minimum-intensity projection, inverted"
    return Pane(view, title, content, tuple(filter(None, legends)))


def _is_blank(study: Study, scene: Scene) -> bool:
    sheets = field_of(study, scene, "posterior")
    return study.cached("blank", sheets, lambda: not sheets.values.max())


def _stand_in(study: Study, scene: Scene) -> Pane:
    """It is drawn roughly, since the processor is busy with the result."""
    look, solid = scene.look, study.grid.ndim == 3
    view: View = "mip" if solid and study.modality == "angiography" else "intensity"
    cast = cast_of(study, scene, view, look, rough=True) if solid else None
    flat = None if solid else flat_of(study, scene, view)
    content = Content(look.light, look.background, cast, flat)
    return Pane(view, f"{VIEW_TITLES[view]} (no result yet)", content)


def _meshes(study: Study, scene: Scene, view: View) -> tuple[tuple[Mesh, ...], Legend | None]:
    vessels, look, cuts, branch = study.vessels, scene.look, scene.cuts, scene.branch
    assert vessels is not None
    thin = view == "tree_on_mip"

    def build() -> tuple[Mesh, Legend | None]:
        if view == "features":
            return meshes.feature_mesh(vessels.features, vessels.grid.ndim)
        return meshes.tree_mesh(vessels, look, thin)

    whole, legend = study.cached(view, (vessels, look.tree_colour, look.tree_map), build)
    drawn = [study.cached(f"{view} cut", (whole, cuts), lambda: whole.cut(cuts, study.grid))]
    if view != "features" and branch is not None and 0 <= branch < len(vessels.branches):
        drawn.append(
            study.cached(
                f"{view} highlight",
                (vessels, branch, cuts),
                lambda: meshes.highlight_mesh(vessels, branch, thin).cut(cuts, study.grid),
            )
        )
    return tuple(drawn), legend


def _field_legend(study: Study, scene: Scene, view: View) -> Legend | None:
    look, flat = scene.look, study.grid.ndim == 2
    if look.colour_by == "depth" and flat:
        look = replace(look, colour_by="plain")
    if view == "posterior" or (look.colour_by == "depth" and view != "mip"):
        return surface_legend(look)
    low, high = map(number, field_of(study, scene, view).limits)
    quantity = VIEW_QUANTITY.get(view, "intensity")
    name = {"gradient": f"Gradient per {study.grid.unit}", "reconstruction": "Model contrast"}.get(
        quantity, "Intensity"
    )
    if flat or view == "mip":
        photograph = view == "intensity" and study.scan.colour is not None
        return None if photograph else ramp_legend(name, low, high, _GREYS)
    colours = np.tile(np.append(colour_table(look.colour_map)[0], 0), (256, 1))
    colours[:, 3] = as_bytes(opacity_table(look.curve(quantity)))
    return ramp_legend(f"{name} (opacity)", low, high, colours)
