"""Every command, with its shortcut and the state in which it applies; the menus and toolbar."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, get_args

from qtpy.QtCore import QSize, Qt
from qtpy.QtWidgets import QAction, QActionGroup, QMenu, QSizePolicy, QToolButton, QWidget

from voxbayes_app import render
from voxbayes_app.gui import dialogs
from voxbayes_app.gui.exports import LABEL_TITLES
from voxbayes_app.gui.theme import icon
from voxbayes_app.gui.viewport import Tool
from voxbayes_app.scene import MAX_PANES, Cuts, StandardView

if TYPE_CHECKING:
    from voxbayes_app.gui.window import Window

Condition = Callable[[], bool]
SAMPLES = {
    "fetus": "&Fetus (Ultrasound)",
    "organ": "&Organ (Ultrasound)",
    "angiogram": "&Angiogram",
}
# The menu's words, the button's, the key, the icon and the tip.
TOOLS: dict[Tool, tuple[str, str, str, str, str]] = {
    "turn": ("&Turn", "Turn", "T", "turn", "Drag to turn the scan"),
    "ruler": ("&Ruler", "Ruler", "M", "ruler", "Measure a distance in millimetres"),
    "erase": ("Lasso to &Erase", "Erase", "E", "lasso", "Erase what you draw around"),
    "keep": ("Lasso to &Keep", "Keep", "K", "keep", "Erase all but what you draw around"),
    "light": ("Move the &Light", "Light", "L", "light", "Drag to move the light"),
}
TOOLBAR = (
    ("open", "samples"),
    ("one", "two", "four", "sides"),
    ("turn", "ruler", "erase", "light"),
    ("play_draws", "normals"),
)
ROOMY_TOOLBAR = 1120
ICON_ONLY = ("one", "two", "four")


class Menus:
    def __init__(self, window: "Window") -> None:
        self.window, self.workspace = window, window.workspace
        self.actions: dict[str, QAction] = {}
        for title, fill in {
            "&File": self._fill_file,
            "&Edit": self._fill_edit,
            "&View": self._fill_view,
            "&Scan": self._fill_scan,
            "&Tools": self._fill_tools,
            "E&xport": self._fill_export,
            "&Help": self._fill_help,
        }.items():
            self._menu = window.menuBar().addMenu(title)
            fill()
        self._fill_toolbar()

    # When commands apply

    def _is_open(self) -> bool:
        return self.workspace.study is not None

    def _stays(self) -> bool:
        """A scan that arrived behind a dialog would get the answers meant for this one."""
        return self._is_open() and not self.workspace.opening.busy

    def _has_scan(self) -> bool:
        return self.workspace.holds("volume")

    def _is_drawn(self) -> bool:
        return self.workspace.picture is not None

    def _is_solid(self) -> bool:
        return (
            self._is_drawn()
            and (study := self.workspace.study) is not None
            and study.grid.ndim == 3
        )

    def _is_4d(self) -> bool:
        return self.workspace.computer.frames.count > 1

    def _shows_posterior(self) -> bool:
        return self.workspace.holds("boundaries") and "boundaries" in self.workspace.scene.jobs

    def _add(
        self,
        name: str,
        text: str,
        run: Callable[..., object],
        keys: str = "",
        *,
        when: Condition | None = None,
        checked: Condition | None = None,
        short: str = "",
        picture: str = "",
        tip: str = "",
        menu: QMenu | None = None,
    ) -> QAction:
        """With `checked`, the action is a switch, and `run` is told its new state."""
        action = self.actions[name] = (menu or self._menu).addAction(text)
        action.setShortcuts(keys.split())
        action.setIconText(short or action.iconText())
        key = f" ({action.shortcut().toString()})" if keys else ""
        action.setToolTip((tip or action.iconText()) + key)
        action.setIconVisibleInMenu(False)
        if picture:
            action.setIcon(icon(picture))
        action.triggered.connect(run if checked else lambda: run())
        if checked is not None:
            action.setCheckable(True)
            self.workspace.watch(checked, action.setChecked)
        if when is not None:
            self.workspace.watch(when, action.setEnabled)
        return action

    def _submenu(self, name: str, text: str, short: str, picture: str, tip: str) -> QMenu:
        menu = self._menu.addMenu(icon(picture), text)
        action = self.actions[name] = menu.menuAction()
        action.setIconText(short)
        action.setToolTip(tip)
        action.setIconVisibleInMenu(False)
        return menu

    # The menus

    def _fill_file(self) -> None:
        files, add = self.window.files, self._add
        tip = "Open a scan or a scene"
        add("open", "&Open…", files.open_file, "Ctrl+O", picture="open", tip=tip)
        add("open_folder", "Open &Folder…", files.open_folder, "Ctrl+Shift+O")
        self.recent = self._menu.addMenu("Open &Recent")
        self.recent.aboutToShow.connect(partial(files.fill_recent, self.recent))
        samples = self._submenu(
            "samples", "Open Sa&mple", "Sample Scans", "samples", "Simulated scans"
        )
        for name, text in SAMPLES.items():
            add(name, text, partial(files.open, f"sample:{name}"), menu=samples)
        add("raw", "&Import Raw Voxels…", files.import_raw)
        self._menu.addSeparator()

        def can_save() -> bool:
            return self._stays() and not self.workspace.saving.busy

        add("save", "&Save Scene", files.save, "Ctrl+S", when=can_save)
        add(
            "save_as",
            "Save Scene &As…",
            partial(files.save, ask=True),
            "Ctrl+Shift+S",
            when=can_save,
        )
        self._menu.addSeparator()
        add("quit", "&Quit", self.window.close, "Ctrl+Q")

    def _fill_edit(self) -> None:
        space, add = self.workspace, self._add
        add(
            "undo",
            "&Undo Cut",
            space.undo,
            "Ctrl+Z",
            when=space.can_undo,
            short="Undo",
            picture="undo",
        )
        keys = "Ctrl+Shift+Z Ctrl+Y"
        add(
            "redo", "&Redo Cut", space.redo, keys, when=space.can_redo, short="Redo", picture="redo"
        )
        self._menu.addSeparator()
        add(
            "uncut",
            "Clear All &Cuts",
            partial(space.cut, Cuts()),
            when=lambda: space.scene.cuts != Cuts(),
            short="Clear All",
        )
        clear = partial(space.set, "ruler", ())
        add("clear_ruler", "Clear the Ru&ler", clear, "Del", when=lambda: bool(space.scene.ruler))
        unmark = partial(space.set, "slices.cursor", None)
        add("unmark", "Clear the &Marker", unmark, when=lambda: bool(space.scene.slices.cursor))

    def _fill_view(self) -> None:
        window, space, add = self.window, self.workspace, self._add
        for count, name in {1: "one", 2: "two", 4: "four"}.items():
            self._add_split(count, name)
        for pane in range(MAX_PANES):
            entry = self._menu.addMenu(window.viewport.pane_menu(pane))
            space.watch(partial(lambda n: n < len(space.scene.panes), pane), entry.setVisible)
        self._menu.addSeparator()
        sides = self._submenu("sides", "Look &From", "View", "cube", "Standard views")
        for number, side in enumerate(get_args(StandardView), 1):
            keys = f"Ctrl+{number}"
            look = partial(self._look_from, side)
            add(side, side.capitalize(), look, keys, when=self._is_solid, menu=sides)
        sides.addSeparator()
        add("reset", "&Reset the View", partial(space.set, "camera", None), "R Home", menu=sides)
        add("fit_slices", "Reset the Sl&ices", window.slices.reset, short="Auto")
        labels = self._menu.addMenu("&Labels")
        for name, text in LABEL_TITLES.items():
            show, shown = partial(space.set, f"labels.{name}"), partial(space.get, f"labels.{name}")
            add(name, text, show, checked=shown, menu=labels)
        self._menu.addSeparator()
        for name, text, keys, part in (
            ("show_sidebar", "Side&bar", "F9", window.tabs),
            ("show_slices", "&Slices", "F10", window.slices),
        ):
            add(name, text, lambda _: None, keys, checked=lambda: True).toggled.connect(
                part.setVisible
            )
        add("reset_layout", "Reset the La&yout", window.reset_layout)

    def _add_split(self, count: int, name: str) -> None:
        def shown() -> bool:
            return len(self.workspace.scene.panes) == count

        def split(_: bool) -> None:
            self.window.split(count)
            self.actions[name].setChecked(True)

        text = f"&{name.capitalize()} Pane{'s' * (count > 1)}"
        self._add(name, text, split, str(count), when=self._is_open, checked=shown, picture=name)

    def _look_from(self, side: StandardView) -> None:
        assert self.workspace.study is not None
        self.workspace.set("camera", render.standard_view(self.workspace.study, side))

    def _fill_scan(self) -> None:
        window, space, add = self.window, self.workspace, self._add
        add(
            "compute",
            "&Compute the Results",
            space.computer.resume,
            "F5",
            when=lambda: space.computer.stopped,
            tip="Start again after cancelling",
        )
        add("trace", "Trace the &Vessels", window.trace, when=self._has_scan)
        add("branches", "List the &Branches", window.list_branches, "B", when=self._is_open)
        add("cancel", "Ca&ncel", window.escape, "Esc")
        self._menu.addSeparator()
        tip = "Give the distance between voxels, in millimetres"
        add(
            "spacing",
            "Edit &Spacing…",
            window.files.edit_spacing,
            when=lambda: self._stays() and self._has_scan(),
            tip=tip,
        )
        self.actions["spacing"].setIconText("Edit Spacing…")
        add(
            "series",
            "Choose Se&ries…",
            window.files.change_series,
            when=lambda: self._stays() and bool(space.document and space.document.series),
        )
        self._menu.addSeparator()
        player = window.player
        add(
            "play_frames",
            "&Play the Frames",
            player.play_frames,
            "Space",
            when=self._is_4d,
            checked=player.frames.isActive,
            picture="play",
        )
        add("next", "Ne&xt Frame", partial(player.step, 1), ".", when=self._is_4d)
        add("previous", "Pre&vious Frame", partial(player.step, -1), ",", when=self._is_4d)

    def _fill_tools(self) -> None:
        window, space, add = self.window, self.workspace, self._add
        group = QActionGroup(window)
        for tool, (text, short, key, picture, tip) in TOOLS.items():
            action = add(
                tool, text, partial(window.use, tool), key, short=short, picture=picture, tip=tip
            )
            action.setCheckable(True)
            group.addAction(action)
        self._menu.addSeparator()
        add(
            "play_draws",
            "&Play Samples",
            window.player.play_draws,
            "P",
            when=lambda: self._shows_posterior() or space.scene.draw is not None,
            checked=lambda: space.scene.draw is not None,
            picture="dice",
            tip="Animate single draws from the posterior: doubtful surfaces flicker",
        )
        add(
            "normals",
            "Sobel &Normals",
            lambda on: space.set("look.normals", "sobel" if on else "posterior"),
            "N",
            when=lambda: self._shows_posterior() and self._has_scan() and self._is_solid(),
            checked=lambda: space.scene.look.normals == "sobel",
            picture="normals",
            tip="Shade the posterior with Sobel's normals, to compare the shading alone",
        )

    def _fill_export(self) -> None:
        window, exports = self.window, self.window.exports

        def add(
            name: str, text: str, run: Callable[[], object], keys: str, *needs: Condition
        ) -> None:
            def ready() -> bool:
                return not self.workspace.exporting.busy and all(
                    need() for need in (self._stays, *needs)
                )

            def pause_and_run() -> None:
                window.player.play_frames(False)
                run()

            self._add(name, text, pause_and_run, keys, when=ready)

        drawn, solid = self._is_drawn, self._is_solid
        boundaries, vessels = (
            partial(self.workspace.holds, "boundaries"),
            partial(self.workspace.holds, "vessels"),
        )
        add("picture", "&Picture…", exports.picture, "Ctrl+E", drawn)
        add("screenshot", "Save &Screenshot…", exports.screenshot, "F12", drawn)
        add("copy", "&Copy the Picture", exports.copy, "Ctrl+C", drawn)
        self._menu.addSeparator()
        add("turntable", "&Turntable Movie…", exports.turntable, "", solid)
        add(
            "movie",
            "&4D Movie…",
            lambda: exports.time_movie(window.timeline.rate.value()),
            "",
            drawn,
            self._is_4d,
        )
        self._menu.addSeparator()
        add(
            "export_maps", "Boundary &Maps…", partial(exports.results, "boundaries"), "", boundaries
        )
        add("mesh", "Boundary Mes&h…", exports.mesh, "", boundaries, solid)
        add("export_vessels", "&Vessel Files…", partial(exports.results, "vessels"), "", vessels)
        self.actions["export_vessels"].setIconText("Export the Table and Tree…")
        self.actions["picture"].setIconText("Export Picture")
        self.actions["picture"].setToolTip("Write a figure, at any size (Ctrl+E)")
        self.actions["picture"].setIcon(icon("picture"))

    def _fill_help(self) -> None:
        window = self.window
        mouse = partial(dialogs.show_table, window, "Using the Mouse", dialogs.MOUSE_HELP)
        self._add("help", "Using the &Mouse", mouse, "F1")
        self._add("doctor", "&Check the System", window.check_system)
        self._add("about", "&About voxbayes", partial(dialogs.show_about, window))

    def _fill_toolbar(self) -> None:
        bar = self.toolbar = self.window.addToolBar("Tools")
        bar.setMovable(False)
        bar.setIconSize(QSize(18, 18))
        bar.setToolButtonStyle(Qt.ToolButtonStyle.ToolButtonTextBesideIcon)
        for names in TOOLBAR:
            if bar.actions():
                bar.addSeparator()
            for name in names:
                bar.addAction(self.actions[name])
                made = bar.widgetForAction(self.actions[name])
                made.setPopupMode(QToolButton.ToolButtonPopupMode.InstantPopup)
                if name in ICON_ONLY:
                    self.actions[name].setPriority(QAction.Priority.LowPriority)
        gap = QWidget()
        gap.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Preferred)
        bar.addWidget(gap)
        bar.addAction(self.actions["picture"])

    def fit_toolbar(self, width: int) -> None:
        """In a narrow window, the drag tools give up their words."""
        priority = QAction.Priority
        for tool in TOOLS:
            narrow = width < ROOMY_TOOLBAR
            self.actions[tool].setPriority(
                priority.LowPriority if narrow else priority.NormalPriority
            )
