"""The Look tab: presets, opacity, colour and light."""

from typing import Any, get_args

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog, QComboBox, QInputDialog

from voxbayes.volume import Modality
from voxbayes_app import render
from voxbayes_app.gui.controls import Panel, button, combo_box, side_by_side
from voxbayes_app.gui.dialogs import confirm
from voxbayes_app.gui.transfer import QUANTITY_TITLES, TransferEditor
from voxbayes_app.gui.viewport import as_qimage
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.scene import COLOUR_TITLES, VIEW_QUANTITY, ColourMap, View

TREE_COLOURS = {"radius": "Radius", "branch": "Branch", "fit": "Goodness of fit"}
SWATCH = QSize(44, 12)


class LookPanel(Panel):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self._lane = workspace.new_lane()
        self._maps: list[QComboBox] = []
        with self.section("Preset"):
            self._add_presets()
        with self.section("Opacity", when=lambda: bool(self._edited_views())):
            self._add_transfer_function()
            self.slider("Overall", "look.opacity", (0, 1), "Scales the whole curve, in per cent")
        with self.section(when=lambda: self._is_solid() and "boundaries" in workspace.scene.jobs):
            tip = "Hides surfaces that touch nothing bright, such as the head around an angiogram"
            self.switch("Only the walls of bright structures", "look.bright_only", tip)
        with self.section("Colour", when=lambda: bool(self._edited_views())):
            self.choice("Colour by", "look.colour_by", COLOUR_TITLES, "What the colours mean")
            self._add_colour_map("look.colour_map")
        with self.section("Vessel tree", when=self._tree_shows):
            self.choice(
                "Colour by", "look.tree_colour", TREE_COLOURS, "What the tubes' colours mean"
            )
            self._add_colour_map("look.tree_map")
        with self.section("Shading", when=self._is_solid):
            tip = "How strongly doubt about a normal dulls the shine; 0 ignores the doubt"
            self.slider("Fuzziness", "look.fuzziness", (0, 2.5), tip, shown="{:.2f}")
            tip = "Strength of the soft shadows and ambient occlusion, in per cent"
            self.slider("Shadows", "look.shadows", (0, 1), tip)
            tip = "Degrees from the viewer, towards the right"
            self.slider("Light side", "look.light.azimuth", (-150, 150), tip, shown="{:.0f}°")
            tip = "Degrees from the viewer, upwards"
            self.slider("Light height", "look.light.elevation", (-90, 90), tip, shown="{:.0f}°")
        with self.section():
            self._add_background()

    def _is_solid(self) -> bool:
        return self._kind_of_scan()[1] == 3

    def _edited_views(self) -> dict[View, str]:
        """One view for each transfer function that the panes use. In 2D, only lines have one."""
        curved = [v for v, q in VIEW_QUANTITY.items() if self._is_solid() or q == "probability"]
        panes = [view for view in self.workspace.scene.panes if view in curved]
        first = {VIEW_QUANTITY[view]: view for view in reversed(panes)}
        return {v: QUANTITY_TITLES[VIEW_QUANTITY[v]] for v in panes if v in first.values()}

    def _tree_shows(self) -> bool:
        return any(view.startswith("tree") for view in self.workspace.scene.panes)

    def _add_transfer_function(self) -> None:
        self.editor = TransferEditor(self.workspace)
        choice = combo_box({})

        def list_views(views: dict[View, str]) -> None:
            choice.clear()
            for view, title in views.items():
                choice.addItem(title, view)
            choose()

        def choose() -> None:
            self.editor.edit_view(choice.currentData() or "posterior")

        choice.activated.connect(lambda _: choose())
        self.workspace.watch(self._edited_views, list_views)
        self.add("Against", choice, "Which pane's opacity curve to edit")
        self.add("", self.editor)

    def _add_colour_map(self, path: str) -> None:
        titles = {name: name.capitalize() for name in get_args(ColourMap)}
        choice = self.choice("Map", path, titles, "Every map is safe for colour-blind readers")
        choice.setIconSize(SWATCH)
        self._maps.append(choice)

    def showEvent(self, event: Any) -> None:
        """Some maps come from Matplotlib, which is too slow to import at the start."""
        if self._maps[0].itemIcon(0).isNull():
            tables = map(render.colour_table, get_args(ColourMap))
            self._lane.start(
                "Loading the colour maps", lambda job: list(tables), self._add_swatches
            )

    def _add_swatches(self, tables: list[np.ndarray]) -> None:
        for row, table in enumerate(tables):
            swatch = QIcon(QPixmap.fromImage(as_qimage(table[np.newaxis]).scaled(SWATCH * 2)))
            for choice in self._maps:
                choice.setItemIcon(row, swatch)

    def _add_background(self) -> None:
        def current() -> QColor:
            return QColor.fromRgbF(*self.workspace.scene.look.background)

        def pick() -> None:
            if (picked := QColorDialog.getColor(current(), self, "Background")).isValid():
                self.workspace.set("look.background", picked.getRgbF()[:3])

        def show(shade: QColor) -> None:
            swatch = QPixmap(SWATCH * 2)
            swatch.fill(shade)
            made.setIcon(QIcon(swatch))

        made = button(" Choose…", "The colour behind the scan", pick)
        made.setIconSize(SWATCH)
        self.workspace.watch(current, show)
        self.add("Background", made)

    def _add_presets(self) -> None:
        self.presets: QComboBox = combo_box({})
        self.presets.setPlaceholderText("Custom")
        self.presets.textActivated.connect(
            lambda name: self.workspace.set("look", self._looks[name])
        )
        save = button("Save…", "Keep this look under a name", self._save_preset)
        self._delete = button("Delete", "Delete this saved preset", self._delete_preset)
        self.workspace.watch(self._kind_of_scan, lambda _: self._list_presets())
        self.add("", side_by_side(self.presets, save, self._delete, stretch=0))
        self.workspace.watch(lambda: self.workspace.scene.look, lambda _: self._name_look())

    def _kind_of_scan(self) -> tuple[Modality, int]:
        document = self.workspace.document
        return (document.modality, document.file_grid.ndim) if document else ("ultrasound", 3)

    def _list_presets(self) -> None:
        self._looks = render.presets(*self._kind_of_scan())
        self.presets.clear()
        self.presets.addItems(list(self._looks))
        self._name_look()

    def _name_look(self) -> None:
        same = [name for name, look in self._looks.items() if look == self.workspace.scene.look]
        if self.presets.currentText() not in same[-1:]:
            exactly = Qt.MatchFlag.MatchExactly
            self.presets.setCurrentIndex(self.presets.findText(same[-1], exactly) if same else -1)
        self._delete.setVisible(bool(same) and same[-1] not in render.BUILT_IN_PRESETS)

    def _save_preset(self) -> None:
        name, accepted = QInputDialog.getText(self, "Save Preset", "Name of this look:")
        if not (accepted and (name := name.strip())):
            return
        taken = name in self._looks and name not in render.BUILT_IN_PRESETS
        if not taken or confirm(self, f"Replace the preset “{name}”?", "Replace"):
            render.save_preset(name, self.workspace.scene.look)
            self._list_presets()

    def _delete_preset(self) -> None:
        name = self.presets.currentText()
        if confirm(self, f"Delete the preset “{name}”?", "Delete"):
            render.delete_preset(name)
            self._list_presets()
