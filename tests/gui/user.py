"""Works the window as a person does: by the mouse, the menus and the dialogs."""

import numpy as np
from qtpy.QtCore import QEvent, QMetaObject, QMimeData, QPoint, QPointF, Qt, QTimer, QUrl
from qtpy.QtGui import QDragEnterEvent, QDropEvent, QImage, QMouseEvent, QWheelEvent
from qtpy.QtWidgets import QAbstractButton, QApplication, QLineEdit, QWidget

PATIENCE_MS = 240_000  # a first run compiles the kernels
LEFT, RIGHT = Qt.MouseButton.LeftButton, Qt.MouseButton.RightButton
PLAIN = Qt.KeyboardModifier.NoModifier


def as_array(image):
    image = image.convertToFormat(QImage.Format.Format_RGBA8888)
    data = image.constBits().asstring(image.sizeInBytes())
    return np.frombuffer(data, np.uint8).reshape(image.height(), -1, 4)[..., :3].astype(int)


def press(text):
    """An answer to a dialog: its button with these words."""

    def answer(dialog):
        buttons = dialog.findChildren(QAbstractButton)
        next(b for b in buttons if b.text().replace("&", "") == text).click()

    return answer


def name_file(path):
    def answer(dialog):
        dialog.findChild(QLineEdit, "fileNameEdit").setText(str(path))
        QMetaObject.invokeMethod(dialog, "accept")

    return answer


class User:
    """A dialog for which no answer is waiting is closed, and counts among the `problems`."""

    def __init__(self, window, qtbot):
        self.window, self.workspace, self.qtbot = window, window.workspace, qtbot
        self.answers, self.problems = [], []
        self._watch = QTimer(interval=10, timeout=self._answer)
        self._watch.start()

    def _answer(self):
        dialog = QApplication.activeModalWidget()
        if dialog is None or dialog.parentWidget().window() is not self.window:
            return
        try:
            self.answers.pop(0)(dialog)
        except Exception as error:
            words = [getattr(dialog, part, str)() for part in ("text", "detailedText")]
            self.problems.append(f"{dialog.windowTitle()}: {' '.join(words)} ({error!r})")
            dialog.reject()

    def leave(self):
        self._watch.stop()
        self.problems += self.answers

    @property
    def scene(self):
        return self.workspace.scene

    @property
    def study(self):
        return self.workspace.study

    def until(self, condition):
        self.qtbot.waitUntil(lambda: bool(self.problems or condition()), timeout=PATIENCE_MS)
        assert not self.problems, self.problems[0]

    def rest(self):
        """Wait until all work is done and the sharp picture is up."""
        lanes, viewport = self.workspace.lanes, self.window.viewport
        self.until(lambda: not self.answers and not any(x.busy for x in lanes) and viewport.sharp)

    def choose(self, command, *answers):
        action = self.window.menus.actions[command]
        assert action.isEnabled(), command
        self.answers += answers
        action.trigger()

    def open(self, path, *answers):
        self.choose("open", name_file(path), *answers)
        self.rest()

    def drop(self, path):
        data = QMimeData()
        data.setUrls([QUrl.fromLocalFile(str(path))])
        rest = Qt.DropAction.CopyAction, data, LEFT, PLAIN
        QApplication.sendEvent(self.window, QDragEnterEvent(QPoint(400, 300), *rest))
        QApplication.sendEvent(self.window, QDropEvent(QPointF(400, 300), *rest))
        self.qtbot.wait(1)

    def control(self, path):
        return self.window.findChild(QWidget, path)

    def drag(self, widget, *points, button=LEFT, release=True):
        """With one point, a click."""
        kind = QEvent.Type
        steps = [(kind.MouseButtonPress, points[0]), *((kind.MouseMove, p) for p in points[1:])]
        for step, point in steps + [(kind.MouseButtonRelease, points[-1])] * release:
            where = point if isinstance(point, QPointF) else QPointF(*point)
            QApplication.sendEvent(widget, QMouseEvent(step, where, button, button, PLAIN))

    def scroll(self, widget, notches):
        middle, turn = QPointF(widget.rect().center()), QPoint(0, 120 * notches)
        rest = Qt.MouseButton.NoButton, PLAIN, Qt.ScrollPhase.NoScrollPhase, False
        QApplication.sendEvent(widget, QWheelEvent(middle, middle, QPoint(), turn, *rest))

    def on_screen(self, point, pane=0):
        """Where a pane shows an LPS point."""
        return tuple(self.window.viewport.stage.project(np.asarray(point), pane))

    def sees(self, widget=None):
        return as_array((widget or self.window.viewport).grab().toImage())

    def sees_pane(self, pane):
        left, top, width, height = self.window.viewport.stage.pane_rects[pane]
        return self.sees()[top : top + height, left : left + width]

    def colour_at(self, point, pane=0):
        x, y = map(round, self.on_screen(point, pane))
        return self.sees()[y - 2 : y + 3, x - 2 : x + 3].mean(axis=(0, 1))
