"""Titles, legends, scale bar, orientation marker and ruler, drawn in proportion to their pane."""

from dataclasses import dataclass
from functools import lru_cache
from importlib.util import find_spec
from itertools import combinations
from math import dist
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from voxbayes.volume import Grid
from voxbayes_app.render.camera import axes, pixel_size, project
from voxbayes_app.render.colours import Colour, Legend, length_text
from voxbayes_app.render.picture import Pane, Picture
from voxbayes_app.render.study import box_corners
from voxbayes_app.scene import Camera, Cuts

_AXIS_COLOURS: tuple[Colour, ...] = ((235, 130, 60), (60, 190, 150), (100, 170, 250))
_RULER: Colour = (255, 225, 70)
_GUIDE: Colour = (110, 160, 215)
_FINE = 3  # Pillow draws lines with no smoothing, so they are drawn larger and reduced


@dataclass(frozen=True)
class Pen:
    """The height of the text in pixels, its colour, and the colour that outlines it."""

    em: int
    ink: Colour
    paper: Colour | None

    @property
    def small(self) -> int:
        return max(1, round(0.8 * self.em))


def pen_for(size: tuple[int, int], background: Colour, transparent: bool, least: float) -> Pen:
    legible = min(12, min(size) / 26)
    em = max(
        round(max(least, legible, min(0.034 * size[0], 0.028 * size[1], 0.012 * sum(size)))), 1
    )
    if transparent:  # the page is unknown, and this grey reads on white and on black
        return Pen(em, (118, 118, 118), None)
    return Pen(em, (25, 28, 34) if sum(background) > 420 else (226, 229, 235), background)


def label(image: Image.Image, picture: Picture, pane: Pane, camera: Camera, pen: Pen) -> None:
    """Write the scene's labels and ruler on one pane's "RGB" or "RGBA" image."""
    labels, (width, height), margin = picture.scene.labels, image.size, round(0.8 * pen.em)
    if len(picture.scene.ruler):
        _ruler(image, picture, camera, pen)
    if labels.titles:
        room = max(width - 2 * margin, 1) / _font(pen.em).getlength(pane.title)
        _place(image, _text(pane.title, max(1, int(pen.em * min(room, 1))), pen), margin, margin)
    if labels.legend:
        bottom = height - margin
        for legend in pane.legends:
            badge = _legend(legend, min(11 * pen.em, max(width // 2, 2)), pen)
            bottom -= badge.height
            _place(image, badge, margin, bottom)
            bottom -= margin // 2
    if labels.scale_bar:
        badge = _scale_bar(
            pixel_size(camera, image.size), min(width / 4, height / 3), picture.unit, pen
        )
        _place(image, badge, width - margin - badge.width, height - margin - badge.height)
    if labels.orientation and (picture.grid.ndim == 3 or picture.grid.oriented):
        badge = _marker(camera.forward, camera.up, picture.grid.oriented, pen)
        _place(image, badge, width - margin // 2 - badge.width, 2 * pen.em)


def draw_guides(image: Image.Image, grid: Grid, cuts: Cuts, camera: Camera, width: int) -> None:
    """Outline the crop box, and where the clip plane crosses it."""
    corners = box_corners(grid, cuts.box)
    edges = [(a, b) for a, b in combinations(range(len(corners)), 2) if (a ^ b).bit_count() == 1]
    lines = [corners[[a, b]] for a, b in edges] if cuts.box else []
    if cuts.plane is not None and grid.ndim == 3:
        heights = (corners - cuts.plane.point) @ cuts.plane.normal
        crossings = {
            (a, b): corners[a] + (corners[b] - corners[a]) * heights[a] / (heights[a] - heights[b])
            for a, b in edges
            if (heights[a] > 0) != (heights[b] > 0)
        }
        # Four corners lie on one face if they agree in one bit.
        lines += [
            np.array([crossings[one], crossings[other]])
            for one, other in combinations(crossings, 2)
            if any(len({corner & bit for corner in one + other}) == 1 for bit in (1, 2, 4))
        ]
    draw = ImageDraw.Draw(image)
    for line in lines:
        draw.line(project(camera, image.size, line).ravel().tolist(), _GUIDE, width)


@lru_cache(maxsize=16)
def _font(em: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's copy of DejaVu Sans, found without the cost of importing it."""
    home = Path(str(find_spec("matplotlib").origin)).parent  # type: ignore[union-attr]
    return ImageFont.truetype(home / "mpl-data/fonts/ttf/DejaVuSans.ttf", em)


def _place(image: Image.Image, badge: Image.Image, left: int, top: int) -> None:
    if image.mode == "RGBA":
        image.alpha_composite(badge, (left, top))
    else:
        image.paste(badge, (left, top), badge)


@lru_cache(maxsize=64)
def _text(text: str, em: int, pen: Pen) -> Image.Image:
    font, rim = _font(em), max(1, em // 12)
    size = (int(font.getlength(text)) + 2 * rim + 1, sum(font.getmetrics()) + 2 * rim)
    badge = Image.new("RGBA", size, (*(pen.paper or pen.ink), 0))
    outline = {"stroke_width": rim, "stroke_fill": (*pen.paper, 170)} if pen.paper else {}
    ImageDraw.Draw(badge).text((rim, rim), text, pen.ink, font, **outline)  # type: ignore[arg-type]
    return badge


@lru_cache(maxsize=16)
def _legend(legend: Legend, width: int, pen: Pen) -> Image.Image:
    title = _text(legend.title, pen.small, pen)
    words = [_text(word, max(1, round(0.9 * pen.small)), pen) for word in legend.ends]
    thickness = max(1, round(0.45 * pen.em))
    top = title.height + thickness // 3
    badge = Image.new("RGBA", (max(width, title.width), top + 4 * thickness // 3 + words[0].height))
    badge.paste(title)
    strip = Image.fromarray(np.array([legend.colours], np.uint8))
    badge.paste(strip.resize((width, thickness), Image.Resampling.NEAREST), (0, top))
    for index, word in enumerate(words):
        left = index * (width - word.width)
        if len(words) > 2:
            left = round((index + 0.5) * width / len(words) - word.width / 2)
        badge.alpha_composite(word, (left, badge.height - word.height))
    return badge


def _scale_bar(pixel: float, room: float, unit: str, pen: Pen) -> Image.Image:
    longest = pixel * room
    decade = 10.0 ** np.floor(np.log10(longest))
    length = max(factor * decade for factor in (1, 2, 5) if factor * decade <= longest * 1.0001)
    width, thickness = max(1, round(length / pixel)), max(1, round(0.16 * pen.em))
    text = _text(length_text(length, unit), pen.small, pen)
    badge = Image.new("RGBA", (max(width, text.width), text.height + 2 * thickness))
    badge.paste(text, ((badge.width - text.width) // 2, 0))
    left = (badge.width - width) // 2
    badge.paste((*pen.ink, 255), (left, badge.height - thickness, left + width, badge.height))
    return badge


@lru_cache(maxsize=2)
def _marker(forward: tuple, up: tuple, oriented: bool, pen: Pen) -> Image.Image:
    """Three arms. Letters of anatomy are used only where the scan's orientation is known."""
    side, arm = 5 * pen.em, 1.35 * pen.em
    lines = Image.new("RGBA", (side * _FINE, side * _FINE))
    seen = axes(Camera((0, 0, 0), forward, up, (1, 1))).T * (1, -1, 1)
    ends = (
        (("L", "R"), ("P", "A"), ("S", "I"))
        if oriented
        else (("x", "−x"), ("y", "−y"), ("z", "−z"))
    )
    arms: list[tuple[np.ndarray, str, Colour]] = []
    for axis in np.argsort(np.abs(seen[:, 2]), kind="stable"):
        # The most foreshortened arm points at the viewer, unless another would cover its letter.
        direction = seen[axis]
        flipped = len(arms) == 2 and direction[2] > 0
        tip = (-direction if flipped else direction)[:2]
        if any(
            tip @ other[:2] > 0.85 * np.hypot(*tip) * np.hypot(*other[:2]) for other, *_ in arms
        ):
            flipped ^= bool(np.hypot(*tip) > 0.2)
        arms.append(
            (-direction if flipped else direction, ends[axis][int(flipped)], _AXIS_COLOURS[axis])
        )
    for direction, _, colour in arms:
        line = np.array([(0, 0), arm * direction[:2]]) + side / 2
        ImageDraw.Draw(lines).line(
            (line * _FINE).ravel().tolist(), colour, max(1, pen.em * _FINE // 9)
        )
    badge = lines.reduce(_FINE)
    for direction, name, colour in arms:
        text = _text(name, pen.small, Pen(pen.em, colour, pen.paper))
        middle = side / 2 + (arm + 0.55 * pen.em) * direction[:2]
        if np.hypot(*direction[:2]) < 0.2:
            middle = side / 2 - 0.5 * pen.em * sum(other[0][:2] for other in arms)
        _place(badge, text, *(middle - np.divide(text.size, 2)).round().astype(int).tolist())
    return badge


def _ruler(image: Image.Image, picture: Picture, camera: Camera, pen: Pen) -> None:
    points = np.array(picture.scene.ruler)
    ends, dot = project(camera, image.size, points), 0.22 * pen.em
    low = np.clip(ends.min(axis=0) - 2 * dot, 0, image.size).astype(int)
    size = np.clip(ends.max(axis=0) + 2 * dot, 0, image.size).astype(int) - low
    if size.min() < 1:
        return
    fine = _FINE if size.max() < 2000 else 1
    lines = Image.new("RGBA", (size * fine).tolist())
    draw, places = ImageDraw.Draw(lines), (ends - low) * fine
    for colour, weight in (((20, 20, 20), 1.5), (_RULER, 1.0)):
        draw.line(places.ravel().tolist(), colour, max(1, round(weight**2 * dot * fine / 2)))
        for place in places:
            draw.circle(place.tolist(), (weight + 1) / 2 * dot * fine, colour)
    _place(image, lines.reduce(fine), *low.tolist())
    if len(points) == 2:
        length = dist(*picture.scene.ruler)
        text = _text(length_text(length, picture.unit), pen.em, Pen(pen.em, _RULER, (20, 20, 20)))
        text = Image.alpha_composite(Image.new("RGBA", text.size, (20, 20, 20, 200)), text)
        dx, dy = ends[1] - ends[0]
        rise = 0 if dx * dy < 0 else text.height  # to the right of the line, on its free side
        left, top = (ends.mean(axis=0) + np.array([dot, -rise])).astype(int).tolist()
        _place(image, text, max(0, min(left, image.width - text.width)), max(top, 0))
