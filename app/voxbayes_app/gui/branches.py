"""The Vessels tab: a sortable table of branches, and the radius along the chosen one."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

import numpy as np
from qtpy.QtCore import QAbstractTableModel, QSignalBlocker, QSortFilterProxyModel, Qt
from qtpy.QtWidgets import QAbstractItemView, QAction, QTableView, QVBoxLayout, QWidget

from voxbayes_app.gui.controls import action_button, label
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


class BranchModel(QAbstractTableModel):
    """Figures are worked out when they are first asked for, since a tree can have thousands."""

    def __init__(self, parent: QWidget) -> None:
        super().__init__(parent)
        self.vessels: Vessels | None = None
        self._columns: dict[int, list[float]] = {}

    def hold(self, vessels: "Vessels | None") -> None:
        self.beginResetModel()
        self.vessels, self._columns = vessels, {}
        self.endResetModel()

    def rowCount(self, parent: Any = None) -> int:
        return len(self.vessels.branches) if self.vessels else 0

    def columnCount(self, parent: Any = None) -> int:
        return len(_COLUMNS)

    def column(self, number: int) -> list[float]:
        if number not in self._columns and self.vessels is not None:
            self._columns[number] = [
                float(getattr(branch, _COLUMNS[number][0]) if number else row + 1)
                for row, branch in enumerate(self.vessels.branches)
            ]
        return self._columns[number]

    def data(self, index: Any, role: int = Role.DisplayRole) -> Any:
        if role == Role.TextAlignmentRole:
            return int(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        if role not in (Role.DisplayRole, Role.UserRole):
            return None
        value = self.column(index.column())[index.row()]
        if value != value:  # a ring has no tortuosity
            return "ring" if role == Role.DisplayRole else float("inf")
        return format(value, _COLUMNS[index.column()][2]) if role == Role.DisplayRole else value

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
        self.rows = QSortFilterProxyModel(self, sortRole=Role.UserRole)
        self.rows.setSourceModel(self.model)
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
        workspace.watch(
            lambda: (self.model.vessels, workspace.scene.branch, self.plot), self._show_branch
        )

    def _make_table(self) -> QTableView:
        table = QTableView(showGrid=False, alternatingRowColors=True, sortingEnabled=True)
        table.setModel(self.rows)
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
        self.model.hold(vessels)
        found = bool(vessels and vessels.branches)
        none_yet = "The branches of the vessel tree are listed here once it has been traced."
        self.summary.setText(vessels.summary() if vessels else none_yet)
        self._trace.setVisible(vessels is None)
        if found and self.plot is None:  # only angiograms wait for the library
            self._lane.start("Plotting", lambda job: import_module("pyqtgraph"), self._add_plot)
        for widget in self.table, self.plot, self._export:
            if widget is not None:
                widget.setVisible(found)

    def _add_plot(self, pyqtgraph: Any) -> None:
        self.plot = pyqtgraph.PlotWidget(background=colour("well"), enableMenu=False)
        self.plot.setFixedHeight(170)
        self.plot.setMouseEnabled(False, False)
        self.plot.hideButtons()
        self.plot.getPlotItem().setContentsMargins(2, 0, 10, 4)
        self.curve = self.plot.plot(
            pen=pyqtgraph.mkPen(colour("accent"), width=1.6),
            brush=colour("accent", 45),
            fillLevel=0,
            antialias=True,
        )
        for side in "left", "bottom":
            self.plot.getAxis(side).setTextPen(colour("muted"))
            self.plot.getAxis(side).setPen(colour("faint"))
            self.plot.getAxis(side).enableAutoSIPrefix(False)
        self._column.insertWidget(self._column.indexOf(self._export), self.plot)
        self.plot.setVisible(not self.table.isHidden())

    def _row_chosen(self) -> None:
        chosen, vessels = self.table.selectionModel().selectedRows(), self.model.vessels
        number = self.rows.mapToSource(chosen[0]).row() if chosen else None
        scene = with_value(self.workspace.scene, "branch", number)
        if number is not None and vessels is not None:
            points = vessels.branches[number].points
            scene = with_value(scene, "slices.cursor", tuple(points[len(points) // 2].tolist()))
        self.workspace.edit(scene)

    def _show_branch(self, state: "tuple[Vessels | None, int | None, Any]") -> None:
        vessels, number, plot = state
        if plot is None or vessels is None or not vessels.branches:
            return
        row = self.rows.mapFromSource(self.model.index(-1 if number is None else number, 0))
        with QSignalBlocker(self.table.selectionModel()):
            self.table.selectRow(row.row()) if row.isValid() else self.table.clearSelection()
        self.table.viewport().update()
        self.plot.setLabel("left", f"Radius, {vessels.grid.unit}")
        self.plot.setLabel("bottom", f"Distance along the branch, {vessels.grid.unit}")
        if number is None or not row.isValid():
            self.curve.setData([], [])
            self.plot.setTitle("Click a row or a vessel", color=colour("muted"), size="9pt")
            return
        self.table.scrollTo(row.siblingAtColumn(self.table.columnAt(0)))
        branch = vessels.branches[number]
        self.curve.setData(np.r_[0, np.cumsum(branch.steps)], branch.radii)
        self.plot.setRange(
            xRange=(0, branch.length), yRange=(0, 1.2 * branch.max_radius), padding=0
        )
        self.plot.setTitle(f"Branch {number + 1}", color=colour("text"), size="9pt")
