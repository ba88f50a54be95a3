"""Panes side by side under one camera: the one source of pixels for the window and for files."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import ceil
from time import perf_counter
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from voxbayes_app.render import camera as cameras
from voxbayes_app.render.camera import Size, as_vector
from voxbayes_app.render.canvas import Canvas
from voxbayes_app.render.labels import draw_guides, label, pen_for
from voxbayes_app.render.opengl import require_opengl
from voxbayes_app.render.picking import Hit, pick
from voxbayes_app.render.picture import Pane, Picture
from voxbayes_app.scene import Camera, Lasso, Look, Vector, View

Rect = tuple[int, int, int, int]
_DRAG_SECONDS = 0.025  # for the panes of one frame; enlarging, labels and painting come on top
_RAYS_PER_VOXEL = 6
_AMPLE_RAYS = 2_000_000
_LEAST_TEXT = 13  # logical pixels, in the window


def pane_rects(count: int, size: Size) -> list[Rect]:
    """Left, top, width and height of each pane: two by two, or in a line along the longer side."""
    columns = 2 if count == 4 else count if size[0] >= size[1] else 1
    rows = count // columns
    gap = max(1, round(max(size) / 800))
    width, height = (
        max(1, (side - gap * (parts - 1)) // parts)
        for side, parts in zip(size, (columns, rows), strict=True)
    )
    return [
        (index % columns * (width + gap), index // columns * (height + gap), width, height)
        for index in range(count)
    ]


class Stage:
    """Draws a `Picture` off screen. Use it from one thread; positions are pixels from top left.

    Attributes:
        size: Width and height in pixels.
        dragging: Draw coarsely, at whatever resolution keeps the frames quick.
        coarsest: The most logical pixels, along a side, that one ray may stand for meanwhile.
        pixel_ratio: Pixels for each of the screen's logical ones, which sets the least text size.
            With 0, as in an export, text follows the size of the pane alone.
        guides: Outline the crop box and the clip plane.
    """

    def __init__(self, size: Size = (800, 600)) -> None:
        require_opengl()
        self.size = size
        self.dragging = False
        self.coarsest = 8.0
        self.pixel_ratio = 0.0
        self.guides = False
        self.picture: Picture | None = None
        self.camera = Camera((0, 0, 0), (0, 1, 0), (0, 0, 1), (1, 1))
        self._canvas = Canvas()
        self._drawn: dict[tuple, Image.Image] = {}
        self._drafts: dict[View, float] = {}

    def __enter__(self) -> "Stage":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def show(self, picture: Picture) -> None:
        """Take a picture and its camera. Nothing is drawn until `pixels` is called."""
        self.picture, self.camera = picture, picture.camera
        self._canvas.keep_only(pane.content for pane in picture.panes)

    def look(self, camera: Camera) -> None:
        self.camera = camera

    def clear(self) -> None:
        self.picture, self._drawn = None, {}
        self._canvas.keep_only(())

    def close(self) -> None:
        self.clear()
        self._canvas.close()

    def pixels(
        self, transparent: bool = False, progress: Callable[[float], None] | None = None
    ) -> np.ndarray:
        """RGB or RGBA bytes (height, width, 3 or 4). Only panes that changed are drawn again."""
        look = self.picture.scene.look if self.picture else Look()
        red, green, blue = background = tuple(round(255 * part) for part in look.background)
        if self.picture is None:
            return np.full((*self.size[::-1], 3), background, np.uint8)
        rects, mode = self.pane_rects, "RGBA" if transparent else "RGB"
        size = rects[0][2:]
        pen = pen_for(size, (red, green, blue), transparent, _LEAST_TEXT * self.pixel_ratio)
        drawn = self._draw_panes(self.picture, size, transparent, progress)
        images = [image.convert(mode) for image in drawn]  # copies, no longer times alpha
        for pane, image in zip(self.picture.panes, images, strict=True):
            if self.guides:
                width = max(1, round(self.pixel_ratio))
                draw_guides(image, self.picture.grid, self.picture.scene.cuts, self.camera, width)
            label(image, self.picture, pane, self.camera, pen)
        if len(images) == 1:
            return np.asarray(images[0])
        rule = 0 if transparent else tuple((3 * part + 128) // 4 for part in background)
        whole = Image.new(mode, self.size, rule)
        for image, rect in zip(images, rects, strict=True):
            whole.paste(image, rect[:2])
        return np.asarray(whole)

    @property
    def pane_rects(self) -> list[Rect]:
        return pane_rects(len(self.picture.panes) if self.picture else 1, self.size)

    @property
    def pane_size(self) -> Size:
        return self.pane_rects[0][2:]

    def pane_at(self, x: float, y: float) -> int:
        """The index of the pane that is nearest to a position."""
        rects = np.array(self.pane_rects)
        return int(np.abs(rects[:, :2] + rects[:, 2:] / 2 - (x, y)).sum(axis=1).argmin())

    def project(self, points: ArrayLike, pane: int = 0) -> np.ndarray:
        """The positions (..., 2) at which a pane shows LPS points (..., 3)."""
        return cameras.project(self.camera, self.pane_size, points) + self.pane_rects[pane][:2]

    def point_at(self, x: float, y: float) -> Vector:
        """The point of the focal plane under a position."""
        return as_vector(self._unproject((x, y), self.pane_at(x, y)))

    def pick(self, x: float, y: float) -> Hit | None:
        """The surface or the branch that shows at a position."""
        if self.picture is None:
            return None
        slack = 4 * max(self.pixel_ratio, 1) * cameras.pixel_size(self.camera, self.pane_size)
        start, forward = np.array(self.point_at(x, y)), np.array(self.camera.forward)
        return pick(self.picture, self.picture.panes[self.pane_at(x, y)], start, forward, slack)

    def lasso(self, positions: Sequence[Sequence[float]], keep_inside: bool = False) -> Lasso:
        """The cut of an outline that was drawn over the pane in which it starts."""
        outline = self._unproject(positions, self.pane_at(*positions[0]))
        return Lasso(tuple(map(as_vector, outline)), self.camera.forward, keep_inside)

    def drag(self, dx: float, dy: float, mode: Literal["orbit", "pan", "roll", "zoom"]) -> Camera:
        """Move the camera as a drag of the mouse does. A 2D image pans and does not orbit."""
        camera, size = self.camera, self.pane_size
        turn = 200 / min(size)  # degrees for each pixel
        if mode == "zoom":
            self.camera = self._zoomed(2 ** float(np.clip(-dy * turn / 60, -20, 20)))
        elif mode == "roll":
            self.camera = cameras.roll(camera, dx * turn)
        elif mode == "orbit" and not (self.picture and self.picture.grid.ndim == 2):
            self.camera = cameras.orbit(camera, dx * turn, -dy * turn)
        else:
            focus = cameras.unproject(camera, size, np.divide(size, 2) - (dx, dy))
            self.camera = replace(camera, focus=as_vector(focus))
        return self.camera

    def zoom_at(self, x: float, y: float, factor: float) -> Camera:
        """Magnify, keeping still what lies under a position."""
        anchor = np.array(self.point_at(x, y))
        self.camera = self._zoomed(factor)
        focus = self.camera.focus + anchor - self.point_at(x, y)
        self.camera = replace(self.camera, focus=as_vector(focus))
        return self.camera

    def _zoomed(self, factor: float) -> Camera:
        """No closer than a few voxels to the pane, and no further than a speck."""
        if self.picture is not None:
            grid, span = self.picture.grid, max(self.camera.span)
            least, most = 4 * grid.spacing.min(), 30 * (grid.spacing * grid.shape).max()
            factor = float(np.clip(factor, min(1, span / most), max(1, span / least)))
        return cameras.zoom(self.camera, factor)

    def _unproject(self, positions: ArrayLike, pane: int) -> np.ndarray:
        inside = np.asarray(positions, float) - self.pane_rects[pane][:2]
        return cameras.unproject(self.camera, self.pane_size, inside)

    def _draw_panes(
        self,
        picture: Picture,
        size: Size,
        transparent: bool,
        progress: Callable[[float], None] | None,
    ) -> list[Image.Image]:
        before, self._drawn, images = self._drawn, {}, []
        uploaded, count = {key[0] for key in before}, len(picture.panes)
        for index, pane in enumerate(picture.panes):
            sharp = (pane.content, self.camera, size, transparent, False)
            key = sharp if sharp in before else (*sharp[:-1], self.dragging)
            if key not in before:

                def each_tile(done: float, index: int = index) -> None:
                    if progress is not None:
                        progress((index + done) / count)

                before[key] = self._draw(pane, transparent, each_tile, pane.content in uploaded)
            images.append(self._drawn.setdefault(key, before[key]))
        return images

    def _coarseness(self, pane: Pane, size: Size) -> float:
        """How many pixels, along a side, one ray stands for."""
        cast = pane.content.cast
        if self.dragging:
            # Fewer pixels do nothing for a mesh's triangles, so a mesh stays fairly sharp.
            limit = self.coarsest if cast else min(self.coarsest, 1.0 if pane.content.flat else 2.0)
            return min(
                self._drafts.get(pane.view, 3.0 if cast else 1.0), limit * max(self.pixel_ratio, 1)
            )
        if cast is None or cast.kind == "sheets" or pane.content.meshes:
            return 1.0
        # Rays through a cloud are slow, and in a huge picture most would repeat their neighbours.
        voxel = cast.packed.field.grid.spacing.min() / cameras.pixel_size(self.camera, size)
        return max(1.0, min(voxel / _RAYS_PER_VOXEL, (size[0] * size[1] / _AMPLE_RAYS) ** 0.5))

    def _draw(
        self, pane: Pane, transparent: bool, each_tile: Callable[[float], None], timed: bool
    ) -> Image.Image:
        """A `timed` draft, which has nothing to upload, sets the coarseness of the next."""
        size, started = self.pane_size, perf_counter()
        coarseness = self._coarseness(pane, size)
        exact = (size[0] / coarseness, size[1] / coarseness)
        drawn = (ceil(exact[0]), ceil(exact[1]))
        ray = cameras.pixel_size(self.camera, size) * coarseness
        camera = replace(self.camera, span=(drawn[0] * ray, drawn[1] * ray))
        image = self._canvas.draw(
            pane.content,
            camera,
            drawn,
            transparent=transparent,
            draft=self.dragging,
            each_tile=each_tile,
        )
        if self.dragging and timed:
            # Time goes with the number of rays; a smaller power than a half damps it.
            late = (perf_counter() - started) * len(self.pane_rects) / _DRAG_SECONDS
            self._drafts[pane.view] = max(1.0, coarseness * min(max(late, 0.3), 4) ** 0.35)
        if coarseness == 1:
            return image
        left, top = (drawn[0] - exact[0]) / 2, (drawn[1] - exact[1]) / 2
        blend = Image.Resampling.BILINEAR if self.dragging else Image.Resampling.BICUBIC
        return image.resize(size, blend, (left, top, left + exact[0], top + exact[1]))
