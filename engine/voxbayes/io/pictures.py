"""PNG, JPEG and BMP pictures, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import ExifTags, Image, ImageFile, ImageOps

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import COLOUR, SPACE, Decoded, array_scan
from voxbayes.io.placement import Placement
from voxbayes.io.scan import Scan

_GREY_TYPES = {"L": "u1", "I": "i4", "F": "f4", "I;16": "u2", "I;16L": "u2", "I;16B": ">u2"}
_QUARTER_TURNS = (5, 6, 7, 8)  # EXIF orientations that swap width and height


def open_picture(path: Path) -> Scan:
    """A picture's dots per inch are those of a screen or printer, so it has no spacing."""
    with _opened(path) as image:
        image.verify()  # Pillow decodes a PNG without looking at all of its checksums
    with _opened(path) as image:
        mode = image.mode if image.mode in _GREY_TYPES else "RGB"
        mode = "RGBA" if mode == "RGB" and image.has_transparency_data else mode
        # Asking a PNG that has shown no EXIF yet would decode it.
        exif = image.getexif() if image.format != "PNG" or "exif" in image.info else Image.Exif()
        turn = exif.get(ExifTags.Base.Orientation, 1)
        shape, name = image.size if turn in _QUARTER_TURNS else image.size[::-1], str(image.format)
        # Pillow keeps only the high byte of 16-bit colour or alpha.
        deep = name == "PNG" and mode not in _GREY_TYPES and ";16" in str(image.tile[0][3])
    channels = () if mode in _GREY_TYPES else (len(mode),)

    def decode(_part: int = 0) -> np.ndarray:
        if deep and turn == 1:
            from imagecodecs import png_decode

            array = png_decode(path.read_bytes())
            return array[..., [0, 0, 0, 1]] if array.shape[-1] == 2 else array
        with _opened(path) as image:
            if turn != 1:
                ImageOps.exif_transpose(image, in_place=True)
            return np.array(image if image.mode == mode else image.convert(mode))

    def check() -> None:
        if name != "PNG":
            decode()

    dtype = np.dtype("u2" if deep else _GREY_TYPES.get(mode, "u1"))
    roles = SPACE * 2 + COLOUR * len(channels)
    return array_scan(
        name, Decoded(shape + channels, dtype, decode, check), roles, Placement.unknown(2)
    )


def _opened(path: Path) -> ImageFile.ImageFile:
    try:
        return Image.open(path, formats=("PNG", "JPEG", "BMP", "TIFF"))
    except Image.UnidentifiedImageError:
        raise VoxbayesError("the picture's header is cut off or corrupt") from None
    except Image.DecompressionBombError:
        limit = 2 * (Image.MAX_IMAGE_PIXELS or 0)
        raise VoxbayesError(f"it claims more than {limit:,} pixels, a picture's limit") from None
