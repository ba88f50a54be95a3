"""The dark theme: colours, the style sheet and the line icons."""

from functools import cache
from pathlib import Path
from string import Template

from qtpy.QtCore import QByteArray, Qt
from qtpy.QtGui import QColor, QIcon, QPainter, QPalette, QPixmap
from qtpy.QtSvg import QSvgRenderer
from qtpy.QtWidgets import QApplication

HERE = Path(__file__).parent
COLOURS = {
    "canvas": "#0c0e12",
    "well": "#14171d",
    "panel": "#1c2028",
    "raised": "#272c36",
    "hover": "#313846",
    "line": "#363d4b",
    "chosen": "#27476b",
    "action": "#2b72c4",
    "accent": "#5aa9f5",
    "warning": "#f2c069",
    "centreline": "#ff5c8a",
    "branch": "#6effeb",
    "faint": "#626b7b",
    "muted": "#9aa3b2",
    "text": "#e2e6ed",
}

# Outlines on a square of 24 units.
_ICONS = {
    "open": "M3 19V5h6l2 2.5h8V11M3 19l3-8h16l-3 8z",
    "samples": "M10 4h4l7 12a16 16 0 0 1-18 0zM9 14c2 0 2-3 3-3s1 3 3 3",
    "one": "M3 5h18v14H3z",
    "two": "M3 5h18v14H3zM12 5v14",
    "four": "M3 5h18v14H3zM12 5v14M3 12h18",
    "slices": "M3 5h18v14H3zM3 13h18M9 13v6M15 13v6",
    "turn": "M20 12a8 8 0 1 1-2.6-5.9M18 2.5V7h-4.5",
    "ruler": "M3 16L16 3l5 5L8 21zM7 12l2 2M10 9l2 2M13 6l2 2",
    "lasso": "M7 15C1 12 3 4 12 4s12 8 5 11c-3 1.2-6 1.2-8 .7M8 13.5a2 2 0 1 0 .01 0"
    "M8 17.5c0 2-1 3-3 3.5",
    "light": "M12 8a4 4 0 1 0 .01 0M12 2.5v2M12 19.5v2M2.5 12h2M19.5 12h2"
    "M5.3 5.3l1.4 1.4M17.3 17.3l1.4 1.4M5.3 18.7l1.4-1.4"
    "M17.3 6.7l1.4-1.4",
    "cube": "M12 3l8 4.5v9L12 21l-8-4.5v-9zM4 7.5l8 4.5 8-4.5M12 12v9",
    "dice": "M4 4h16v16H4zM8.5 8a.5.5 0 1 0 .01 0M12 11.5a.5.5 0 1 0 .01 0"
    "M15.5 15a.5.5 0 1 0 .01 0",
    "play": "M7 4.5v15L19 12z",
    "vessels": "M12 21v-7c0-3-5-3-5-7V3M12 14c0-3 5-3 6-6l.5-4M7 8L3.5 6M17 10l4 1",
    "normals": "M3 20a9 9 0 0 1 18 0M12 11V4M6 13L3 8.5M18 13l3-4.5",
    "question": "M12 2.5a9.5 9.5 0 1 0 .01 0M9 9.5c0-4 6-4 6 0 0 2-3 2-3 4.5M12 17v.2",
    "warning": "M12 3.5L22 20H2zM12 10v4.5M12 17.2v.2",
    "down": "M7 10l5 5 5-5",
    "keep": "M3 8V4h4M17 4h4v4M21 16v4h-4M7 20H3v-4M12 8a4 4 0 1 0 .01 0",
    "pause": "M8 5v14M16 5v14",
    "undo": "M8 4L3.5 8.5 8 13M4 8.5h10a5.5 5.5 0 0 1 0 11H9",
    "redo": "M16 4l4.5 4.5L16 13M20 8.5H10a5.5 5.5 0 0 0 0 11h5",
    "picture": "M3 5h18v14H3zM3 16l5-5 5 5 3-3 5 4.5M16 8a1 1 0 1 0 .01 0",
}


def colour(name: str, alpha: int = 255) -> QColor:
    shade = QColor(COLOURS[name])
    shade.setAlpha(alpha)
    return shade


def app_icon() -> QIcon:
    return QIcon(str(HERE / "images" / "icon.svg"))


@cache
def icon(name: str) -> QIcon:
    drawn = QIcon()
    for mode, shade in ((QIcon.Mode.Normal, "text"), (QIcon.Mode.Disabled, "faint")):
        svg = (
            f'<svg viewBox="0 0 24 24"><path d="{_ICONS[name]}" stroke="{COLOURS[shade]}" '
            'fill="none" stroke-width="1.6" stroke-linecap="round" stroke-linejoin="round"/></svg>'
        )
        for side in (18, 36, 72):
            pixmap = QPixmap(side, side)
            pixmap.fill(Qt.GlobalColor.transparent)
            with QPainter(pixmap) as painter:
                QSvgRenderer(QByteArray(svg.encode())).render(painter)
            drawn.addPixmap(pixmap, mode)
    return drawn


def apply_theme(app: QApplication) -> None:
    role = QPalette.ColorRole
    palette = QPalette(colour("raised"), colour("panel"))
    for shade, roles in {
        "text": (role.WindowText, role.Text, role.ButtonText, role.HighlightedText),
        "well": (role.Base,),
        "panel": (role.AlternateBase,),
        "chosen": (role.Highlight,),
        "accent": (role.Link,),
        "faint": (role.PlaceholderText,),
    }.items():
        for each in roles:
            palette.setColor(each, colour(shade))
    for each in (role.WindowText, role.Text, role.ButtonText):
        palette.setColor(QPalette.ColorGroup.Disabled, each, colour("faint"))
    font = app.font()
    font.setPixelSize(12)
    sheet = Template((HERE / "theme.qss").read_text(encoding="utf-8"))
    app.setStyle("Fusion")
    app.setPalette(palette)
    app.setFont(font)
    app.setStyleSheet(sheet.substitute(COLOURS, images=(HERE / "images").as_posix()))
    app.setWindowIcon(app_icon())
