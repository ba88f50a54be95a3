"""The things that a pane is made of, each packed once and kept in its `Study`."""

from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np

from voxbayes.volume import Grid, Volume
from voxbayes_app.render import aids, fields
from voxbayes_app.render.colours import (
    GREATEST_DISAGREEMENT,
    GREATEST_SPREAD,
    colour_table,
    least_visible,
    opacity_table,
    surface_shares,
)
from voxbayes_app.render.cuts import erased, is_kept
from voxbayes_app.render.fields import Field
from voxbayes_app.render.patches import Hull, hull_of
from voxbayes_app.render.study import Study, box_corners
from voxbayes_app.render.thresholds import echo_threshold, vessel_threshold
from voxbayes_app.scene import VIEW_QUANTITY, Curve, Cuts, Look, Plane, Scene, Vector, View

Kind = Literal["sheets", "cloud", "projection"]
_SMOOTHING = 1.5  # voxels
_CUT_OFF_STEP = 12  # of 255; sheets are packed again only when the cut-off passes a step
_ROUGH_SIDE = 110
_FINEST_LINES = 1200  # pixels of an image, for each that a line is widened on either side
_BRIGHT = 128  # the automatic threshold
_EVERY_SHEET: Curve = ((0.0, 0.95), (1.0, 1.0))


@dataclass(frozen=True, eq=False)
class Packed:
    """A field after the lassos, with the blocks that let rays leap through it."""

    field: Field
    blocks: np.ndarray
    hull: Hull


@dataclass(frozen=True)
class Cast:
    """A field and how to cast rays through it. Equal casts give equal pixels.

    Attributes:
        crop: Two opposite LPS corners of a box along the field's axes.
        step: The distance between samples, in voxels.
    """

    kind: Kind
    packed: Packed
    occluders: aids.Occluders | None
    curve: Curve
    look: Look
    crop: tuple[Vector, ...] | None
    plane: Plane | None
    step: float = 0.5


@dataclass(frozen=True, eq=False)
class Flat:
    """A 2D image as RGB bytes, in its place in the world."""

    grid: Grid
    pixels: np.ndarray


def field_of(study: Study, scene: Scene, view: View) -> Field:
    """The uncut field of one of the views that draw a field."""
    if view == "posterior":
        return _sheets(study, scene)
    if view == "reconstruction":
        vessels = study.vessels
        assert vessels is not None
        return study.cached(
            view, vessels, lambda: fields.pack_model(vessels.grid, vessels.reconstruction)
        )
    if view in ("sobel", "smooth_sobel"):
        smoothing = _SMOOTHING if view == "smooth_sobel" else 0.0
        return study.cached(
            view, None, lambda: fields.pack_gradient(study.scan, study.region, smoothing)
        )
    return study.cached(view, study.has_dark_vessels, lambda: _intensity(study, view))


def cast_of(study: Study, scene: Scene, view: View, look: Look, rough: bool = False) -> Cast:
    """A 3D view, drawn with `look`. A `rough` intensity or projection is quick, and coarse."""
    kind: Kind = "sheets" if view == "posterior" else "projection" if view == "mip" else "cloud"
    cuts, slot = scene.cuts, "rough" if rough else view
    if rough:
        stride = max(1, round(np.prod(study.grid.shape) ** (1 / 3) / _ROUGH_SIDE))
        source = study.cached(slot, view, lambda: _intensity(study, view, stride))
    else:
        source = field_of(study, scene, view)
    field = study.cached(
        f"{slot} erased", (source, cuts.lassos), lambda: erased(source, cuts.lassos)
    )
    curve = _curve(scene, view)
    least = {"sheets": int(255 * aids.SHEET_EDGE), "cloud": least_visible(curve)}.get(kind)

    def pack() -> Packed:
        if least is None:
            maxima = aids.maxima(field.values)
            return Packed(field, maxima, hull_of(np.ones(maxima.shape, bool), 4, field.grid))
        gaps = aids.gaps(field.values, least)
        return Packed(field, gaps, hull_of(aids.halved(gaps == 0), 4, field.grid))

    packed = study.cached(f"{slot} packed", (field, least), pack)
    occluders = None
    if kind != "projection":
        occluders = study.cached(
            f"{slot} occluders",
            (field, curve, cuts),
            lambda: aids.occluders(field, opacity_table(curve), kind == "sheets", cuts, study.grid),
        )
    crop = None
    if cuts.box is not None:
        crop = tuple(map(tuple, box_corners(study.grid, cuts.box)[[0, -1]].tolist()))
    step = 1.0 if rough else 0.7 if kind == "projection" else 0.5
    return Cast(kind, packed, occluders, curve, look, crop, cuts.plane, step)


def flat_of(study: Study, scene: Scene, view: View) -> Flat:
    """A 2D view."""
    field = field_of(study, scene, view)
    key = (field, scene.look, scene.cuts, scene.draw)
    return study.cached(
        f"{view} flat", key, lambda: _trimmed(_paint(study, scene, view, field), study)
    )


def _intensity(study: Study, view: View, stride: int = 1) -> Field:
    if study.grid.ndim == 2:
        return fields.pack_intensity(study.scan, study.scan.scanned, (0.1, 99.8))
    pack = partial(fields.pack_intensity, study.scan, study.region, stride=stride)
    if view == "mip":  # nearly every ray meets something beyond the median
        return pack((50, 0.02 if study.has_dark_vessels else 99.98))
    if study.modality == "angiography":
        return pack((0.1, 99.98), vessel_threshold)
    return pack((0.1, 99.8), echo_threshold)


def _curve(scene: Scene, view: View) -> Curve:
    if view == "posterior" and scene.draw is not None:
        return _EVERY_SHEET
    return scene.look.curve(VIEW_QUANTITY.get(view, "intensity"))


def shown_sites(study: Study, scene: Scene, least: float) -> np.ndarray:
    """Which sites are drawn: those of the scene's draw, or else whose mean is above `least`."""
    result = study.boundaries
    assert result is not None
    chosen = result.site_mean > least if scene.draw is None else result.site_draw(scene.draw)
    possible = study.volume is not None and study.grid.ndim == 3 and not study.has_dark_vessels
    if scene.look.bright_only and possible:
        intensity = field_of(study, scene, "intensity")
        chosen &= study.cached(
            "bright", result, lambda: fields.beside_bright(result, intensity, _BRIGHT)
        )
    return chosen


def _sheets(study: Study, scene: Scene) -> Field:
    result, look = study.boundaries, scene.look
    assert result is not None
    cut_off = least_visible(look.probability) // _CUT_OFF_STEP * _CUT_OFF_STEP / 255
    with_disagreement = look.colour_by == "disagreement"
    sheets = study.cached(
        "posterior",
        (
            result,
            cut_off,
            scene.draw,
            look.bright_only and not study.has_dark_vessels,
            with_disagreement,
        ),
        lambda: fields.pack_sheets(result, shown_sites(study, scene, cut_off), with_disagreement),
    )
    if look.normals == "posterior" or study.grid.ndim == 2:
        return sheets
    return study.cached("swapped", sheets, lambda: fields.with_sobel_normals(sheets, study.scan))


def _paint(study: Study, scene: Scene, view: View, field: Field) -> Flat:
    look, values = scene.look, field.values[0]
    if view == "posterior":
        assert field.attributes is not None
        probability, spread = np.moveaxis(field.attributes[0, ..., 2:], -1, 0)
        differing = values if field.disagreement is None else field.disagreement[0]
        shares = surface_shares(
            look,
            probability / np.float32(255),
            spread * np.float32(GREATEST_SPREAD / 255),
            differing * np.float32(GREATEST_DISAGREEMENT / 255),
        )
        line = np.clip((values / np.float32(255) - 0.35) / 0.45, 0, 1)
        strength = look.opacity * line * opacity_table(_curve(scene, view))[probability]
        colours = colour_table(look.colour_map)[shares]
        # The sheets are packed over their own box, but the picture is as large as the image.
        pixels = np.zeros((*study.grid.shape, 3), np.uint8)
        top, left = study.grid.to_index(field.grid.origin).round().astype(int)
        if field.reduction == 1:
            pixels[top : top + len(values), left : left + values.shape[1]] = (
                strength[..., None] * colours
            )
            pixels = _thickened(pixels, max(stop - start for start, stop in study.unpadded))
            return _cut_flat(fields.solid(study.grid), pixels, scene.cuts, study.grid)
        pixels = (strength[..., None] * colours).astype(np.uint8)
    elif view == "intensity" and _is_photograph(study.scan, field):
        pixels = np.array(study.scan.colour)
    else:
        pixels = np.repeat(values[..., None], 3, axis=2)
    return _cut_flat(field.grid, pixels, scene.cuts, study.grid)


def _thickened(lines: np.ndarray, side: int) -> np.ndarray:
    """A large image is shown reduced, in which lines of one pixel would fade."""
    if not (reach := round(side / _FINEST_LINES)):
        return lines
    from scipy.ndimage import maximum_filter

    return maximum_filter(lines, 2 * reach + 1, axes=(0, 1))


def _trimmed(flat: Flat, study: Study) -> Flat:
    if flat.grid.shape[1:] != study.grid.shape:
        return flat
    box = tuple(slice(*axis) for axis in study.unpadded)
    return Flat(flat.grid.cropped([slice(None), *box]), flat.pixels[box].copy())


def _is_photograph(volume: Volume, field: Field) -> bool:
    return volume.colour is not None and volume.colour.dtype == np.uint8 and field.reduction == 1


def _cut_flat(grid: Grid, pixels: np.ndarray, cuts: Cuts, whole: Grid) -> Flat:
    if cuts != Cuts():
        points = grid.to_world(np.indices(grid.shape).reshape(3, -1).T)
        pixels[~is_kept(points, cuts, whole).reshape(pixels.shape[:2])] = 0
    return Flat(grid, pixels)
