"""The strip under the panes: three linked slice views, and the probe."""

from functools import partial

from qtpy.QtWidgets import QHBoxLayout, QWidget

from voxbayes_app.gui import planes
from voxbayes_app.gui.controls import Panel
from voxbayes_app.gui.slices import SliceView, ruler_text
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.render import Study
from voxbayes_app.scene import Job

ROW_GAP = 3
_READINGS: dict[Job | None, dict[str, str]] = {
    None: {
        "Position": "LPS: towards the patient's left, back and head",
        "Voxel": "Index along x, y and z, from 0",
        "Value": "The scan's value, in its own units",
    },
    "boundaries": {
        "Probability": "Posterior mean: the chance that a surface passes here, from 0 to 1",
        "Deviation": "Posterior deviation of the boundary: 0 is certain, 0.5 a coin toss",
        "Normal spread": "Root-mean-square angle of the normals from their mean, in degrees",
    },
    "vessels": {"Vessel": "The branch that this voxel lies in, and its radius here"},
}


class SlicesStrip(QWidget):
    def __init__(self, workspace: Workspace) -> None:
        super().__init__()
        self.workspace = workspace
        self.readings: dict[str, str] = {}
        self._hovered: object = None
        self.views = [SliceView(workspace) for _ in range(3)]
        row = QHBoxLayout(self)
        row.setContentsMargins(0, 0, 0, 0)
        row.setSpacing(2)
        for view in self.views:
            view.hovered.connect(self._hover)
            row.addWidget(view, 1)
        workspace.opened.connect(self._arrange)
        workspace.watch(
            lambda: (workspace.study, self._hovered or workspace.scene.slices.cursor), self._read
        )
        row.addWidget(self._probe_panel())

    def reset(self) -> None:
        for view in self.views:
            view.fit()
        self.workspace.set("slices.levels", None)

    def _arrange(self) -> None:
        study, document = self.workspace.study, self.workspace.document
        assert study is not None and document is not None
        self._hovered = None
        stacks = planes.slice_planes(study.grid)
        for place, view in enumerate(self.views):
            view.plane = stacks[place] if place < len(stacks) else None
            view.setVisible(view.plane is not None)
            view.content = document.content
            view.fit()

    def _hover(self, point: object) -> None:
        self._hovered = point
        self.workspace.refresh()

    def _read(self, where: tuple[Study | None, object]) -> None:
        study, point = where
        self.readings = {} if study is None else planes.probe(study, point)

    def _probe_panel(self) -> Panel:
        panel = Panel(self.workspace, label_width=94)
        panel.setFixedWidth(284)
        panel.column.setSpacing(ROW_GAP)
        for job, readings in _READINGS.items():
            with panel.section("" if job else "Probe", when=partial(self._probes, job)):
                panel.form.setVerticalSpacing(ROW_GAP)
                for name, tip in readings.items():
                    panel.text(name, partial(self._reading, name), tip=tip).setWordWrap(False)
        with panel.section(when=lambda: bool(ruler_text(self.workspace))):
            tip = "Distance between the ruler's ends. Del clears it."
            panel.text("Ruler", partial(ruler_text, self.workspace), tip=tip)
        return panel

    def _probes(self, job: Job | None) -> bool:
        return job is None or job in self.workspace.scene.jobs or self.workspace.holds(job)

    def _reading(self, name: str) -> str:
        return self.readings.get(name, "–")
