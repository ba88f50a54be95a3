"""Opening scans and saving scenes, with the questions that go before either."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

from qtpy.QtCore import QSettings
from qtpy.QtWidgets import QFileDialog, QMenu, QWidget

from voxbayes import io
from voxbayes_app import render
from voxbayes_app.gui import dialogs
from voxbayes_app.gui.document import Request, is_sample
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.scene import SCENE_SUFFIX

RECENT_FILES = 10


class Files:
    def __init__(
        self,
        window: QWidget,
        workspace: Workspace,
        settings: QSettings,
        tell: Callable[[str], None],
    ) -> None:
        self.window, self.workspace, self.settings, self.tell = window, workspace, settings, tell
        workspace.opened.connect(self._remember)

    # Opening

    def open(self, path: str, **options: object) -> None:
        self.unless_unsaved(partial(self.workspace.open, Request(path, options)))

    def open_file(self) -> None:
        patterns = " ".join(f"*{suffix}" for suffix in (*io.READ_SUFFIXES, SCENE_SUFFIX))
        kinds = f"All files (*);;Scenes (*{SCENE_SUFFIX});;Known suffixes ({patterns})"
        brief = QFileDialog.Option.HideNameFilterDetails
        title = "Open a Scan or Scene"
        path, _ = QFileDialog.getOpenFileName(self.window, title, self._folder, kinds, "", brief)
        if path:
            self.open(path)

    def open_folder(self) -> None:
        title = "Open a Folder of DICOM Files, Slices or Results"
        if path := QFileDialog.getExistingDirectory(self.window, title, self._folder):
            self.open(path)

    def import_raw(self) -> None:
        path, _ = QFileDialog.getOpenFileName(self.window, "Import Raw Voxels", self._folder)
        if path and (layout := dialogs.ask_raw_layout(self.window, Path(path).stat().st_size)):
            self.open(path, raw=layout)

    def ask_series(self, error: io.SeveralSeriesError) -> None:
        """Finish an opening that found several scans."""
        path, options = self.workspace.asked_for
        if (number := dialogs.ask_series(self.window, error.series)) is not None:
            self.workspace.open(Request(path, {**options, "series": number}))

    def change_series(self) -> None:
        document, path = self.workspace.document, self.workspace.scene.source.path
        assert document is not None and path is not None
        if (number := dialogs.ask_series(self.window, document.series)) is not None:
            self.open(path, series=number)

    def edit_spacing(self) -> None:
        document = self.workspace.document
        assert document is not None
        if spacing := dialogs.ask_spacing(self.window, document.file_grid, document.frames):
            source = replace(self.workspace.scene.source, spacing=spacing)
            if len(spacing) == document.file_grid.ndim:
                self.workspace.open(Request(str(source.path), source.reading), same_work=True)
            else:  # a volume now, to which the flat scene does not apply
                self.open(str(source.path), **replace(source, frame=0, crop=None).reading)

    # Recent files

    @property
    def recent(self) -> list[str]:
        return self.settings.value("recent", [], list)

    @property
    def _folder(self) -> str:
        return str(Path(self.recent[0]).parent if self.recent else Path.cwd())

    def fill_recent(self, menu: QMenu) -> None:
        menu.clear()
        for path in self.recent:
            short = str(Path(*Path(path).parts[-2:])).replace("&", "&&")
            menu.addAction(short, partial(self.open, path))
        menu.addSeparator()
        clear = menu.addAction("Clear This List", partial(self.settings.remove, "recent"))
        clear.setEnabled(bool(self.recent))

    def _remember(self) -> None:
        document = self.workspace.document
        assert document is not None
        if document.scene_file or not (is_sample(document.path) or self.workspace.scene.source.raw):
            path = document.scene_file or document.path
            paths = list(dict.fromkeys([path, *self.recent]))
            self.settings.setValue("recent", paths[:RECENT_FILES])

    # Saving

    def unless_unsaved(self, proceed: Callable[[], object]) -> None:
        """Call `proceed` once any changes have been saved or given up."""
        document = self.workspace.document
        if document is None or not self.workspace.unsaved:
            proceed()
            return
        answer = dialogs.ask_to_save(self.window, document.name)
        if answer == dialogs.Standard.Discard:
            proceed()
        elif answer == dialogs.Standard.Save:
            self.save(then=proceed)

    def save(self, *, ask: bool = False, then: Callable[[], object] = lambda: None) -> None:
        workspace, document = self.workspace, self.workspace.document
        assert document is not None
        path = Path(document.scene_file or Path(self._folder) / "scene")
        if ask or document.scene_file is None:
            kinds = {"Scene": (SCENE_SUFFIX,)}
            if not (chosen := dialogs.ask_save_path(self.window, "Save Scene", path, kinds)):
                return
            path = chosen
        scene, studies = workspace.scene, list(workspace.computer.frames.studies.values())

        def done(_: None) -> None:
            workspace.mark_saved(document, scene, str(path))
            self._remember()
            self.tell(f"Saved {path.name}.")
            then()

        def save(_: object) -> None:
            # Its first mention imports the writers, which would stall the GUI thread.
            render.save_scene(path, scene, studies, overwrite=True)

        workspace.saving.start("Saving the scene", save, done)
