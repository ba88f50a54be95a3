"""The Cut tab: crop box, clip plane and lasso."""

from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QAction, QCheckBox, QSlider
from superqt import QRangeSlider

from voxbayes_app import render
from voxbayes_app.gui.controls import Panel, action_button, button, label, side_by_side
from voxbayes_app.gui.theme import COLOURS
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.scene import Box, Cuts, Plane

DEPTH_STEPS = 400
FIRST_DEPTH = 0.5


class CutPanel(Panel):
    def __init__(self, workspace: Workspace, actions: dict[str, QAction]) -> None:
        super().__init__(workspace, label_width=14)
        self.ranges: dict[str, QRangeSlider] = {}
        with self.section("Crop box"):
            self._add_range("X")
            self._add_range("Y")
        with self.section(when=self._is_solid):
            self._add_range("Z")
        with self.section():
            self._add_limit()
        with self.section("Clip plane", when=self._is_solid):
            self._add_plane()
        with self.section("Lasso"):
            hint = (
                "Choose one, then draw around a part of the picture. It cuts all the way through."
            )
            self.add("", label(hint, "hint", wrap=True))
            self.add("", side_by_side(*(action_button(actions[n]) for n in ("erase", "keep"))))
        with self.section("History"):
            steps = (action_button(actions[name]) for name in ("undo", "redo", "uncut"))
            self.add("", side_by_side(*steps))

    @property
    def _cuts(self) -> Cuts:
        return self.workspace.scene.cuts

    @property
    def _shape(self) -> tuple[int, ...]:
        study = self.workspace.study
        return (2, 2, 2) if study is None else study.grid.shape

    @property
    def _box(self) -> Box:
        return self._cuts.box or tuple((0, size) for size in self._shape)

    def _is_solid(self) -> bool:
        return len(self._shape) == 3

    # Crop box

    def _add_range(self, name: str) -> None:
        axis = -1 - "XYZ".index(name)
        slider = self.ranges[name] = QRangeSlider(Qt.Orientation.Horizontal)
        slider.setStyleSheet(
            "QSlider::sub-page:horizontal { background: none; }"
            f"QRangeSlider {{ qproperty-barColor: {COLOURS['accent']}; }}"
        )
        figures = label()
        figures.setFixedWidth(62)
        figures.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)

        def read() -> tuple[int, tuple[int, int]] | None:
            return (self._shape[axis], self._box[axis]) if -axis <= len(self._shape) else None

        def show(state: tuple[int, tuple[int, int]] | None) -> None:
            size, (start, stop) = state or (1, (0, 1))
            slider.setEnabled(size > 1)
            slider.setRange(0, size)
            slider.setValue((start, stop))
            figures.setText(f"{start}–{stop - 1}")

        self.follow(slider, read, show)
        slider.valueChanged.connect(partial(self._crop, axis, slider))
        slider.sliderReleased.connect(self.workspace.end_gesture)
        tip = f"The voxels that are shown along {name.lower()}, counted from 0"
        self.add(name, side_by_side(slider, figures, stretch=0), tip)

    def _crop(self, axis: int, slider: QRangeSlider, ends: tuple[int, int]) -> None:
        box = list(self._box)
        start = min(int(ends[0]), self._shape[axis] - 1)
        box[axis] = start, max(int(ends[1]), start + 1)
        whole = box == [(0, size) for size in self._shape]
        self.workspace.cut(replace(self._cuts, box=None if whole else tuple(box)), slider)

    def _add_limit(self) -> None:
        def limit() -> None:
            scene, box = self.workspace.scene, self._cuts.box
            estimation, tracing = (
                replace(scene.estimation, box=box),
                replace(scene.tracing, box=box),
            )
            self.workspace.edit(replace(scene, estimation=estimation, tracing=tracing))

        def state() -> tuple[str, bool]:
            scene, study = self.workspace.scene, self.workspace.study
            widen = self._cuts.box is None and scene.estimation.box is not None
            useful = scene.estimation.box != self._cuts.box and bool(study and study.volume)
            return "Compute the Whole Scan" if widen else "Compute Only Inside the Box", useful

        def show(state: tuple[str, bool]) -> None:
            self.limit.setText(state[0])
            self.limit.setEnabled(state[1])

        tip = "Estimates again from the voxels in the box alone, which is faster"
        self.limit = button("", tip, limit)
        self.workspace.watch(state, show)
        self.add("", self.limit)

    # Clip plane

    def _add_plane(self) -> None:
        self.clip = QCheckBox("Hide what is in front of a plane")
        self.clip.clicked.connect(lambda on: self._face_viewer() if on else self._set_plane(None))
        self.depth = QSlider(Qt.Orientation.Horizontal, maximum=DEPTH_STEPS)
        self.depth.valueChanged.connect(self._slide)
        self.depth.sliderReleased.connect(self.workspace.end_gesture)
        turns = side_by_side(
            button("Face the View", "Turn the plane square to the present view", self._face_viewer),
            button("Flip", "Hide the other side", self._flip),
        )

        def show(plane: Plane | None) -> None:
            self.clip.setChecked(plane is not None)
            for widget in self.depth, turns:
                widget.setEnabled(plane is not None)
            if plane is not None and self.workspace.study is not None:
                near, far = self._reach(plane)
                self.depth.setValue(round(DEPTH_STEPS * near / ((near - far) or 1)))

        self.follow(self.depth, lambda: self._cuts.plane, show)
        self.add("", self.clip, "The plane starts square to the present view")
        self.add("Depth", self.depth, "How far into the scan the plane lies")
        self.add("", turns)

    def _reach(self, plane: Plane) -> tuple[float, float]:
        """How many of its normals the plane can move forwards and back within the scan."""
        assert self.workspace.study is not None
        grid, normal = self.workspace.study.grid, np.array(plane.normal)
        corners = grid.to_world(list(product(*((0, size - 1) for size in grid.shape))))
        heights = (corners - plane.point) @ normal / (normal @ normal)
        return float(heights.max()), float(heights.min())

    def _slide(self, steps: int) -> None:
        if (plane := self._cuts.plane) is not None:
            near, far = self._reach(plane)
            shift = (near + (far - near) * steps / DEPTH_STEPS) * np.array(plane.normal)
            x, y, z = (plane.point + shift).tolist()
            self._set_plane(replace(plane, point=(x, y, z)), self.depth)

    def _face_viewer(self) -> None:
        study, picture = self.workspace.study, self.workspace.picture
        if study is None or picture is None:
            self.clip.setChecked(self._cuts.plane is not None)
        else:
            camera = self.workspace.scene.camera or picture.camera
            self._set_plane(render.facing_plane(study, camera, FIRST_DEPTH))

    def _flip(self) -> None:
        if (plane := self._cuts.plane) is not None:
            x, y, z = plane.normal
            self._set_plane(replace(plane, normal=(-x, -y, -z)))

    def _set_plane(self, plane: Plane | None, gesture: object = None) -> None:
        self.workspace.cut(replace(self._cuts, plane=plane), gesture)
