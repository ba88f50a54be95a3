"""The transfer-function editor: opacity points that are dragged over a histogram."""

from typing import Any

import numpy as np
from qtpy.QtCore import QPointF, QRectF, Qt
from qtpy.QtGui import QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QWidget

from voxbayes_app import render
from voxbayes_app.gui.theme import colour
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.scene import VIEW_QUANTITY, Curve, Quantity, View

QUANTITY_TITLES: dict[Quantity, str] = {
    "probability": "Boundary probability",
    "gradient": "Gradient magnitude",
    "intensity": "Intensity",
    "reconstruction": "Model intensity",
}
_TICKS: dict[Quantity, tuple[str, str, str]] = {
    "probability": ("0", "0.5", "1"),
    "gradient": ("0", "automatic threshold", "2×"),
    "intensity": ("dark", "automatic threshold", "bright"),
    "reconstruction": ("0", "", "brightest"),
}
GRAB_PIXELS = 11
Align = Qt.AlignmentFlag


class TransferEditor(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(mouseTracking=True)
        self.workspace = workspace
        self.view: View = "posterior"
        self.counts: np.ndarray | None = None
        self._lane = workspace.new_lane(report=False)  # preparing reports the same failures
        self._held: int | None = None
        self._near: int | None = None
        self.setFixedHeight(124)
        self.setToolTip(
            "Opacity, from clear at the bottom to solid at the top, over the histogram.\n"
            "Drag a point, click to add one, right-click to remove one."
        )
        workspace.watch(lambda: self.curve, lambda _: self.update())
        workspace.watch(lambda: workspace.study, lambda _: self._count())

    @property
    def quantity(self) -> Quantity:
        return VIEW_QUANTITY[self.view]

    @property
    def curve(self) -> Curve:
        return tuple(sorted(self.workspace.scene.look.curve(self.quantity), key=lambda p: p[0]))

    def edit_view(self, view: View) -> None:
        self.view, self.counts = view, None
        self._count()
        self.update()

    def showEvent(self, event: Any) -> None:
        self._count()

    def _count(self) -> None:
        study, view = self.workspace.study, self.view
        if self.isVisible() and study is not None:
            self._lane.start("Counting", lambda job: render.histogram(study, view), self._counted)

    def _counted(self, counts: np.ndarray | None) -> None:
        self.counts = counts
        self.update()

    @property
    def _plot(self) -> QRectF:
        return QRectF(self.rect()).adjusted(8, 8, -8, -22)

    def position_of(self, value: float, opacity: float) -> QPointF:
        plot = self._plot
        return QPointF(plot.left() + value * plot.width(), plot.bottom() - opacity * plot.height())

    def paintEvent(self, event: Any) -> None:
        plot, at, curve = self._plot, self.position_of, self.curve
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.setPen(colour("line"))
            painter.setBrush(colour("well"))
            painter.drawRoundedRect(QRectF(self.rect()).adjusted(0.5, 0.5, -0.5, -0.5), 5, 5)
            painter.setPen(Qt.PenStyle.NoPen)
            if self.counts is not None and self.counts.any():
                heights = np.log1p(self.counts) / np.log1p(self.counts.max())
                edges = np.linspace(0, 1, len(heights) + 1).repeat(2)
                painter.setBrush(colour("line"))
                painter.drawPolygon(QPolygonF(list(map(at, edges, [0, *heights.repeat(2), 0]))))
            line = [at(0, curve[0][1]), *(at(*point) for point in curve), at(1, curve[-1][1])]
            painter.setBrush(colour("accent", 45))
            painter.drawPolygon(QPolygonF([at(0, 0), *line, at(1, 0)]))
            painter.setPen(QPen(colour("accent"), 1.6))
            painter.drawPolyline(QPolygonF(line))
            for number, point in enumerate(line[1:-1]):
                painter.setBrush(colour("text" if number == self._near else "well"))
                painter.drawEllipse(point, 4, 4)
            painter.setPen(colour("muted"))
            below = QRectF(plot.left(), plot.bottom() + 5, plot.width(), 15)
            sides = Align.AlignLeft, Align.AlignHCenter, Align.AlignRight
            for text, side in zip(_TICKS[self.quantity], sides, strict=True):
                painter.drawText(below, side, text)

    def _point_near(self, position: QPointF) -> int | None:
        gaps = [(self.position_of(*point) - position).manhattanLength() for point in self.curve]
        return int(np.argmin(gaps)) if min(gaps) <= GRAB_PIXELS else None

    def _point_at(self, position: QPointF) -> tuple[float, float]:
        plot = self._plot
        value = (position.x() - plot.left()) / plot.width()
        opacity = (plot.bottom() - position.y()) / plot.height()
        return round(min(max(value, 0.0), 1.0), 3), round(min(max(opacity, 0.0), 1.0), 3)

    def mousePressEvent(self, event: Any) -> None:
        points, near = list(self.curve), self._point_near(event.position())
        if event.button() == Qt.MouseButton.RightButton:
            if near is not None and len(points) > 2:
                del points[near]
        elif near is None:
            new = self._point_at(event.position())
            self._held = sum(value < new[0] for value, _ in points)
            points.insert(self._held, new)
        else:
            self._held = near
        self.workspace.set(f"look.{self.quantity}", tuple(points))

    def mouseMoveEvent(self, event: Any) -> None:
        points, held = list(self.curve), self._held
        self._near = self._point_near(event.position()) if held is None else held
        self.update()
        if held is not None:
            value, opacity = self._point_at(event.position())
            walls = [0.0, *(value for value, _ in points), 1.0]
            points[held] = min(max(value, walls[held]), walls[held + 2]), opacity
            self.workspace.set(f"look.{self.quantity}", tuple(points))

    def mouseReleaseEvent(self, event: Any) -> None:
        self._held = None
