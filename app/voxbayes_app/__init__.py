"""The window, the renderer and the command line."""

from typing import TYPE_CHECKING

from voxbayes.lazy import exports

if TYPE_CHECKING:
    from voxbayes_app.render import render_image

__all__ = ["render_image"]
__getattr__ = exports(__name__, render=("render_image",))
