"""The Vessels tab: a sortable table of branches, and the radius along the chosen one."""

from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np

# pyqtgraph imports this, and a part of Qt that loads in a side thread crashes the GUI thread.
import qtpy.QtTest  # noqa: F401
from qtpy.QtCore import QAbstractTableModel, QSignalBlocker, Qt
from qtpy.QtWidgets import QAbstractItemView, QAction, QTableView, QVBoxLayout, QWidget

from voxbayes_app.gui.controls import action_button, label
from voxbayes_app.gui.lanes import Job
from voxbayes_app.gui.theme import colour
from voxbayes_app.gui.workspace import Workspace, with_value

if TYPE_CHECKING:
    from voxbayes.vessels.result import Vessels

Role = Qt.ItemDataRole
# The attribute of a branch, its heading, its format and its meaning.
_COLUMNS = (
    ("number", "#", ".0f", "The branch's number in branches.csv"),
    ("length", "Length\n{unit}", ".1f", "Along the centreline"),
    ("mean_radius", "Radius\n{unit}", ".2f", "Mean radius of the lumen"),
    ("tortuosity", "Tortu-\nosity", ".2f", "Length over the distance between the ends"),
    ("mean_fit", "Fit", ".2f", "Share of the image that the model explains, from 0 to 1"),
    ("min_radius", "Least\n{unit}", ".2f", "Least radius"),
    ("max_radius", "Greatest\n{unit}", ".2f", "Greatest radius"),
    ("volume", "Volume\n{unit}³", ".1f", "Of a tube with circular cross-sections"),
)


def _measure(vessels: "Vessels") -> np.ndarray:
    """The table's numbers (branches, columns)."""
    names = [name for name, *_ in _COLUMNS[1:]]
    rows = enumerate(vessels.branches, 1)
    return np.array([[number, *(getattr(b, name) for name in names)] for number, b in rows])


class BranchModel(QAbstractTableModel):
    """Sorts with NumPy, since a tree can have thousands of branches.

    Attributes:
        order: The index of the branch in each row.
    """

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.vessels: Vessels | None = None
        self.order = np.empty(0, int)
        self._figures = np.empty((0, len(_COLUMNS)))
        self._sorting = 0, Qt.SortOrder.AscendingOrder

    def hold(self, vessels: "Vessels | None", figures: np.ndarray) -> None:
        self.vessels, self._figures = vessels, figures.reshape(-1, len(_COLUMNS))
        self.sort(*self._sorting)

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        self._sorting = column, order
        sign = 1 if order == Qt.SortOrder.AscendingOrder else -1
        self.beginResetModel()
        self.order = np.argsort(sign * self._figures[:, column], kind="stable")
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.order)

    def columnCount(self, parent: Any = None) -> int:
        return len(_COLUMNS)

    def data(self, index: Any, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole:
            return int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        if role != Role.DisplayRole:
            return None
        value = self._figures[self.order[index.row()], index.column()]
        return "ring" if np.isnan(value) else format(value, _COLUMNS[index.column()][2])

    def headerData(self, section: int, orientation: Any, role: int = Role.DisplayRole) -> Any:
        if orientation != Qt.Orientation.Horizontal:
            return None
        _, heading, _, meaning = _COLUMNS[section]
        unit = self.vessels.grid.unit if self.vessels else "mm"
        return {Role.DisplayRole: heading.format(unit=unit), Role.ToolTipRole: meaning}.get(role)


class BranchPanel(QWidget):
    def __init__(self, workspace: Workspace, actions: dict[str, QAction]) -> None:
        super().__init__()
        self.workspace = workspace
        self.plot: Any = None
        self._lane = workspace.new_lane()
        self.model = BranchModel(self)
        self.table = self._make_table()
        self.summary = label(role="hint", wrap=True)
        self._trace = action_button(actions["trace"])
        self._export = action_button(actions["export_vessels"])
        self._column = QVBoxLayout(self)
        self._column.setContentsMargins(12, 10, 12, 8)
        for widget in self.summary, self._trace, self.table, self._export:
            self._column.addWidget(widget, 1000 * (widget is self.table))
        self._column.addStretch(1)
        workspace.watch(lambda: workspace.study and workspace.study.vessels, self._hold)
        workspace.watch(lambda: workspace.scene.branch, lambda _: self._show_branch())
        self.model.modelReset.connect(self._show_branch)

    def _make_table(self) -> QTableView:
        table = QTableView(showGrid=False, alternatingRowColors=True, sortingEnabled=True)
        table.setModel(self.model)
        table.sortByColumn(0, Qt.SortOrder.AscendingOrder)
        table.setSelectionBehavior(QAbstractItemView.SelectionBehavior.SelectRows)
        table.setSelectionMode(QAbstractItemView.SelectionMode.SingleSelection)
        table.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        table.verticalHeader().hide()
        table.verticalHeader().setDefaultSectionSize(22)
        header = table.horizontalHeader()
        header.setHighlightSections(False)
        header.setDefaultAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignTop)
        for column, width in enumerate((42, 62, 62, 56, 48, 56, 70, 66)):
            header.resizeSection(column, width)
        table.selectionModel().selectionChanged.connect(self._row_chosen)
        return table

    def _hold(self, vessels: "Vessels | None") -> None:
        def work(job: Job) -> np.ndarray:
            assert vessels is not None
            import_module("pyqtgraph")  # off the GUI thread, and only for angiograms
            return _measure(vessels)

        self._fill(None, np.empty(0))
        none_yet = "The branches of the vessel tree are listed here once it has been traced."
        self.summary.setText(vessels.summary() if vessels else none_yet)
        self._trace.setVisible(vessels is None)
        if vessels is not None and vessels.branches:
            self._lane.start("Measuring the branches", work, partial(self._fill, vessels))
        else:
            self._lane.cancel()

    def _fill(self, vessels: "Vessels | None", figures: np.ndarray) -> None:
        if vessels is not None and self.plot is None:
            self._add_plot()
        self.model.hold(vessels, figures)
        for widget in self.table, self.plot, self._export:
            if widget is not None:
                widget.setVisible(vessels is not None)

    def _add_plot(self) -> None:
        import pyqtgraph

        self.plot = pyqtgraph.PlotWidget(background=colour("well"), enableMenu=False)
        self.plot.setFixedHeight(170)
        self.plot.setMouseEnabled(False, False)
        self.plot.hideButtons()
        self.plot.getPlotItem().setContentsMargins(2, 0, 10, 4)
        pen = pyqtgraph.mkPen(colour("branch"), width=1.6)
        self.curve = self.plot.plot(
            pen=pen, brush=colour("branch", 35), fillLevel=0, antialias=True
        )
        for side in "left", "bottom":
            axis = self.plot.getAxis(side)
            axis.setPen(colour("faint"))
            axis.setTextPen(colour("muted"))
            axis.setStyle(maxTickLevel=0)
            axis.enableAutoSIPrefix(False)
        self._column.insertWidget(self._column.indexOf(self._export), self.plot)

    def _row_chosen(self) -> None:
        chosen, vessels = self.table.selectionModel().selectedRows(), self.model.vessels
        number = int(self.model.order[chosen[0].row()]) if chosen else None
        scene = with_value(self.workspace.scene, "branch", number)
        if number is not None and vessels is not None:
            points = vessels.branches[number].points
            scene = with_value(scene, "slices.cursor", tuple(points[len(points) // 2].tolist()))
        self.workspace.edit(scene)

    def _show_branch(self) -> None:
        vessels, number = self.model.vessels, self.workspace.scene.branch
        if vessels is None:
            return
        rows = np.flatnonzero(self.model.order == number).tolist()
        with QSignalBlocker(self.table.selectionModel()):
            self.table.selectRow(rows[0]) if rows else self.table.clearSelection()
        self.table.viewport().update()
        self.plot.setLabel("left", f"Radius, {vessels.grid.unit}")
        self.plot.setLabel("bottom", f"Distance along the branch, {vessels.grid.unit}")
        if number is None or not rows:
            self.curve.setData([], [])
            self.plot.setTitle("Click a row or a vessel", color=colour("muted"), size="9pt")
            return
        self.table.scrollTo(self.model.index(rows[0], max(0, self.table.columnAt(0))))
        branch = vessels.branches[number]
        self.curve.setData(np.r_[0, np.cumsum(branch.steps)], branch.radii)
        self.plot.setRange(
            xRange=(0, branch.length), yRange=(0, 1.2 * branch.max_radius), padding=0
        )
        self.plot.setTitle(f"Branch {number + 1}", color=colour("text"), size="9pt")
