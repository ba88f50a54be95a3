"""Make the pictures in assets/ from the simulated samples.

xvfb-run -s "-screen 0 1920x1200x24" python scripts/make_pictures.py
"""

import os
import tempfile
from dataclasses import replace
from pathlib import Path

from PIL import Image
from qtpy.QtCore import QPoint, Qt
from qtpy.QtTest import QTest
from qtpy.QtWidgets import QWidget

from voxbayes_app import render
from voxbayes_app.gui.application import create_application
from voxbayes_app.gui.document import Request
from voxbayes_app.gui.exports import PictureOptions
from voxbayes_app.gui.theme import app_icon
from voxbayes_app.gui.window import Window
from voxbayes_app.gui.workspace import Workspace
from voxbayes_app.scene import Export

ASSETS = Path(__file__).resolve().parents[1] / "assets"
WINDOW_SIZE = (1280, 760)
COMPARISON_SIZE = (1280, 700)


def rest(window: Window) -> None:
    """Wait until all work is done and the sharp picture is up."""
    QTest.qWait(50)
    while any(lane.busy for lane in window.workspace.lanes) or not window.viewport.sharp:
        QTest.qWait(50)


def photograph(window: Window, name: str, part: QWidget | None = None) -> None:
    rest(window)
    with tempfile.TemporaryDirectory() as folder:
        (part or window).grab().save(f"{folder}/shot.png")
        Image.open(f"{folder}/shot.png").convert("RGB").save(ASSETS / f"{name}.webp", quality=88)


def open_sample(window: Window, name: str) -> None:
    window.workspace.open(Request(f"sample:{name}", {}))
    rest(window)


def fetus_pictures(window: Window) -> None:
    workspace, viewport = window.workspace, window.viewport
    open_sample(window, "fetus")
    figure = replace(workspace.scene, export=Export(COMPARISON_SIZE))
    drawn = Image.fromarray(render.draw_image(workspace.study, figure))
    palette = drawn.quantize(method=Image.Quantize.MAXCOVERAGE, kmeans=8)  # halves the file
    drawn.quantize(palette=palette).save(ASSETS / "comparison.png", optimize=True)

    width, height = viewport.stage.pane_size
    QTest.mouseClick(viewport, Qt.MouseButton.LeftButton, pos=QPoint(width // 2, height // 4))
    photograph(window, "window")

    options = PictureOptions(viewport, "Export Picture", movie=False)
    options.show()
    QTest.qWait(100)
    photograph(window, "export", options)
    options.reject()

    workspace.set("slices.cursor", None)
    window.tabs.setCurrentWidget(window.look)
    window.split(4)
    workspace.set("look.colour_by", "normal_deviation")
    photograph(window, "looks")


def organ_picture(window: Window) -> None:
    open_sample(window, "organ")
    window.tabs.setCurrentWidget(window.cut)
    window.cut.clip.click()
    window.cut.depth.setValue(round(0.6 * window.cut.depth.maximum()))
    workspace = window.workspace
    workspace.set("camera", render.orbit(workspace.picture.camera, 25, -15))
    photograph(window, "cutting")


def angiogram_picture(window: Window) -> None:
    open_sample(window, "angiogram")
    window.branches.table.sortByColumn(1, Qt.SortOrder.DescendingOrder)
    window.branches.table.selectRow(0)
    photograph(window, "vessels")


def main() -> None:
    with tempfile.TemporaryDirectory() as settings:
        os.environ["XDG_CONFIG_HOME"] = settings
        application = create_application()
        app_icon().pixmap(256, 256).save(str(ASSETS / "icon.png"))
        window = Window(Workspace())
        window.showNormal()
        window.resize(*WINDOW_SIZE)
        window.reset_layout()
        fetus_pictures(window)
        organ_picture(window)
        angiogram_picture(window)
        window.release()
        application.quit()


if __name__ == "__main__":
    main()
