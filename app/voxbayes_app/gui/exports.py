"""The Export menu: asks for the options and a name, then writes in the background."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any

from qtpy.QtCore import QSettings, QSize, Qt, QTimer
from qtpy.QtGui import QBrush, QPainter, QPixmap, QTransform
from qtpy.QtWidgets import QApplication, QCheckBox, QLabel, QSpinBox

from voxbayes_app import render
from voxbayes_app.gui import dialogs
from voxbayes_app.gui.controls import combo_box, label, side_by_side
from voxbayes_app.gui.lanes import Job
from voxbayes_app.gui.viewport import Viewport, as_qimage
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
PREVIEW = QSize(440, 230)
PREVIEW_MS = 250
MOVIE_SIZE = (1280, 720)


class PictureOptions(dialogs.Form):
    """The size, pane and labels of a picture or a movie."""

    def __init__(self, viewport: Viewport, title: str, *, movie: bool) -> None:
        super().__init__(viewport.window(), title, "", "Export…")
        scene = self._scene = viewport.workspace.scene
        self._viewport, export = viewport, scene.export
        self.preview = QLabel(alignment=Qt.AlignmentFlag.AlignCenter)
        self.preview.setMinimumSize(PREVIEW)
        self._redraw = QTimer(self, singleShot=True, interval=PREVIEW_MS, timeout=self._draw)
        panes = {n: f"Pane {n + 1}: {VIEW_TITLES[view]}" for n, view in enumerate(scene.panes)}
        self.pane = combo_box({None: "All panes"} | panes if len(panes) > 1 else {None: panes[0]})
        self.pane.setCurrentIndex(max(0, self.pane.findData(export.pane)))
        self.pixels = [QSpinBox(minimum=MIN_PIXELS, maximum=MAX_PIXELS, suffix=" px") for _ in "wh"]
        printed = label(role="hint")
        for box, pixels in zip(self.pixels, MOVIE_SIZE if movie else export.size, strict=True):
            box.setSingleStep(100)
            box.setToolTip(
                f"Width and height, up to {MAX_PIXELS} pixels. The text grows with them."
            )
            box.valueChanged.connect(lambda _: printed.setText(self._printed_size()))
            box.setValue(pixels)
        self.labels = {
            name: QCheckBox(text, checked=getattr(scene.labels, name))
            for name, text in LABEL_TITLES.items()
        }
        self.transparent = QCheckBox("Transparent (PNG and TIFF)")
        self.transparent.setChecked(export.transparent and not movie)
        self.rows.addRow(self.preview)
        self.rows.addRow("Show", self.pane)
        self.rows.addRow("Size", side_by_side(*self.pixels, printed))
        printed.setHidden(movie)
        if not movie:
            self.rows.addRow("Background", self.transparent)
        self.rows.addRow("Labels", side_by_side(*self.labels.values()))
        for signal in (
            self.pane.currentIndexChanged,
            *(box.valueChanged for box in self.pixels),
            *(box.toggled for box in (self.transparent, *self.labels.values())),
        ):
            signal.connect(lambda _: self._redraw.start())
        self._redraw.start(0)
        self.finished.connect(self._redraw.stop)

    def _draw(self) -> None:
        """Drawn large and shrunk, since small pictures are given text that is out of proportion."""
        ratio = self.devicePixelRatioF()
        self._redraw.setInterval(PREVIEW_MS)
        if (image := self._viewport.preview(self.scene(), PREVIEW * 2)) is None:
            return
        fit, smooth = Qt.AspectRatioMode.KeepAspectRatio, Qt.TransformationMode.SmoothTransformation
        image = image.scaled(PREVIEW * ratio, fit, smooth)
        shown = QPixmap(image.size())
        shown.fill(Qt.GlobalColor.white)
        with QPainter(shown) as painter:  # a chequerboard shows through what is transparent
            grey = QBrush(Qt.GlobalColor.lightGray, Qt.BrushStyle.Dense4Pattern)
            grey.setTransform(QTransform.fromScale(8 * ratio, 8 * ratio))
            painter.fillRect(shown.rect(), grey)
            painter.drawImage(0, 0, image)
        shown.setDevicePixelRatio(ratio)
        self.preview.setPixmap(shown)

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
        viewport: Viewport,
        settings: QSettings,
        tell: Callable[[str], None],
    ) -> None:
        self.viewport, self.workspace = viewport, viewport.workspace
        self.settings, self.tell = settings, tell

    def picture(self) -> None:
        options = PictureOptions(self.viewport, "Export Picture", movie=False)
        if options.ask():
            scene = options.scene()
            kinds = {
                k: v for k, v in PICTURES.items() if k != "JPEG" or not scene.export.transparent
            }
            self.workspace.set("export", scene.export)
            self._file("figure", kinds, partial(render.apart, render.save_image), scene)

    def screenshot(self) -> None:
        def save(_: render.Study, scene: Scene, path: Path, **options: Any) -> None:
            render.write_image(pixels, scene, path, overwrite=options["overwrite"])

        pixels = self.viewport.snapshot()
        self._file("screenshot", PICTURES, save, self.workspace.scene)

    def copy(self) -> None:
        QApplication.clipboard().setImage(as_qimage(self.viewport.snapshot()))
        self.tell("Copied the picture.")

    def turntable(self) -> None:
        options = PictureOptions(self.viewport, "Turntable Movie", movie=True)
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
            render.apart(render.save_time_movie, studies, *args, fps=fps, scene_file=kept, **kwargs)

        kept = self.workspace.document.scene_file if self.workspace.document else None
        options = PictureOptions(self.viewport, "4D Movie", movie=True)
        if options.ask():
            studies = list(self.workspace.computer.frames.studies.values())
            self._file("movie", MOVIES, save, options.scene())

    def mesh(self) -> None:
        def save(*args: Any, **kwargs: Any) -> None:
            render.save_boundary_mesh(*args, **kwargs)  # its first mention imports VTK's writers

        scene = replace(self.workspace.scene, draw=None)  # not whichever sample is playing
        self._file("surface", MESHES, save, scene)

    def results(self, result: Result) -> None:
        """The folder that `voxbayes boundaries` or `voxbayes vessels` writes."""
        title = "Export Boundary Maps" if result == "boundaries" else "Export Vessel Files"
        if folder := dialogs.ask_result_folder(
            self.viewport.window(), title, self._suggest(result)
        ):
            self._write(folder, partial(_save_result, result), self.workspace.scene)

    def _suggest(self, name: str) -> Path:
        folder = Path(self.settings.value("export_folder", str(Path.cwd())))
        names = (name if number == 1 else f"{name}-{number}" for number in count(1))
        free = (n for n in names if not ((folder / n).exists() or any(folder.glob(f"{n}.*"))))
        return folder / next(free)

    def _file(self, name: str, kinds: dict, save: Callable[..., object], scene: Scene) -> None:
        if path := dialogs.ask_save_path(
            self.viewport.window(), "Export", self._suggest(name), kinds
        ):
            self._write(path, save, scene)

    def _write(self, path: Path, save: Callable[..., object], scene: Scene) -> None:
        study = self.workspace.study
        assert study is not None
        scene = scene.at_frame(study.source.frame)  # one may have arrived behind the dialogs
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
