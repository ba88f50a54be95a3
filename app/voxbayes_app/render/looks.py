"""Named looks: those built in, and those that the user has saved."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from platformdirs import user_config_path

from voxbayes.errors import VoxbayesError
from voxbayes.volume import Modality
from voxbayes_app.scene import Light, Look

_KIND = "preset"
_DEFAULTS = {
    "Ultrasound": Look(),
    "Angiography": Look(
        probability=((0.0, 0.0), (0.4, 0.0), (0.7, 1.0), (1.0, 1.0)),
        intensity=((0.0, 0.0), (0.48, 0.0), (0.7, 0.8), (1.0, 1.0)),
        shadows=0.5,
        bright_only=True,
    ),
    "2D image": Look(probability=((0.0, 0.0), (0.05, 0.0), (0.8, 1.0), (1.0, 1.0))),
}
_STYLES: dict[str, dict[str, Any]] = {
    "Portrait": {
        "probability": ((0.0, 0.0), (0.45, 0.0), (0.6, 1.0), (1.0, 1.0)),
        "colour_by": "plain",
        "shadows": 1.0,
        "light": Light(-45, 40),
    },
    "Depth": {"colour_by": "depth", "colour_map": "amber"},
    "Glass": {"opacity": 0.3, "shadows": 0.0},
    "Doubt": {
        "probability": ((0.0, 0.0), (0.1, 0.0), (0.3, 0.5), (1.0, 1.0)),
        "colour_map": "viridis",
        "fuzziness": 2.0,
        "shadows": 0.4,
    },
    "Print": {"colour_map": "amber", "shadows": 0.6, "background": (1.0, 1.0, 1.0)},
}
"""Changes to the scan's default look, so that an angiogram's head stays hidden in each."""
BUILT_IN_PRESETS = (*_DEFAULTS, *_STYLES)


@dataclass(frozen=True)
class Preset:
    name: str
    look: Look


def default_look(modality: Modality, ndim: int) -> Look:
    return _DEFAULTS["2D image" if ndim == 2 else modality.capitalize()]


def presets(modality: Modality = "ultrasound", ndim: int = 3) -> dict[str, Look]:
    """The built-in looks for a kind of scan, then the saved ones that can be read."""
    plain = default_look(modality, ndim)
    styles = {name: replace(plain, **changes) for name, changes in _STYLES.items()}
    saved = {}
    for path in _folder().glob("*.json"):
        with suppress(VoxbayesError):
            preset = _read(path)
            saved[preset.name] = preset.look
    return _DEFAULTS | styles | dict(sorted(saved.items()))


def find_preset(name: str, modality: Modality, ndim: int) -> Look:
    """The look with this name, in any case."""
    if _path(name).exists():
        return _read(_path(name)).look
    known = presets(modality, ndim)
    for other, look in known.items():
        if other.casefold() == name.casefold():
            return look
    raise VoxbayesError(f"There is no preset {name!r}. The presets are: {', '.join(known)}.")


def save_preset(name: str, look: Look) -> None:
    """Keep a look for later runs, in place of any saved one of the same name."""
    from voxbayes_app.render.stored import write_record

    if not (name := name.strip()):
        raise VoxbayesError("A preset needs a name.")
    if name.casefold() in map(str.casefold, BUILT_IN_PRESETS):
        raise VoxbayesError(f"{name} is a built-in preset. Choose another name.")
    write_record(_path(name), _KIND, Preset(name, look), overwrite=True)


def delete_preset(name: str) -> None:
    try:
        _path(name).unlink()
    except OSError as error:
        raise VoxbayesError(f"There is no saved preset {name!r} that can be deleted.") from error


def _read(path: Path) -> Preset:
    from voxbayes_app.render.stored import read_record

    return read_record(path, _KIND, Preset)


def _folder() -> Path:
    return user_config_path("voxbayes", appauthor=False) / "presets"


def _path(name: str) -> Path:
    """Named by a digest, since a preset's name may hold anything."""
    return _folder() / f"{hashlib.sha256(name.strip().casefold().encode()).hexdigest()[:16]}.json"
