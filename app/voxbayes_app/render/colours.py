"""Colour maps, transfer functions as tables, and the legends that explain them."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from voxbayes_app.scene import COLOUR_TITLES, ColourMap, Curve, Look

Colour = tuple[int, int, int]

GREATEST_DEVIATION = 0.5  # of a variable that is 0 or 1
GREATEST_NORMAL_DEVIATION = 20.0  # degrees
GREATEST_SPREAD = 45.0  # the normal deviation that a byte can hold; also in raycast.frag
GREATEST_DISAGREEMENT = 0.1

# Warm against blue, and falling in lightness, so that every kind of colour vision reads them.
_STOPS: dict[str, tuple[tuple[float, Colour], ...]] = {
    "skin": (
        (0.0, (255, 204, 174)),
        (0.45, (246, 186, 156)),
        (0.75, (196, 174, 184)),
        (1.0, (118, 156, 220)),
    ),
    "amber": (
        (0.0, (255, 216, 138)),
        (0.35, (232, 158, 66)),
        (0.7, (126, 118, 138)),
        (1.0, (44, 88, 170)),
    ),
    "grey": ((0.0, (245, 245, 245)), (1.0, (70, 70, 70))),
}
_DARKEST = 0.25  # lit and shadowed, the dark end of a published map would vanish


@dataclass(frozen=True)
class Legend:
    """A bar of colours with a word at each end, or, if `ends` is longer, one for each colour."""

    title: str
    colours: tuple[tuple[int, ...], ...]  # RGB or RGBA
    ends: tuple[str, ...]


@cache
def colour_table(name: ColourMap) -> np.ndarray:
    """256 RGB colours, from light (certain, or near) to dark (doubtful, or far)."""
    if name not in _STOPS:
        from matplotlib import colormaps

        return colormaps[name](np.linspace(1, _DARKEST, 256), bytes=True)[:, :3].copy()
    places, colours = zip(*_STOPS[name], strict=True)
    channels = [np.interp(np.linspace(0, 1, 256), places, c) for c in np.transpose(colours)]
    return np.column_stack(channels).round().astype(np.uint8)


def opacity_table(curve: Curve) -> np.ndarray:
    """The opacity of each byte value. Zero stands for nothing, and is always clear."""
    values, opacities = zip(*sorted(curve), strict=True)
    table = np.interp(np.linspace(0, 1, 256), values, opacities).astype(np.float32)
    table[0] = 0
    return table


def least_visible(curve: Curve) -> int:
    """The lowest byte value that shows; 256 if none does."""
    return int(np.argmax(np.append(opacity_table(curve) > 1 / 512, True)))


def as_bytes(shares: np.ndarray) -> np.ndarray:
    return (np.clip(shares, 0, 1) * 255 + 0.5).astype(np.uint8)


def surface_shares(
    look: Look, mean: np.ndarray, normal_std: np.ndarray, disagreement: np.ndarray
) -> np.ndarray:
    """Rows of the colour table, as the shader picks them. Depth counts as plain."""
    shares = {
        "deviation": np.sqrt(mean * (1 - mean)) / GREATEST_DEVIATION,
        "normal_deviation": normal_std / GREATEST_NORMAL_DEVIATION,
        "disagreement": disagreement / GREATEST_DISAGREEMENT,
    }
    return as_bytes(shares.get(look.colour_by, np.zeros_like(mean)))


def surface_legend(look: Look) -> Legend | None:
    """What the colours of the posterior mean."""
    ends = {
        "deviation": ("0 certain", f"doubtful {GREATEST_DEVIATION:g}"),
        "normal_deviation": ("0°", f"{GREATEST_NORMAL_DEVIATION:g}°"),
        "disagreement": ("0 agree", f"differ {GREATEST_DISAGREEMENT:g}"),
        "depth": ("near", "far"),
    }.get(look.colour_by)
    colours = colour_table(look.colour_map)
    return ramp_legend(COLOUR_TITLES[look.colour_by], ends[0], ends[1], colours) if ends else None


def ramp_legend(title: str, low: str, high: str, colours: np.ndarray) -> Legend:
    return Legend(title, tuple(map(tuple, colours.tolist())), (low, high))


def number(value: float) -> str:
    """Three significant figures, with no exponent for the values that scans hold."""
    return f"{float(f'{value:.3g}'):g}"


def length_text(length: float, unit: str) -> str:
    figures = number(length)
    return f"{figures} {unit}{'s' if unit == 'voxel' and figures != '1' else ''}"
