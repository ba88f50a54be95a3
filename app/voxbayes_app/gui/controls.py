"""Small widgets, and a form whose rows each bind one attribute of the scene both ways."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from qtpy.QtCore import QEvent, QObject, QSignalBlocker, Qt
from qtpy.QtGui import QIcon
from qtpy.QtWidgets import (
    QAbstractSpinBox,
    QAction,
    QCheckBox,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QPushButton,
    QScrollArea,
    QSlider,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from voxbayes_app.gui.workspace import Workspace

SLIDER_STEPS = 100


def label(text: str = "", role: str = "", *, wrap: bool = False) -> QLabel:
    """A label that never reads its text as markup. theme.qss names the roles."""
    made = QLabel(text)
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setProperty("role", role)
    made.setWordWrap(wrap)
    made.setIndent(0)
    return made


def button(text: str, tip: str, pressed: Callable[[], object]) -> QPushButton:
    made = QPushButton(text, toolTip=tip, autoDefault=False)
    made.clicked.connect(lambda: pressed())
    return made


def add_icon(made: QPushButton, picture: QIcon) -> None:
    made.setIcon(picture)
    made.setText(f" {made.text()}")  # a styled button leaves no gap


def action_button(action: QAction) -> QPushButton:
    """A button for a menu's action, under the action's short name."""
    made = button(action.iconText(), action.toolTip(), action.trigger)
    if not action.icon().isNull():
        add_icon(made, action.icon())
    made.setCheckable(action.isCheckable())

    def mirror() -> None:
        made.setEnabled(action.isEnabled())
        made.setChecked(action.isChecked())

    action.changed.connect(mirror)
    made.clicked.connect(mirror)
    mirror()
    return made


def side_by_side(*widgets: QWidget, stretch: int | None = None) -> QWidget:
    """A row in which the widget at `stretch` takes the spare room; by default they share it."""
    made = QWidget()
    row = QHBoxLayout(made)
    row.setContentsMargins(0, 0, 0, 0)
    for place, widget in enumerate(widgets):
        row.addWidget(widget, int(stretch in (None, place)))
    return made


def combo_box(titles: Mapping[Any, str]) -> QComboBox:
    made = QComboBox()
    made.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    for value, title in titles.items():
        made.addItem(title, value)
    return made


class _WheelNeedsFocus(QObject):
    """Scrolling a panel must not change the controls that pass under the pointer."""

    def eventFilter(self, watched: Any, event: Any) -> bool:
        if event.type() == QEvent.Type.Wheel and not watched.hasFocus():
            event.ignore()
            return True
        return False


class Panel(QScrollArea):
    """A column of titled sections. A `path` such as "look.opacity" names part of the scene."""

    def __init__(self, workspace: Workspace, label_width: int = 84) -> None:
        super().__init__(widgetResizable=True)
        self.workspace = workspace
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWidget(QWidget())
        self.column = QVBoxLayout(self.widget())
        self.column.setContentsMargins(12, 4, 12, 8)
        self.column.setSpacing(6)
        self.column.addStretch()
        self._label_width = label_width
        self._wheel_guard = _WheelNeedsFocus(self)

    @contextmanager
    def section(self, title: str = "", when: Callable[[], bool] | None = None) -> Iterator[None]:
        """The rows added inside stand under `title`, and show only while `when` holds."""
        box = QWidget()
        self.form = QFormLayout(box)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setSpacing(6)
        self.form.setLabelAlignment(Qt.AlignmentFlag.AlignLeft)
        self.form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        if title:
            self.form.addRow(label(title, "heading"))
        yield
        self.column.insertWidget(self.column.count() - 1, box)
        if when is not None:
            self.workspace.watch(when, box.setVisible)

    def add(self, title: str, widget: QWidget, tip: str = "") -> None:
        widget.setToolTip(tip or widget.toolTip())
        for control in (widget, *widget.findChildren(QWidget)):
            if isinstance(control, QSlider | QComboBox | QAbstractSpinBox):
                control.setFocusPolicy(Qt.FocusPolicy.StrongFocus)
                control.installEventFilter(self._wheel_guard)
        if not title:
            self.form.addRow(widget)
            return
        name = label(title, "hint")
        name.setMinimumWidth(self._label_width)
        name.setToolTip(tip)
        self.form.addRow(name, widget)

    def text(self, title: str, read: Callable[[], str], role: str = "", tip: str = "") -> QLabel:
        """Words that follow the workspace; a row with no title hides while they are empty."""
        made = label(role=role, wrap=True)
        self.add(title, made, tip)
        self.workspace.watch(read, made.setText)
        if not title:
            self.workspace.watch(lambda: bool(read()), made.setVisible)
        return made

    def slider(
        self,
        title: str,
        path: str,
        limits: tuple[float, float],
        tip: str,
        *,
        shown: str = "{:.0%}",
        live: bool = True,
    ) -> QSlider:
        """With `live` off, the scene changes only when the handle is let go."""
        low, step = limits[0], (limits[1] - limits[0]) / SLIDER_STEPS
        made = QSlider(Qt.Orientation.Horizontal, maximum=SLIDER_STEPS, tracking=live)
        figure = label()
        figure.setFixedWidth(38)
        figure.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)

        def show(value: float) -> None:
            made.setValue(round((value - low) / step))
            figure.setText(shown.format(value))

        made.sliderMoved.connect(lambda steps: figure.setText(shown.format(low + steps * step)))
        self.bind(made, path, show, made.valueChanged, lambda steps: round(low + steps * step, 6))
        self.add(title, side_by_side(made, figure, stretch=0), tip)
        return made

    def choice(self, title: str, path: str, titles: Mapping[Any, str], tip: str) -> QComboBox:
        made = combo_box(titles)
        values = list(titles)
        self.bind(
            made,
            path,
            lambda value: made.setCurrentIndex(values.index(value)),
            made.currentIndexChanged,
            values.__getitem__,
        )
        self.add(title, made, tip)
        return made

    def number(self, title: str, path: str, limits: tuple[int, int], tip: str) -> QSpinBox:
        made = QSpinBox(minimum=limits[0], maximum=limits[1], keyboardTracking=False)
        self.bind(made, path, made.setValue, made.valueChanged)
        self.add(title, made, tip)
        return made

    def switch(self, title: str, path: str, tip: str) -> QCheckBox:
        made = QCheckBox(title)
        self.bind(made, path, made.setChecked, made.toggled)
        self.add("", made, tip)
        return made

    def bind(
        self,
        widget: QWidget,
        path: str,
        show: Callable[[Any], object],
        edited: Any,
        convert: Callable[[Any], Any] = lambda value: value,
    ) -> None:
        widget.setObjectName(path)
        self.follow(widget, lambda: self.workspace.get(path), show)
        edited.connect(lambda value: self.workspace.set(path, convert(value)))

    def follow(
        self, widget: QWidget, read: Callable[[], Any], show: Callable[[Any], object]
    ) -> None:
        """Keep `widget` up to date without its taking that for an edit."""

        def quietly(value: Any) -> None:
            with QSignalBlocker(widget):
                show(value)

        self.workspace.watch(read, quietly)
