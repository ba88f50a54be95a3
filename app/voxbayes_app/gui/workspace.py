"""The open scan and its scene. Widgets edit the scene here, and watch what they show."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

from qtpy.QtCore import QObject, Signal

from voxbayes_app import render
from voxbayes_app.gui.computer import Computer
from voxbayes_app.gui.document import Document, Request, read
from voxbayes_app.gui.lanes import Job, Lane, watch_compiler
from voxbayes_app.scene import Cuts, Export, Scene, Slices


def with_value(data: Any, path: str, value: Any) -> Any:
    """A copy of nested dataclasses in which `path`, such as "look.light.azimuth", is `value`."""
    name, _, rest = path.partition(".")
    return replace(data, **{name: with_value(getattr(data, name), rest, value) if rest else value})


class Workspace(QObject):
    """Data flows one way: an edit changes `scene`, work follows, and the watchers are told."""

    opened = Signal()
    failed = Signal(str, object)

    def __init__(self) -> None:
        super().__init__()
        self._watchers: list[Callable[[], None]] = []
        self.lanes: list[Lane] = []
        self.scene = Scene()
        self.asked_for = Request("", {})
        self.document: Document | None = None
        self.picture: render.Picture | None = None
        self.drawing_error: Exception | None = None
        self.opening, self.stepping = self.new_lane(), self.new_lane()
        self.saving, self.exporting = self.new_lane(), self.new_lane()
        self.preparing = self.new_lane(report=False)
        self.preparing.failed.connect(self.cannot_draw)
        self.computer = Computer(self.new_lane(), self.refresh)
        self._saved = self.scene
        self._prepared: tuple[render.Study, Scene] | None = None
        self._undo: list[Cuts] = []
        self._redo: list[Cuts] = []
        self._gesture: object = None

    def new_lane(self, *, report: bool = True) -> Lane:
        lane = Lane(self)
        lane.busy_changed.connect(self.refresh)
        if report:
            lane.failed.connect(self.failed)
        self.lanes.append(lane)
        return lane

    # Watching

    def watch(self, read: Callable[[], Any], show: Callable[[Any], object]) -> None:
        """Call `show(read())` now, and whenever that value changes."""
        shown = read()
        show(shown)

        def update() -> None:
            nonlocal shown
            if (value := read()) != shown:
                shown = value
                show(value)

        self._watchers.append(update)

    def refresh(self) -> None:
        if self.document is not None:
            self.computer.follow(self.scene, resting=self.opening.busy)
            self._prepare()
        for update in self._watchers:
            update()

    @property
    def study(self) -> "render.Study | None":
        """The frame on show, with an interim posterior while that is being sampled."""
        return self.computer.shown(self.scene.source.frame)

    def holds(self, part: str) -> bool:
        """Whether the study has "boundaries", "vessels" or, unlike a result folder, a "volume"."""
        return getattr(self.study, part, None) is not None

    @property
    def levels(self) -> tuple[float, float]:
        """The values that the slices show as black and white."""
        return self.scene.slices.levels or (self.document.levels if self.document else (0.0, 1.0))

    @property
    def settled(self) -> bool:
        """Whether `picture` is up to date with the scene."""
        return not (self.preparing.busy or self.stepping.busy)

    # Editing

    def get(self, path: str) -> Any:
        return reduce(getattr, path.split("."), self.scene)

    def set(self, path: str, value: Any) -> None:
        self.edit(with_value(self.scene, path, value))

    def edit(self, scene: Scene) -> None:
        if scene.tracing != self.scene.tracing or scene.source != self.scene.source:
            scene = replace(scene, branch=None)  # its number would name another vessel
        if len(scene.panes) != len(self.scene.panes):
            scene = with_value(scene, "export.pane", None)
        self.scene = scene
        self.refresh()

    def cut(self, cuts: Cuts, gesture: object = None) -> None:
        """Change the cuts as one step to undo; calls with the same `gesture` share their step."""
        if cuts != self.scene.cuts:
            if gesture is None or gesture is not self._gesture:
                self._undo.append(self.scene.cuts)
            self._redo, self._gesture = [], gesture
            self.set("cuts", cuts)

    def end_gesture(self) -> None:
        self._gesture = None

    def can_undo(self) -> bool:
        return bool(self._undo)

    def can_redo(self) -> bool:
        return bool(self._redo)

    def undo(self) -> None:
        self._step_back(self._undo, self._redo)

    def redo(self) -> None:
        self._step_back(self._redo, self._undo)

    def _step_back(self, past: list[Cuts], future: list[Cuts]) -> None:
        self.end_gesture()
        future.append(self.scene.cuts)
        self.set("cuts", past.pop())

    @property
    def unsaved(self) -> bool:
        """Looking around a scan is not work to lose, but a saved scene's camera is part of it."""
        if self.document is None:
            return False
        saved = self._saved
        scene = replace(
            self.scene,
            source=replace(self.scene.source, frame=saved.source.frame),
            camera=self.scene.camera if self.document.scene_file else saved.camera,
            slices=saved.slices,
            export=saved.export,
            draw=saved.draw,
            branch=saved.branch,
        )
        return scene != saved

    def mark_saved(self, document: Document, scene: Scene, path: str) -> None:
        if document is self.document:  # another file may have been opened meanwhile
            document.scene_file, self._saved = path, scene
            self.refresh()

    # Opening

    def open(self, request: Request, *, same_work: bool = False) -> None:
        """What is open stays, untouched, until the new input has been read.

        With `same_work`, `request` is the open scan at another spacing, and the scene carries over.
        """
        self.asked_for = request
        self.opening.start("Opening", lambda job: read(request), partial(self._adopt, same_work))

    def _adopt(self, same_work: bool, opened: tuple[Document, Scene, "render.Study"]) -> None:
        document, scene, study = opened
        if not same_work:
            self._saved = scene
        else:  # world positions mean nothing at another spacing, but boxes of voxels do
            assert self.document is not None
            document.modality, document.scene_file = (
                self.document.modality,
                self.document.scene_file,
            )
            scene = replace(
                self.scene,
                source=scene.source,
                camera=None,
                cuts=Cuts(self.scene.cuts.box),
                slices=replace(self.scene.slices, cursor=None),
                ruler=(),
                branch=None,
            )
        self.document, self.scene = document, scene
        self.picture = self.drawing_error = self._prepared = None
        self._undo, self._redo = [], []
        self.computer.begin(scene, study, document.frames, document.scene_file)
        self.stepping.cancel()
        self.preparing.cancel()
        self.opened.emit()

    def go_to_frame(self, frame: int) -> None:
        def arrive(study: render.Study | None = None) -> None:
            if study is not None:
                self.computer.keep(frame, study)
            # Each frame would be framed a little differently, and the picture would shake.
            camera = self.scene.camera or (self.picture.camera if self.picture else None)
            self.edit(replace(self.scene.at_frame(frame), camera=camera))

        if frame in self.computer.frames.studies:
            arrive()
            self.stepping.cancel()
        else:
            load = self.computer.loader(frame)
            self.stepping.start(f"Reading frame {frame}", lambda job: load(), arrive)

    # Drawing

    def _prepare(self) -> None:
        """One at a time and never dropped for a newer one, so that a moving slider shows."""
        study = self.study
        scene = replace(self.scene, camera=None, slices=Slices(), export=Export())
        if study is None or self.preparing.busy or (study, scene) == self._prepared:
            return
        self._prepared = study, scene

        def work(job: Job) -> "render.Picture":  # unquoted, it imports on the GUI thread
            render.require_opengl()
            watch_compiler()
            render.Stage  # noqa: B018 - imports VTK here, not on the GUI thread
            return render.prepare(study, scene)

        self.preparing.start("Preparing the picture", work, self._show)

    def _show(self, picture: "render.Picture") -> None:
        self.picture, self.drawing_error = picture, None

    def cannot_draw(self, title: str, error: Exception) -> None:
        repeated = str(error) == str(self.drawing_error)
        self.picture, self.drawing_error = None, error
        if not repeated:
            self.failed.emit(title, error)
        self.refresh()

    def close(self, patience_s: float | None = None) -> bool:
        """Drop all work, and say whether every thread ended in time.

        Writers are always waited for, since they have temporary files to remove.
        """
        self.document = self.picture = self._prepared = None
        self._watchers = []
        self.computer.end()
        for lane in self.lanes:
            lane.cancel()
        writers = self.saving, self.exporting
        ended = [lane.close(None if lane in writers else patience_s) for lane in self.lanes]
        return all(ended)
