"""One slice view, with its overlays and its ruler."""

from math import dist
from typing import Any

import numpy as np
from qtpy.QtCore import QLineF, QPointF, QRectF, Qt, Signal
from qtpy.QtGui import QColor, QImage, QPainter, QPen
from qtpy.QtWidgets import QWidget

from voxbayes_app.gui import planes
from voxbayes_app.gui.theme import colour
from voxbayes_app.gui.viewport import ZOOM_PER_NOTCH, as_qimage
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.render import Study
from voxbayes_app.render.colours import length_text

CENTRELINE_REACH = 1.5  # slices on either side
Align, Button, Key = Qt.AlignmentFlag, Qt.MouseButton, Qt.KeyboardModifier


def ruler_text(workspace: Workspace) -> str:
    ruler, study = workspace.scene.ruler, workspace.study
    if len(ruler) < 2 or study is None:
        return ""
    return length_text(dist(*ruler), study.grid.unit)


class SliceView(QWidget):
    hovered = Signal(object)  # an LPS point, or None

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(mouseTracking=True)
        self.workspace = workspace
        self.measuring = False
        self.plane: planes.SlicePlane | None = None
        self.content = np.zeros((2, 3))  # the corners of what fills the view, as array indices
        self._image: QImage | None = None
        self._centrelines: dict[bool, np.ndarray] = {}
        self._last = QPointF()
        self._notches = 0.0
        self.fit()
        self.setMinimumSize(110, 110)
        self.setCursor(Qt.CursorShape.CrossCursor)
        workspace.watch(self._subject, self._forget)
        workspace.watch(
            lambda: (workspace.scene.slices, workspace.scene.ruler, workspace.scene.cuts.box),
            lambda _: self.update(),
        )

    def fit(self) -> None:
        self._zoom, self._shift = 1.0, QPointF()
        self.update()

    @property
    def number(self) -> int:
        if self.plane is None or self.plane.through is None:
            return 0
        cursor = self.workspace.scene.slices.cursor
        return planes.nearest_voxel(self.plane.grid, cursor)[self.plane.through]

    @property
    def painted(self) -> bool:
        return self._image is not None

    def _subject(self) -> tuple[object, ...]:
        scene = self.workspace.scene
        shown = self.workspace.levels, scene.slices.probability, scene.branch
        return self.workspace.study, self.plane, self.number, *shown

    def _forget(self, _: object) -> None:
        self._image = None
        self.update()

    # Geometry

    def image_rect(self) -> QRectF:
        assert self.plane is not None
        room = np.array([self.width() - 8, self.height() - 8])
        corners = self.plane.to_view(self.content) * self.plane.extent
        scale = (room / np.ptp(corners, axis=0)).min() * self._zoom
        rect = QRectF(*-corners.mean(axis=0) * scale, *self.plane.extent * scale)
        return rect.translated(QRectF(self.rect()).center() + self._shift)

    def _on_screen(self, shares: np.ndarray) -> np.ndarray:
        rect = self.image_rect()
        return shares * (rect.width(), rect.height()) + (rect.left(), rect.top())

    def position_of(self, point: object) -> QPointF:
        assert self.plane is not None
        index = self.plane.grid.to_index(np.asarray(point))
        return QPointF(*self._on_screen(self.plane.to_view(index)))

    def point_at(self, position: QPointF) -> tuple[float, ...]:
        assert self.plane is not None
        rect = self.image_rect()
        inside = position - rect.topLeft()
        shares = np.array([inside.x() / rect.width(), inside.y() / rect.height()])
        return tuple(self.plane.to_world(shares, self.number).tolist())

    # Painting

    def paintEvent(self, event: Any) -> None:
        study, plane, slices = self.workspace.study, self.plane, self.workspace.scene.slices
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), Qt.GlobalColor.black)
            if study is None or plane is None:
                return
            if self._image is None:
                pixels = planes.slice_pixels(
                    study, plane, self.number, self.workspace.levels, slices.probability
                )
                self._image = as_qimage(pixels)
                self._centrelines = self._centrelines_nearby(study, plane)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform, self._zoom < 3)
            painter.drawImage(self.image_rect(), self._image)
            self._paint_box(painter, plane)
            self._paint_cross(painter, plane)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            for chosen, ends in self._centrelines.items() if slices.centrelines else ():
                painter.setPen(
                    QPen(colour("branch" if chosen else "centreline"), 2.5 if chosen else 1.6)
                )
                lines = self._on_screen(ends).reshape(-1, 4).tolist()
                painter.drawLines([QLineF(*line) for line in lines])
            self._paint_ruler(painter, plane)
            self._paint_captions(painter, plane)

    def _centrelines_nearby(self, study: Study, plane: planes.SlicePlane) -> dict[bool, np.ndarray]:
        """Segments (n, 2, 2) in shares of the view, by whether their branch is the chosen one."""
        points, _, owner = planes.centrelines(study)
        index = plane.grid.to_index(points)
        near = owner[:-1] == owner[1:]
        if plane.through is not None:
            near &= np.abs(index[:-1, plane.through] - self.number) <= CENTRELINE_REACH
        ends = plane.to_view(np.stack([index[:-1][near], index[1:][near]], axis=1))
        chosen = owner[:-1][near] == self.workspace.scene.branch
        parts = {False: ends[~chosen], True: ends[chosen]}
        return {key: part for key, part in parts.items() if len(part)}

    def _paint_box(self, painter: QPainter, plane: planes.SlicePlane) -> None:
        if (box := self.workspace.scene.cuts.box) is not None:
            corners = self._on_screen(plane.to_view(np.transpose(box) - 0.5))
            painter.setPen(QPen(colour("text", 190), 0, Qt.PenStyle.DashLine))
            painter.drawRect(QRectF(QPointF(*corners[0]), QPointF(*corners[1])))

    def _paint_cross(self, painter: QPainter, plane: planes.SlicePlane) -> None:
        voxel = planes.nearest_voxel(plane.grid, self.workspace.scene.slices.cursor)
        centre = self.position_of(plane.grid.to_world(voxel))
        painter.setPen(QPen(colour("accent", 150), 0))
        for way in QPointF(1, 0), QPointF(-1, 0), QPointF(0, 1), QPointF(0, -1):
            painter.drawLine(centre + way * 7, centre + way * 20_000)

    def _paint_ruler(self, painter: QPainter, plane: planes.SlicePlane) -> None:
        """Dotted where it is seen from the side, and so is not at its true length."""
        if not (ruler := self.workspace.scene.ruler):
            return
        ends, through = [self.position_of(point) for point in ruler], plane.through
        lies_here = through is None or all(
            planes.nearest_voxel(plane.grid, point)[through] == self.number for point in ruler
        )
        solid = QPen(colour("canvas", 190), 3.5), QPen(colour("warning"), 1.4)
        for pen in solid if lies_here else [QPen(colour("warning"), 1, Qt.PenStyle.DotLine)]:
            painter.setPen(pen)
            painter.drawLine(ends[0], ends[-1])
            for end in ends:
                painter.drawEllipse(end, 2, 2)
        if lies_here:
            self._caption(painter, ruler_text(self.workspace), Align.AlignBottom | Align.AlignRight)

    def _paint_captions(self, painter: QPainter, plane: planes.SlicePlane) -> None:
        self._caption(painter, plane.name, Align.AlignTop | Align.AlignLeft)
        if plane.through is not None:
            number = f"{'zyx'[plane.through]} {self.number}"
            self._caption(painter, number, Align.AlignBottom | Align.AlignLeft)
        sides = (
            Align.AlignLeft | Align.AlignVCenter,
            Align.AlignRight | Align.AlignVCenter,
            Align.AlignTop | Align.AlignHCenter,
            Align.AlignBottom | Align.AlignHCenter,
        )
        for letter, side in zip(plane.letters, sides, strict=False):
            self._caption(painter, letter, side)

    def _caption(self, painter: QPainter, text: str, where: Any) -> None:
        if text:
            box = painter.boundingRect(self.rect().adjusted(6, 4, -6, -4), where, text)
            painter.fillRect(box.adjusted(-3, -1, 3, 1), QColor(0, 0, 0, 150))
            painter.setPen(colour("text"))
            painter.drawText(box, where, text)

    # The mouse

    def mousePressEvent(self, event: Any) -> None:
        self._last = QPointF(event.position())
        if self.plane is not None and self.measuring and self._is_plain_drag(event):
            ruler = self.workspace.scene.ruler
            earlier = ruler if len(ruler) == 1 else ()
            self.workspace.set("ruler", (*earlier, self.point_at(self._last)))
        else:
            self.mouseMoveEvent(event)

    @staticmethod
    def _is_plain_drag(event: Any) -> bool:
        return event.buttons() == Button.LeftButton and not event.modifiers() & Key.ShiftModifier

    def mouseMoveEvent(self, event: Any) -> None:
        if self.plane is None:
            return
        here = QPointF(event.position())
        step, self._last = here - self._last, here
        point, ruler = self.point_at(here), self.workspace.scene.ruler
        self.hovered.emit(point if self.image_rect().contains(here) else None)
        if self._is_plain_drag(event):
            if not self.measuring:
                self.workspace.set("slices.cursor", point)
            elif ruler:
                self.workspace.set("ruler", (ruler[0], point))
        elif event.buttons() & Button.RightButton:
            low, high = self.workspace.levels
            level = (low + high) / 2 + (high - low) * step.y() / 300
            half = (high - low) / 2 * 1.005 ** step.x()
            self.workspace.set("slices.levels", (level - half, level + half))
        elif event.buttons():
            self._shift += step
            self.update()

    def leaveEvent(self, event: Any) -> None:
        self.hovered.emit(None)

    def wheelEvent(self, event: Any) -> None:
        if (plane := self.plane) is None:
            return
        notches = event.angleDelta().y() / 120
        if plane.through is None or event.modifiers() & Key.ControlModifier:
            zoom = float(np.clip(self._zoom * ZOOM_PER_NOTCH**notches, 1, 40))
            pivot = event.position() - QRectF(self.rect()).center()
            self._shift = pivot + (self._shift - pivot) * (zoom / self._zoom)
            self._zoom = zoom
            self.fit() if zoom == 1 else self.update()
            return
        self._notches += notches  # a touchpad sends fractions
        voxel = np.array(planes.nearest_voxel(plane.grid, self.workspace.scene.slices.cursor))
        voxel[plane.through] += int(self._notches)
        self._notches -= int(self._notches)
        point = plane.grid.to_world(voxel.clip(0, np.array(plane.grid.shape) - 1))
        self.workspace.set("slices.cursor", tuple(point.tolist()))
        self.hovered.emit(self.point_at(event.position()))
