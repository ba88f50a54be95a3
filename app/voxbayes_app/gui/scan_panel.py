"""The Scan tab: what is open, what to find in it, and how its slices look."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import floor, log10

from qtpy.QtWidgets import QAction, QDoubleSpinBox

from voxbayes.samples import NAMES
from voxbayes.volume import Modality
from voxbayes_app import render
from voxbayes_app.gui.controls import Panel, action_button, add_icon, button, label, side_by_side
from voxbayes_app.gui.theme import icon
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.scene import Job

POLARITIES = {"auto": "Detect", "bright": "Bright", "dark": "Dark"}
_MODALITIES: dict[Modality, tuple[str, str]] = {
    "ultrasound": ("samples", "Find surfaces, and compare them with Sobel's"),
    "angiography": ("vessels", "Trace the vessel tree, and show it beside the projection"),
}


class ScanPanel(Panel):
    def __init__(self, workspace: Workspace, actions: dict[str, QAction]) -> None:
        super().__init__(workspace)
        with self.section("Open", when=lambda: workspace.study is None):
            for name in "open", "open_folder":
                self.add("", action_button(actions[name]))
        with self.section("Or try a sample", when=lambda: workspace.study is None):
            for name in NAMES:
                self.add("", action_button(actions[name]))
        with self.section(
            "Saved result", when=lambda: bool(workspace.study and not self._has_scan())
        ):
            words = "It holds no scan. To compare views or to compute again, open the scan itself."
            self.add("", label(words, "hint", wrap=True))
        with self.section("Kind of scan", when=self._has_scan):
            self._add_modalities()
        with self.section("Surfaces", when=partial(self._uses, "boundaries")):
            tip = "Higher finds fainter surfaces, and more speckle with them. 50% suits most scans."
            self.slider("Sensitivity", "estimation.sensitivity", (0, 1), tip, live=False)
            tip = "Draws from the posterior; more give steadier probabilities and take longer"
            self.number("Samples", "estimation.samples", (10, 100_000), tip)
            self.number("Seed", "estimation.seed", (0, 2**31 - 1), "One seed gives one result")
        with self.section("Vessels", when=partial(self._uses, "vessels")):
            tip = "Whether the vessels are brighter or darker than their surroundings"
            self.choice("Contrast", "tracing.polarity", POLARITIES, tip)
            self.text("", self._vessel_summary, "hint")
            self.add("", action_button(actions["branches"]))
        with self.section(when=self._waits):
            resume = action_button(actions["compute"])
            resume.setProperty("primary", True)
            self.add("", resume)
        with self.section("Geometry", when=lambda: workspace.study is not None):
            self.text("Size", self._size, tip="Voxels along x, y and z")
            self.text("Spacing", self._spacing, tip="Along x, y and z, and where it came from")
            self.add(" ", action_button(actions["spacing"]))
            self.text("", self._notes, "warning")
        with self.section("Slices", when=lambda: workspace.study is not None):
            self._add_levels(actions["fit_slices"])
        with self.section(when=partial(workspace.holds, "boundaries")):
            tip = "Tint the slices by the probability of a surface"
            self.switch("Show boundary probability", "slices.probability", tip)
        with self.section(when=partial(workspace.holds, "vessels")):
            self.switch("Show centrelines", "slices.centrelines", "Draw vessels near each slice")

    def _has_scan(self) -> bool:
        return self.workspace.holds("volume")

    def _uses(self, job: Job) -> bool:
        return self._has_scan() and job in self.workspace.scene.jobs

    def _waits(self) -> bool:
        return self._has_scan() and self.workspace.computer.stopped

    def _vessel_summary(self) -> str:
        study = self.workspace.study
        return study.vessels.summary() if study and study.vessels else ""

    def _size(self) -> str:
        study = self.workspace.study
        return " × ".join(map(str, study.grid.shape[::-1])) if study else ""

    def _spacing(self) -> str:
        if (study := self.workspace.study) is None or study.grid.unit != "mm":
            return "Unknown, so lengths are in voxels"
        steps = " × ".join(f"{step:.3g}" for step in study.grid.spacing[::-1])
        return f"{steps} mm\n({study.grid.spacing_source})"

    def _notes(self) -> str:
        study, picture = self.workspace.study, self.workspace.picture
        notes = (*(study.notes if study else ()), *(picture.notes if picture else ()))
        return "\n".join(dict.fromkeys(notes))

    def _add_modalities(self) -> None:
        self.modalities = {}
        for modality, (picture, tip) in _MODALITIES.items():
            made = button(modality.capitalize(), tip, partial(self._treat_as, modality))
            add_icon(made, icon(picture))
            made.setCheckable(True)
            made.setAutoExclusive(True)
            self.modalities[modality] = made
        self.add("", side_by_side(*self.modalities.values()))
        self.workspace.watch(self._modality, lambda name: self.modalities[name].setChecked(True))

    def _modality(self) -> Modality:
        return self.workspace.document.modality if self.workspace.document else "ultrasound"

    def _treat_as(self, modality: Modality) -> None:
        study, document = self.workspace.study, self.workspace.document
        if study is not None and document is not None and modality != document.modality:
            document.modality = modality
            defaults = render.default_scene(study, modality)
            scene = replace(self.workspace.scene, panes=defaults.panes, look=defaults.look)
            self.workspace.edit(scene)

    def _add_levels(self, reset: QAction) -> None:
        window, level = (QDoubleSpinBox(maximum=1e12, keyboardTracking=False) for _ in range(2))
        level.setMinimum(-1e12)

        def edit(_: float) -> None:
            half = max(window.value(), 10.0 ** -window.decimals()) / 2
            self.workspace.set("slices.levels", (level.value() - half, level.value() + half))

        def shower(box: QDoubleSpinBox, part: Callable[[float, float], float]) -> None:
            def show(levels: tuple[float, float]) -> None:
                width = abs(levels[1] - levels[0]) or 1
                box.setDecimals(min(12, max(0, 2 - floor(log10(width)))))
                box.setSingleStep(width / 20)
                box.setValue(part(*levels))

            box.setMinimumWidth(40)
            box.valueChanged.connect(edit)
            self.follow(box, lambda: self.workspace.levels, show)

        shower(window, lambda low, high: high - low)
        shower(level, lambda low, high: (low + high) / 2)
        tip = "in the scan's own units. Dragging a slice with the right button changes it too."
        self.add("Window", window, f"From black to white, {tip}")
        self.add("Level", side_by_side(level, action_button(reset), stretch=0), f"Mid-grey, {tip}")
