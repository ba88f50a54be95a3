"""One frame of a DICOM file as grey or RGB values, through `pydicom.pixels`."""

from functools import lru_cache
from typing import Any

import numpy as np
from pydicom import uid
from pydicom.encaps import encapsulate, generate_fragments, get_frame
from pydicom.pixels import apply_color_lut, apply_modality_lut, get_decoder

from voxbayes.errors import VoxbayesError
from voxbayes.io.dicom.codecs import decoder_for
from voxbayes.io.dicom.image import Image

_YBR_TO_RGB = np.array([[1, 1, 1], [0, -0.344136, 1.772], [1.402, -0.714136, 0]], np.float32)


def is_colour(image: Image) -> bool:
    return image.samples > 1 or image.photometric == "PALETTE COLOR"


def decoded_type(image: Image) -> np.dtype:
    return image.dtype if (table := _table(image)) is None else table.dtype


def decode(image: Image, frame: int) -> np.ndarray:
    """Shape (rows, columns), or (rows, columns, 3) for RGB. Higher values are brighter."""
    pixels, about = (_decompressed if image.is_compressed else _uncompressed)(image, frame)
    if image.samples > 1:
        still_ybr = about["photometric_interpretation"].startswith("YBR_FULL")
        return _deep_rgb(pixels[..., :3]) if still_ybr else pixels[..., :3]
    if (table := _table(image)) is not None:
        return table[pixels]
    if image.photometric == "MONOCHROME1":
        return {"u": 2**image.bits_stored - 1, "i": -1, "f": 0}[pixels.dtype.kind] - pixels
    return pixels


def _uncompressed(image: Image, frame: int) -> tuple[np.ndarray, dict[str, Any]]:
    little = image.pixels.is_little_endian
    decoder = get_decoder(uid.ExplicitVRLittleEndian if little else uid.ExplicitVRBigEndian)
    with image.open() as file:
        file.seek(image.pixels.value_tell)
        return decoder.as_array(file, index=frame, **_options(image))


def _decompressed(image: Image, frame: int) -> tuple[np.ndarray, dict[str, Any]]:
    decoder = decoder_for(image.syntax)
    with image.open() as file:
        if len(image.fragments) == image.frames:  # spares a walk through the file for each frame
            file.seek(image.fragments[frame])
            data = next(generate_fragments(file))
        else:
            file.seek(image.pixels.value_tell)
            data = get_frame(file, frame, number_of_frames=image.frames)
    options: dict[str, Any] = _options(image) | {"number_of_frames": 1}
    try:
        return decoder.as_array(encapsulate([data]), index=0, **options)
    except RuntimeError as error:
        cause = str(error).rpartition("imagecodecs: ")[2]
        raise VoxbayesError(f"its compressed pixel data is cut off or corrupt ({cause})") from error


def _options(image: Image) -> dict[str, Any]:
    """Given to pydicom outright, since it would refuse the many files that leave one out."""
    photometric = image.photometric.replace("PARTIAL", "FULL")
    return {
        "rows": image.shape[0],
        "columns": image.shape[1],
        "number_of_frames": image.frames,
        "samples_per_pixel": image.samples,
        "planar_configuration": int(image.header.number("PlanarConfiguration")),
        "photometric_interpretation": photometric or "RGB",
        "bits_allocated": image.bits,
        "bits_stored": image.bits_stored,
        "pixel_representation": int(image.dtype.kind == "i"),
        "pixel_keyword": image.pixel_keyword,
        "pixel_vr": image.pixels.VR,
        "correct_unused_bits": True,  # they may hold an overlay, or lack the sign
        "apply_j2k_sign_correction": False,
        "apply_jls_sign_correction": False,
        "as_rgb": image.dtype == np.uint8 and image.samples == 3,
        "validate": False,
    }


def _deep_rgb(ybr: np.ndarray) -> np.ndarray:
    """pydicom converts only 8-bit YBR."""
    top = np.iinfo(ybr.dtype).max
    centred = ybr - np.array([0, 1, 1], np.float32) * (top // 2 + 1)
    return np.rint(centred @ _YBR_TO_RGB).clip(0, top).astype(ybr.dtype)


@lru_cache(maxsize=8)
def _table(image: Image) -> np.ndarray | None:
    """What a palette or a modality table makes of each stored value."""
    palette = image.photometric == "PALETTE COLOR"
    if not (palette or image.header.items("ModalityLUTSequence")):
        return None
    every = np.arange(2 ** min(image.bits, 16)).astype(image.dtype)  # negatives index from the end
    if not palette:
        return apply_modality_lut(every, image.dataset)
    colours = apply_color_lut(every, image.dataset)[..., :3]
    # 16-bit entries only pad the 8 bits that a screen shows, at either end.
    return (colours >> 8 if colours.max() > 255 else colours).astype(np.uint8)
