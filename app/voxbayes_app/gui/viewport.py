"""The 3D panes: paints what the off-screen stage draws, and turns the mouse into scene edits."""

from dataclasses import replace
from functools import partial
from time import monotonic, perf_counter
from typing import Any, Literal

import numpy as np
from qtpy.QtCore import QPointF, QRectF, QSize, QSizeF, Qt, QTimer, Signal
from qtpy.QtGui import QImage, QPainter, QPen, QPolygonF
from qtpy.QtWidgets import QMenu, QToolButton, QWidget

from voxbayes.errors import VoxbayesError
from voxbayes_app import render
from voxbayes_app.gui.planes import on_surface, slice_pixels, slice_planes
from voxbayes_app.gui.theme import colour, icon
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.scene import MAX_PANES, VIEW_TITLES, Light, Scene, View

Tool = Literal["turn", "ruler", "erase", "keep", "light"]
Mode = Literal["click", "orbit", "pan", "roll", "zoom", "erase", "keep", "light"]
SHARPEN_MS = 180
AWAITED_S = 8.0  # this long, a sharp picture would only delay the result that replaces it
COARSEST_TURNING, COARSEST_STILL = 8, 2  # motion hides more blur
_CAMERA_MODES = ("orbit", "pan", "roll", "zoom")
_ARROWS = {
    Qt.Key.Key_Left: (-1, 0),
    Qt.Key.Key_Right: (1, 0),
    Qt.Key.Key_Up: (0, -1),
    Qt.Key.Key_Down: (0, 1),
}
CLICK_PIXELS = 4
ZOOM_PER_NOTCH = 1.15
Align, Button, Key = Qt.AlignmentFlag, Qt.MouseButton, Qt.KeyboardModifier


def as_qimage(pixels: np.ndarray) -> QImage:
    """A copy of (height, width, 3 or 4) bytes."""
    pixels = np.ascontiguousarray(pixels)
    height, width, channels = pixels.shape
    kind = QImage.Format.Format_RGB888 if channels == 3 else QImage.Format.Format_RGBA8888
    image = QImage(pixels.data, width, height, width * channels, kind)
    return image.convertToFormat(QImage.Format.Format_ARGB32)


class Viewport(QWidget):
    """Draws drafts while things move, and a sharp picture once they rest."""

    drawn = Signal(bool, float)  # whether it was a draft, and the seconds that it took

    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.stage: render.Stage | None = None
        self.image: QImage | None = None
        self.tool: Tool = "turn"
        self.guides = False
        self._shown: render.Picture | None = None
        self._mode: Mode | None = None
        self._trail: list[QPointF] = []
        self._redraw = QTimer(self, singleShot=True, timeout=self._draw)
        self._sharpen = QTimer(self, singleShot=True, interval=SHARPEN_MS, timeout=self._rest)
        self._pane_buttons = [self._pane_button(pane) for pane in range(MAX_PANES)]
        self.setMinimumSize(320, 180)
        self.setFocusPolicy(Qt.FocusPolicy.ClickFocus)
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)
        workspace.watch(lambda: (workspace.picture, workspace.scene.camera), self._moved)
        workspace.watch(
            lambda: (workspace.scene.slices.cursor, workspace.drawing_error, workspace.opening.job),
            lambda _: self.update(),
        )

    @property
    def sharp(self) -> bool:
        return not (self._redraw.isActive() or self._sharpen.isActive())

    @property
    def behind(self) -> bool:
        return self._redraw.isActive()

    def use(self, tool: Tool) -> None:
        self.tool = tool
        shape = Qt.CursorShape
        self.setCursor(shape.ArrowCursor if tool == "turn" else shape.CrossCursor)

    def show_guides(self, shown: bool) -> None:
        if shown != self.guides:
            self.guides = shown
            self._redraw.start()

    def release(self) -> None:
        self._redraw.stop()
        self._sharpen.stop()
        if self.stage is not None:
            self.stage.close()
        self.stage = self._shown = None

    # Drawing

    def _moved(self, _: object = None) -> None:
        self._sharpen.start()
        self._redraw.start()

    def _rest(self) -> None:
        held = self._mode in (*_CAMERA_MODES, "light")
        job = self.workspace.computer.lane.job
        awaited = job is not None and monotonic() - job.began < AWAITED_S
        frame = self.workspace.scene.source.frame
        if (
            held
            or not self.workspace.settled
            or (awaited and not self.workspace.computer.ready(frame))
        ):
            self._sharpen.start()
        else:
            self._redraw.start()

    def _draw(self) -> None:
        picture, began = self.workspace.picture, perf_counter()
        draft = self._sharpen.isActive()
        self.image = None
        try:
            if picture is not None:
                self.image = self._pixels(picture, draft)
            elif self.stage is not None:
                self.stage.clear()
        except (VoxbayesError, MemoryError) as error:
            self.workspace.cannot_draw("Drawing", error)
        self._shown = picture
        self._place_buttons()
        self.repaint()
        if draft:
            self._sharpen.start()  # the rest is counted from the end of a slow frame
        if self.image is not None:
            self.drawn.emit(draft, perf_counter() - began)

    def _pixels(self, picture: "render.Picture", draft: bool) -> QImage:
        stage = self.stage = self.stage or render.Stage()
        ratio = stage.pixel_ratio = self.devicePixelRatioF()
        stage.size = round(self.width() * ratio), round(self.height() * ratio)
        stage.dragging, stage.guides = draft, self.guides
        stage.coarsest = COARSEST_TURNING if self._mode in _CAMERA_MODES else COARSEST_STILL
        if picture is not self._shown:
            stage.show(picture)
        stage.look(self.workspace.scene.camera or picture.camera)
        image = as_qimage(stage.pixels())
        image.setDevicePixelRatio(ratio)
        return image

    def snapshot(self) -> np.ndarray:
        """What is on show, sharp and without guides."""
        if self.behind:
            self._draw()
        stage = self.stage
        assert stage is not None
        stage.dragging = stage.guides = False
        return stage.pixels()

    def preview(self, scene: Scene, room: QSize) -> QImage | None:
        """A small copy of what exporting `scene` would give, from what is already packed."""
        study, stage = self.workspace.study, self._live_stage
        if study is None or stage is None or self._shown is None:
            return None
        size = QSize(*scene.export.size).scaled(room, Qt.AspectRatioMode.KeepAspectRatio)
        before = stage.size, stage.pixel_ratio, stage.camera
        stage.size, stage.pixel_ratio = (max(size.width(), 1), max(size.height(), 1)), 0
        stage.dragging = stage.guides = False
        stage.show(render.prepare(study, scene.exported()))
        image = as_qimage(stage.pixels(scene.export.transparent))
        stage.show(self._shown)
        stage.size, stage.pixel_ratio, stage.camera = before
        return image

    def resizeEvent(self, event: Any) -> None:
        self._moved()

    def paintEvent(self, event: Any) -> None:
        with QPainter(self) as painter:
            if self.image is None or self.workspace.picture is None:
                self._paint_waiting(painter)
                return
            painter.drawImage(self.rect(), self.image)
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            self._paint_cursor(painter)
            if self._mode in ("erase", "keep"):
                shade = "warning" if self._mode == "erase" else "accent"
                painter.setPen(QPen(colour(shade), 1.5))
                painter.setBrush(colour(shade, 50))
                painter.drawPolygon(QPolygonF(self._trail))

    def _paint_waiting(self, painter: QPainter) -> None:
        """A slice needs no OpenGL and no compiling, so it stands in from the first moment."""
        workspace, study = self.workspace, self.workspace.study
        room, where = QRectF(self.rect()).adjusted(14, 12, -14, -12), Align.AlignCenter
        painter.fillRect(self.rect(), colour("canvas"))
        if workspace.drawing_error is not None:
            words = str(workspace.drawing_error)
        elif study is None:
            words = "Opening…" if workspace.opening.busy else "Drop a scan here, or choose Open."
        else:
            words, where = "Preparing the picture…", Align.AlignTop | Align.AlignLeft
            plane = slice_planes(study.grid)[study.grid.ndim - 2]
            middle = study.grid.shape[plane.through or 0] // 2
            size = QSizeF(*plane.extent).scaled(
                room.size() * 0.85, Qt.AspectRatioMode.KeepAspectRatio
            )
            place = QRectF(QPointF(), size)
            place.moveCenter(room.center())
            pixels = slice_pixels(study, plane, middle, workspace.levels, overlay=False)
            painter.setRenderHint(QPainter.RenderHint.SmoothPixmapTransform)
            painter.drawImage(place, as_qimage(pixels))
        painter.setPen(colour("muted"))
        painter.drawText(room, where | Qt.TextFlag.TextWordWrap, words)

    def _paint_cursor(self, painter: QPainter) -> None:
        cursor = self.workspace.scene.slices.cursor
        if cursor is None or self.stage is None:
            return
        ratio = self.devicePixelRatioF()
        for pane, (left, top, width, height) in enumerate(self.stage.pane_rects):
            x, y = self.stage.project(np.array([cursor]), pane)[0]
            if left <= x < left + width and top <= y < top + height:
                for pen in QPen(colour("canvas", 170), 3.5), QPen(colour("accent"), 1.5):
                    painter.setPen(pen)
                    painter.drawEllipse(QPointF(x / ratio, y / ratio), 5, 5)

    # What each pane shows

    def _pane_button(self, pane: int) -> QToolButton:
        made = QToolButton(self, text="Show", toolTip="Choose what this pane shows", visible=False)
        made.setObjectName("pane")
        made.setIcon(icon("down"))
        made.setLayoutDirection(Qt.LayoutDirection.RightToLeft)
        made.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        made.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
        made.setCursor(Qt.CursorShape.ArrowCursor)
        made.setMenu(self.pane_menu(pane))
        return made

    def pane_menu(self, pane: int) -> QMenu:
        menu = QMenu(f"Pane &{pane + 1} Shows", self)
        menu.setLayoutDirection(Qt.LayoutDirection.LeftToRight)  # unlike its button
        for view, title in VIEW_TITLES.items():
            if view == "reconstruction":
                menu.addSeparator()
            action = menu.addAction(title, partial(self._choose, pane, view))
            action.setCheckable(True)
            action.setData(view)

        def tick() -> None:
            study, panes = self.workspace.study, self.workspace.scene.panes
            for action in (action for action in menu.actions() if action.data()):
                action.setChecked(action.data() == panes[pane])
                action.setEnabled(study is not None and study.can_show(action.data()))

        menu.aboutToShow.connect(tick)
        return menu

    def _choose(self, pane: int, view: View) -> None:
        panes = self.workspace.scene.panes
        self.workspace.set("panes", (*panes[:pane], view, *panes[pane + 1 :]))

    def _place_buttons(self) -> None:
        rects = self.stage.pane_rects if self.stage and self.image else []
        ratio = self.devicePixelRatioF()
        for pane, made in enumerate(self._pane_buttons):
            made.setVisible(pane < len(rects))
            if pane < len(rects):
                left, top, width, _ = (round(pixels / ratio) for pixels in rects[pane])
                roomy = width > 380
                style = Qt.ToolButtonStyle
                made.setToolButtonStyle(
                    style.ToolButtonTextBesideIcon if roomy else style.ToolButtonIconOnly
                )
                made.adjustSize()
                made.move(left + width - made.width() - 6, top + 4)

    # The mouse

    def _device(self, point: QPointF) -> tuple[float, float]:
        return point.x() * self.devicePixelRatioF(), point.y() * self.devicePixelRatioF()

    @property
    def _live_stage(self) -> "render.Stage | None":
        """The stage, once it shows the scan that is open."""
        return self.stage if self.image is not None and self.workspace.picture else None

    def mousePressEvent(self, event: Any) -> None:
        if self._live_stage is not None and self._mode is None:
            self._mode, self._trail = "click", [QPointF(event.position())]

    def mouseMoveEvent(self, event: Any) -> None:
        if (stage := self._live_stage) is None or self._mode is None:
            return
        here = QPointF(event.position())
        step = here - self._trail[-1]
        if self._mode == "click":
            if step.manhattanLength() < CLICK_PIXELS:
                return
            self._mode = self._drag_mode(event)
            self.workspace.computer.hands_off.clear()
        self._trail.append(here)
        if self._mode in ("erase", "keep"):
            self.update()
        elif self._mode == "light":
            light = self.workspace.scene.look.light
            azimuth = float(np.clip(light.azimuth + step.x() / 2, -180, 180))
            elevation = float(np.clip(light.elevation - step.y() / 2, -90, 90))
            self.workspace.set("look.light", Light(azimuth, elevation))
        elif self._mode in ("orbit", "pan", "roll", "zoom"):
            self.workspace.set("camera", stage.drag(*self._device(step), self._mode))

    def _drag_mode(self, event: Any) -> Mode:
        if event.buttons() & Button.RightButton:
            return "zoom"
        if event.buttons() & Button.MiddleButton or event.modifiers() & Key.ShiftModifier:
            return "pan"
        if event.modifiers() & Key.ControlModifier:
            return "roll"
        return self.tool if self.tool in ("erase", "keep", "light") else "orbit"

    def focusOutEvent(self, event: Any) -> None:
        self._let_go()  # a dialog that opens in mid-drag swallows the release

    def _let_go(self) -> None:
        self._mode = None
        self.workspace.computer.hands_off.set()
        self.update()

    def mouseReleaseEvent(self, event: Any) -> None:
        mode = self._mode
        self._let_go()
        if (stage := self._live_stage) is None or mode is None:
            return
        where = self._device(event.position())
        if mode == "click" and event.button() == Button.RightButton:
            menu = self._pane_buttons[stage.pane_at(*where)].menu()
            menu.popup(event.globalPosition().toPoint())
        elif mode == "click" and event.button() == Button.LeftButton:
            self._clicked(stage.pick(*where), stage.pane_at(*where))
        elif mode in ("erase", "keep") and len(self._trail) >= 3:
            lasso = stage.lasso([self._device(point) for point in self._trail], mode == "keep")
            cuts = self.workspace.scene.cuts
            self.workspace.cut(replace(cuts, lassos=(*cuts.lassos, lasso)))
        elif self._sharpen.isActive():
            self._sharpen.stop()
            self._redraw.start()

    def _clicked(self, hit: "render.Hit | None", pane: int) -> None:
        scene, study = self.workspace.scene, self.workspace.study
        if hit is None:
            self.workspace.set("branch", None)
        elif self.tool == "ruler":
            earlier = scene.ruler if len(scene.ruler) == 1 else ()
            self.workspace.set("ruler", (*earlier, hit.point))
        else:
            sheet = scene.panes[pane : pane + 1] == ("posterior",)
            point = on_surface(study, hit.point) if study and sheet else hit.point
            slices = replace(scene.slices, cursor=point)
            self.workspace.edit(replace(scene, slices=slices, branch=hit.branch))

    def keyPressEvent(self, event: Any) -> None:
        if (stage := self._live_stage) is not None and event.key() in _ARROWS:
            step = np.multiply(_ARROWS[event.key()], min(stage.pane_size) / 20)
            self.workspace.set("camera", stage.drag(step[0], step[1], "orbit"))
        else:
            event.ignore()

    def wheelEvent(self, event: Any) -> None:
        if (stage := self._live_stage) is not None:
            factor = ZOOM_PER_NOTCH ** (event.angleDelta().y() / 120)
            self.workspace.set("camera", stage.zoom_at(*self._device(event.position()), factor))
