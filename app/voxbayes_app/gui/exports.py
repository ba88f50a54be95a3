"""The Export menu: asks for the options and a name, then writes in the background."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from qtpy.QtCore import QSettings, QSize
from qtpy.QtWidgets import QApplication, QCheckBox, QSpinBox, QWidget

from voxbayes_app import render
from voxbayes_app.gui import dialogs
from voxbayes_app.gui.controls import combo_box, label, side_by_side
from voxbayes_app.gui.lanes import Job
from voxbayes_app.gui.viewport import as_qimage
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.scene import MAX_PIXELS, MIN_PIXELS, VIEW_TITLES, Export, Labels, Scene
from voxbayes_app.scene import Job as Result

PICTURES = {"PNG": (".png",), "TIFF": (".tif", ".tiff"), "JPEG": (".jpg", ".jpeg")}
MOVIES = {"MP4": (".mp4",), "GIF": (".gif",)}
MESHES = {
    "VTK PolyData, with uncertainty": (".vtp",),
    "PLY, with uncertainty": (".ply",),
    "Legacy VTK, with uncertainty": (".vtk",),
    "STL, the shape alone": (".stl",),
}
LABEL_TITLES = {
    "titles": "Titles",
    "legend": "Legend",
    "scale_bar": "Scale bar",
    "orientation": "Orientation",
}
PRINT_DPI = 300
MOVIE_SIZE = (1280, 720)


class PictureOptions(dialogs.Form):
    """The size, pane and labels of a picture or a movie."""

    def __init__(self, parent: QWidget, title: str, scene: Scene, *, movie: bool) -> None:
        super().__init__(parent, title, "", "Export…")
        self._scene, export = scene, scene.export
        panes = {n: f"Pane {n + 1}: {VIEW_TITLES[view]}" for n, view in enumerate(scene.panes)}
        self.pane = combo_box({None: "All panes"} | panes if len(panes) > 1 else {None: panes[0]})
        self.pane.setCurrentIndex(max(0, self.pane.findData(export.pane)))
        self.pixels = [QSpinBox(minimum=MIN_PIXELS, maximum=MAX_PIXELS, suffix=" px") for _ in "wh"]
        printed = label(role="hint")
        for box, pixels in zip(self.pixels, MOVIE_SIZE if movie else export.size, strict=True):
            box.setSingleStep(100)
            box.setToolTip(f"From {MIN_PIXELS} to {MAX_PIXELS} pixels. The text grows with it.")
            box.valueChanged.connect(lambda _: printed.setText(self._printed_size()))
            box.setValue(pixels)
        self.labels = {
            name: QCheckBox(text, checked=getattr(scene.labels, name))
            for name, text in LABEL_TITLES.items()
        }
        self.transparent = QCheckBox("Transparent (PNG and TIFF)")
        self.transparent.setChecked(export.transparent and not movie)
        self.rows.addRow("Show", self.pane)
        self.rows.addRow("Width", self.pixels[0])
        self.rows.addRow("Height", self.pixels[1])
        if not movie:
            self.rows.addRow("", printed)
            self.rows.addRow("Background", self.transparent)
        self.rows.addRow("Labels", side_by_side(*self.labels.values()))

    def _printed_size(self) -> str:
        width, height = (box.value() / PRINT_DPI * 2.54 for box in self.pixels)
        return f"{width:.1f} × {height:.1f} cm at {PRINT_DPI} dpi"

    def scene(self) -> Scene:
        size = self.pixels[0].value(), self.pixels[1].value()
        return replace(
            self._scene,
            export=Export(size, self.pane.currentData(), self.transparent.isChecked()),
            labels=Labels(**{name: box.isChecked() for name, box in self.labels.items()}),
        )


class Exports:
    """Suggested names never come from the scan's, which may be the patient's."""

    def __init__(
        self,
        window: QWidget,
        workspace: Workspace,
        settings: QSettings,
        tell: Callable[[str], None],
    ) -> None:
        self.window, self.workspace, self.settings, self.tell = window, workspace, settings, tell

    def picture(self) -> None:
        options = PictureOptions(self.window, "Export Picture", self.workspace.scene, movie=False)
        if options.ask():
            scene = options.scene()
            kinds = {
                k: v for k, v in PICTURES.items() if k != "JPEG" or not scene.export.transparent
            }
            self.workspace.set("export", scene.export)
            self._file("figure", kinds, partial(render.apart, render.save_image), scene)

    def screenshot(self, size: QSize) -> None:
        self._file("screenshot", PICTURES, partial(render.apart, render.save_image), self._at(size))

    def copy(self, size: QSize) -> None:
        def done(pixels: np.ndarray) -> None:
            QApplication.clipboard().setImage(as_qimage(pixels))
            self.tell("Copied the picture.")

        draw = partial(render.apart, render.draw_image, self.workspace.study, self._at(size))
        self.workspace.exporting.start("Copying", lambda job: draw(**job.hooks), done)

    def turntable(self) -> None:
        options = PictureOptions(self.window, "Turntable Movie", self.workspace.scene, movie=True)
        frames = QSpinBox(minimum=4, maximum=3600, value=72, toolTip="Frames in one full turn")
        rate = QSpinBox(minimum=1, maximum=60, value=24, suffix=" fps")
        options.rows.addRow("Frames", frames)
        options.rows.addRow("Speed", rate)
        if options.ask():
            timing = {"frames": frames.value(), "fps": rate.value()}
            save = partial(render.apart, render.save_turntable, **timing)
            self._file("turntable", MOVIES, save, options.scene())

    def time_movie(self, fps: int) -> None:
        def save(_: render.Study, *args: Any, **kwargs: Any) -> None:
            render.apart(render.save_time_movie, studies, *args, fps=fps, **kwargs)

        options = PictureOptions(self.window, "4D Movie", self.workspace.scene, movie=True)
        if options.ask():
            studies = list(self.workspace.computer.frames.studies.values())
            self._file("movie", MOVIES, save, options.scene())

    def mesh(self) -> None:
        self._file("surface", MESHES, render.save_boundary_mesh, self.workspace.scene)

    def results(self, result: Result) -> None:
        """The folder that `voxbayes boundaries` or `voxbayes vessels` writes."""
        title = "Export Boundary Maps" if result == "boundaries" else "Export Vessel Files"
        if folder := dialogs.ask_result_folder(self.window, title, self._suggest(result)):
            self._write(folder, partial(_save_result, result), self.workspace.scene)

    def _at(self, size: QSize) -> Scene:
        width, height = (min(pixels, MAX_PIXELS) for pixels in (size.width(), size.height()))
        return replace(self.workspace.scene, export=Export((width, height)))

    def _suggest(self, name: str) -> Path:
        folder = Path(self.settings.value("export_folder", str(Path.cwd())))
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        free = (n for n in names if not ((folder / n).exists() or any(folder.glob(f"{n}.*"))))
        return folder / next(free)

    def _file(self, name: str, kinds: dict, save: Callable[..., object], scene: Scene) -> None:
        if path := dialogs.ask_save_path(self.window, "Export", self._suggest(name), kinds):
            self._write(path, save, scene)

    def _write(self, path: Path, save: Callable[..., object], scene: Scene) -> None:
        study = self.workspace.study
        assert study is not None
        scene = scene.at_frame(study.source.frame)  # playback went on behind the dialogs
        self.settings.setValue("export_folder", str(path.parent))

        def work(job: Job) -> None:
            save(study, scene, path, overwrite=True, **job.hooks)

        self.workspace.exporting.start(
            "Exporting", work, lambda _: self.tell(f"Saved {path.name}.")
        )


def _save_result(
    result: Result,
    study: render.Study,
    scene: Scene,
    folder: Path,
    *,
    overwrite: bool,
    **hooks: Any,
) -> None:
    needs = replace(scene, panes=("posterior" if result == "boundaries" else "tree",))
    study = render.complete(study, needs, **hooks)
    inputs = [scene.source.path] if scene.source.path else []
    if result == "boundaries":
        from voxbayes.boundaries.store import save_boundaries

        assert study.boundaries is not None
        save_boundaries(study.boundaries, folder, overwrite=overwrite, inputs=inputs)
    else:
        from voxbayes.vessels.store import save_vessels

        assert study.vessels is not None
        save_vessels(study.vessels, folder, overwrite=overwrite, inputs=inputs)
