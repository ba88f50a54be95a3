"""The window: thin Qt widgets that edit the scene. This is the only Qt code."""

from typing import Any


def launch(source: str | None = None, **options: Any) -> int:
    """Show `source` until the user quits, and return the exit status.

    `options` are those of `voxbayes.load`, such as `frame`, `series`, `spacing` and `raw`.

    Raises:
        VoxbayesError: `source` cannot be opened.
    """
    from voxbayes_app.gui.application import run

    return run(source, options)
