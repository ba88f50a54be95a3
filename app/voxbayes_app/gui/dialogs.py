"""Every question that the window asks, and every message that it gives."""

import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import (
    QCheckBox,
    QDialog,
    QDialogButtonBox,
    QDoubleSpinBox,
    QFileDialog,
    QFormLayout,
    QLabel,
    QListWidget,
    QMessageBox,
    QSpinBox,
    QVBoxLayout,
    QWidget,
)

from voxbayes import __version__
from voxbayes.errors import VoxbayesError
from voxbayes.io import RawLayout, Series
from voxbayes.volume import Grid
from voxbayes_app.gui.controls import combo_box, label, side_by_side
from voxbayes_app.gui.theme import app_icon, icon

Standard = QMessageBox.StandardButton
RAW_TYPES = ("uint8", "int8", "uint16", "int16", "uint32", "int32", "float32", "float64")
ABOUT = (
    f"<h3>voxbayes {__version__}</h3>"
    "<p>Bayesian boundary rendering and vessel trees for 3D ultrasound and MR angiography.</p>"
    "<p><b>For research use only.</b> This is not a medical device, and must not be used to "
    "diagnose or treat anyone.</p>"
    "<p>The methods are those of Lin, Pizer and Johnson (boundaries) and of Bhalerao and Wilson "
    "(vessels).</p>"
)
MOUSE_HELP = {
    "3D panes": {
        "Drag": "Turn, or use the chosen tool",
        "Shift + drag, middle drag": "Move",
        "Ctrl + drag": "Roll",
        "Wheel, right drag": "Zoom",
        "Click": "Send the slices to that surface, or choose that vessel",
        "Right-click": "Choose what the pane shows",
    },
    "Slices": {
        "Click, drag": "Move the cross, or measure with the ruler",
        "Wheel": "Step through the slices",
        "Ctrl + wheel": "Zoom",
        "Shift + drag, middle drag": "Move",
        "Right drag": "Window (across) and level (up and down)",
    },
}


def _message(parent: QWidget, title: str, text: str, picture: str = "question") -> QMessageBox:
    box = QMessageBox(QMessageBox.Icon.NoIcon, title, text, parent=parent)
    box.setIconPixmap(icon(picture).pixmap(36, 36))
    box.setTextFormat(Qt.TextFormat.PlainText)
    return box


def _answer(dialog: QDialog) -> int:
    answer = dialog.exec()
    dialog.deleteLater()
    return answer


def show_error(parent: QWidget, title: str, error: BaseException) -> None:
    """Returns at once. An error that is no refusal of ours comes with details to report."""
    box = _message(parent, title, str(error), "warning")
    if isinstance(error, MemoryError):
        box.setText("There is not enough memory. Crop the scan, or close other programs.")
    elif not isinstance(error, VoxbayesError):
        box.setText(f"Something unexpected went wrong: {type(error).__name__}: {error}")
        box.setDetailedText("".join(traceback.format_exception(error)))
    box.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    shown = [other.text() for other in parent.findChildren(QMessageBox) if other.isVisible()]
    box.close() if box.text() in shown else box.open()


def confirm(parent: QWidget, question: str, verb: str) -> bool:
    box = _message(parent, verb, question)
    box.setStandardButtons(Standard.Ok | Standard.Cancel)
    box.button(Standard.Ok).setText(verb)
    box.setDefaultButton(Standard.Cancel)
    return _answer(box) == Standard.Ok


def ask_to_save(parent: QWidget, name: str) -> int:
    """`Standard.Save`, `Standard.Discard` or `Standard.Cancel`."""
    question = f"Save the changes to “{name}” as a scene?"
    box = _message(parent, "Unsaved Changes", question)
    box.setInformativeText("A scene keeps the look, the cuts, the view and the results.")
    box.setStandardButtons(Standard.Save | Standard.Discard | Standard.Cancel)
    box.button(Standard.Discard).setText("Don't Save")
    box.setDefaultButton(Standard.Save)
    return _answer(box)


def show_about(parent: QWidget) -> None:
    box = QMessageBox(QMessageBox.Icon.NoIcon, "About voxbayes", ABOUT, parent=parent)
    box.setIconPixmap(app_icon().pixmap(72, 72))
    _answer(box)


class Form(QDialog):
    """An explanation, some rows, and a button named `verb`; with no verb, only Close."""

    def __init__(self, parent: QWidget, title: str, explanation: str, verb: str = "") -> None:
        super().__init__(parent, windowTitle=title)
        self.setWindowFlag(Qt.WindowType.WindowContextHelpButtonHint, False)
        self.rows = QFormLayout()
        self.rows.setSpacing(8)
        self.setMinimumWidth(420)
        if explanation:
            self.rows.addRow(label(explanation, "hint", wrap=True))
        kinds = QDialogButtonBox.StandardButton
        self.buttons = QDialogButtonBox(kinds.Ok | kinds.Cancel if verb else kinds.Close)
        if verb:
            self.buttons.button(kinds.Ok).setText(verb)
        self.buttons.accepted.connect(self.accept)
        self.buttons.rejected.connect(self.reject)
        column = QVBoxLayout(self)
        column.setContentsMargins(16, 14, 16, 14)
        column.setSpacing(16)
        column.addLayout(self.rows)
        column.addWidget(self.buttons)

    def ask(self) -> bool:
        return bool(_answer(self))


def show_table(parent: QWidget, title: str, sections: Mapping[str, Mapping[str, str]]) -> None:
    form = Form(parent, title, "")
    for heading, rows in sections.items():
        form.rows.addRow(label(heading, "heading"))
        for name, text in rows.items():
            words: QLabel = label(text, wrap=True)
            words.setMinimumWidth(370)
            words.setTextInteractionFlags(Qt.TextInteractionFlag.TextSelectableByMouse)
            form.rows.addRow(label(name, "hint"), words)
    form.ask()


def ask_series(parent: QWidget, choices: Sequence[Series]) -> int | None:
    form = Form(parent, "Choose a Series", f"This input holds {len(choices)} scans.", "Open")
    listing = QListWidget()
    listing.addItems([str(series) for series in choices])
    listing.setCurrentRow(0)
    listing.setMinimumWidth(min(listing.sizeHintForColumn(0) + 24, 860))
    listing.setMinimumHeight(min(listing.sizeHintForRow(0) * len(choices) + 30, 340))
    listing.itemDoubleClicked.connect(form.accept)
    form.rows.addRow(listing)
    return choices[listing.currentRow()].number if form.ask() else None


def ask_spacing(parent: QWidget, grid: Grid, frames: int) -> tuple[float, ...] | None:
    """Millimetres in array-axis order. A 2D movie that is given a third becomes a volume."""
    known = f"It now comes from: {grid.spacing_source}." if grid.unit == "mm" else ""
    explanation = (
        f"The distance from one voxel to the next. {known or 'The file does not give it.'} "
        "A new spacing computes the results again, and clears the clip plane, lassos and ruler."
    )
    form = Form(parent, "Voxel Spacing", explanation, "Apply")
    boxes = []
    steps = [*grid.spacing[::-1], 0][: 3 if frames > 1 else grid.ndim]
    for name, step in zip("XYZ", steps, strict=False):
        boxes.append(
            QDoubleSpinBox(decimals=5, minimum=1e-5 if step else 0, maximum=1e4, suffix=" mm")
        )
        boxes[-1].setSingleStep(0.05)
        boxes[-1].setSpecialValueText("" if step else "None: the frames are times, not slices")
        boxes[-1].setValue(step)
        form.rows.addRow(name, boxes[-1])
    return tuple(box.value() for box in reversed(boxes) if box.value()) if form.ask() else None


def ask_raw_layout(parent: QWidget, file_bytes: int) -> RawLayout | None:
    form = Form(parent, "Import Raw Voxels", "X runs fastest in the file, then Y, then Z.", "Open")
    sizes = [QSpinBox(minimum=1, maximum=99_999, prefix=f"{name}  ", value=256) for name in "XYZ"]
    kind = combo_box({name: name for name in RAW_TYPES})
    header = QSpinBox(maximum=2**31 - 1, suffix=" bytes")
    big_endian = QCheckBox("Most significant byte first (big-endian)")
    balance = label(wrap=True)

    def weigh() -> None:
        voxels = sizes[0].value() * sizes[1].value() * sizes[2].value()
        needed = voxels * np.dtype(kind.currentText()).itemsize + header.value()
        fits = needed == file_bytes or (header.value() > 0 and needed < file_bytes)
        balance.setText(f"This layout takes {needed:,} bytes, and the file has {file_bytes:,}.")
        form.buttons.button(QDialogButtonBox.StandardButton.Ok).setEnabled(fits)

    for signal in (*(box.valueChanged for box in (*sizes, header)), kind.currentIndexChanged):
        signal.connect(lambda _: weigh())
    weigh()
    form.rows.addRow("Voxels", side_by_side(*sizes))
    form.rows.addRow("Type", kind)
    form.rows.addRow("Header", header)
    form.rows.addRow("", big_endian)
    form.rows.addRow(balance)
    if not form.ask():
        return None
    shape = tuple(box.value() for box in reversed(sizes))
    return RawLayout(shape, kind.currentText(), header.value(), big_endian.isChecked())


def ask_save_path(
    parent: QWidget, title: str, start: Path, kinds: Mapping[str, Sequence[str]]
) -> Path | None:
    """A file that is new, or that the user agreed to replace. `kinds` maps names to suffixes."""
    filters = {f"{name} (*{' *'.join(ends)})": ends[0] for name, ends in kinds.items()}
    dialog = QFileDialog(parent, title, str(start.parent), ";;".join(filters))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOption(QFileDialog.Option.DontConfirmOverwrite)  # the suffix may yet be added
    dialog.selectFile(start.name)
    if not _answer(dialog):
        return None
    path = Path(dialog.selectedFiles()[0])
    if not any(path.suffix.lower() in ends for ends in kinds.values()):
        path = path.with_name(path.name + filters[dialog.selectedNameFilter()])
    if path.exists() and not confirm(parent, f"“{path.name}” exists. Replace it?", "Replace"):
        return None
    return path


def ask_result_folder(parent: QWidget, title: str, start: Path) -> Path | None:
    """A folder that is new or empty, or in which the user agreed to replace an earlier result."""
    dialog = QFileDialog(parent, title, str(start.parent))
    dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
    dialog.setOptions(QFileDialog.Option.DontConfirmOverwrite | QFileDialog.Option.ShowDirsOnly)
    dialog.setLabelText(QFileDialog.DialogLabel.FileName, "New folder:")
    dialog.selectFile(start.name)
    if not _answer(dialog):
        return None
    path = Path(dialog.selectedFiles()[0])
    question = f"“{path.name}” is not empty. Replace any earlier result in it? Other files stay."
    if path.is_dir() and any(path.iterdir()) and not confirm(parent, question, "Replace"):
        return None
    return path
