"""PNG, JPEG and BMP pictures, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageOps

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import COLOUR, SPACE, Decoded, array_scan
from voxbayes.io.placement import Placement
from voxbayes.io.scan import Scan

_GREY_TYPES = {"L": "u1", "I": "i4", "F": "f4", "I;16": "u2", "I;16L": "u2", "I;16B": ">u2"}
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height


def open_picture(path: Path) -> Scan:
    """A picture's dots per inch are those of a screen or printer, so it has no spacing."""
    with _opened(path) as image:
        mode = image.mode if image.mode in _GREY_TYPES else "RGB"
        mode = "RGBA" if mode == "RGB" and image.has_transparency_data else mode
        turned = image.getexif().get(ExifTags.Base.Orientation) in _QUARTER_TURNS
        shape, name = image.size if turned else image.size[::-1], str(image.format)
    channels = () if mode in _GREY_TYPES else (len(mode),)

    def decode(_part: int = 0) -> np.ndarray:
        with _opened(path) as image:
            ImageOps.exif_transpose(image, in_place=True)
            return np.array(image if image.mode == mode else image.convert(mode))

    def check() -> None:
        decode()

    stored = Decoded(shape + channels, np.dtype(_GREY_TYPES.get(mode, "u1")), decode, check)
    return array_scan(name, stored, SPACE * 2 + COLOUR * len(channels), Placement.unknown(2))


def _opened(path: Path) -> Image.Image:
    try:
        return Image.open(path, formats=("PNG", "JPEG", "BMP", "TIFF"))
    except Image.UnidentifiedImageError:
        raise VoxbayesError("the picture's header is cut off or corrupt") from None
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise VoxbayesError(f"it claims more than {limit:,} pixels, a picture's limit") from None
