"""Where an export may be written."""

from contextlib import AbstractContextManager
from pathlib import Path

from voxbayes.errors import VoxbayesError
from voxbayes.io.output import AnyPath, check_target, staged_file
from voxbayes_app.scene import Scene

ALPHA_SUFFIXES = (".png", ".tif", ".tiff")


def checked_suffix(path: AnyPath, known: tuple[str, ...]) -> str:
    if (suffix := Path(path).suffix.lower()) not in known:
        raise VoxbayesError(f"Cannot write {path}: its name must end in one of {', '.join(known)}.")
    return suffix


def check_export(path: AnyPath, known: tuple[str, ...], scene: Scene, overwrite: bool) -> None:
    """Refuse now what `staged_export` would refuse after the work."""
    checked_suffix(path, known)
    check_target(path, overwrite=overwrite, inputs=filter(None, [scene.source.path]))


def staged_export(
    path: AnyPath, known: tuple[str, ...], scene: Scene, overwrite: bool
) -> AbstractContextManager[Path]:
    """`staged_file` for one of the `known` endings, and never over the scene's own scan."""
    checked_suffix(path, known)
    return staged_file(path, overwrite=overwrite, inputs=filter(None, [scene.source.path]))
