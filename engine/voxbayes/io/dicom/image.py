"""One DICOM file: its header, and a way to its bytes."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from io import BytesIO
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from voxbayes.errors import VoxbayesError
from voxbayes.io.dicom import tags
from voxbayes.io.dicom.elements import Buffer, Dataset, parse
from voxbayes.io.payload import cut_off, unpacked
from voxbayes.io.scan import check_size

DIRECTORY_CLASS = "1.2.840.10008.1.3.10"
MAX_FRAMES = 100_000
_DEFLATED = "1.2.840.10008.1.2.1.99"
_MOST_UNPACKED_BYTES = 2**30


@dataclass(eq=False)
class Image:
    """A parsed file. If `damage` says what is wrong with it, `header` holds what came before."""

    path: Path
    header: Dataset = field(default_factory=Dataset)
    damage: str | None = None
    _unpacked: bytes | None = None

    @classmethod
    def read(cls, path: Path) -> "Image":
        image = cls(path)
        try:
            with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as data:
                image._parse(data)
        except VoxbayesError as error:
            image.damage = str(error)
        return image

    def open(self) -> BinaryIO:
        """The bytes that the header's spans refer to."""
        return self.path.open("rb") if self._unpacked is None else BytesIO(self._unpacked)

    def bytes_at(self, start: int, length: int) -> bytes:
        with self.open() as file:
            file.seek(start)
            return file.read(length)

    @cached_property
    def sop_class(self) -> str:
        return self.header.text(tags.SOP_CLASS) or self.header.text(tags.MEDIA_CLASS)

    @cached_property
    def series_uid(self) -> str:
        return self.header.text(tags.SERIES_UID)

    @cached_property
    def image_type(self) -> list[str]:
        return self.header.text(tags.IMAGE_TYPE).upper().split("\\")

    @property
    def photometric(self) -> str:
        return self.header.text(tags.PHOTOMETRIC).upper()

    @property
    def is_ultrasound(self) -> bool:
        classes = ("1.2.840.10008.5.1.4.1.1.3", "1.2.840.10008.5.1.4.1.1.6")
        by_class = self.sop_class in classes or self.sop_class.rpartition(".")[0] in classes
        return by_class or self.header.text(tags.MODALITY) in ("US", "IVUS")

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(self.header.number(tags.ROWS)), int(self.header.number(tags.COLUMNS))

    @cached_property
    def frames(self) -> int:
        return max(1, int(self.header.number(tags.FRAMES)))

    @cached_property
    def samples(self) -> int:
        return int(self.header.number(tags.SAMPLES, default=1))

    @cached_property
    def bits(self) -> int:
        return int(self.header.number(tags.BITS_ALLOCATED, default=8))

    @cached_property
    def pixel_tag(self) -> int | None:
        kinds = (tags.PIXELS, tags.FLOAT_PIXELS, tags.DOUBLE_PIXELS)
        return next((tag for tag in kinds if tag in self.header.spans), None)

    @property
    def has_pixels(self) -> bool:
        return self.pixel_tag is not None or bool(self.header.fragments)

    @cached_property
    def dtype(self) -> np.dtype:
        """The stored numbers' type, in the machine's byte order."""
        if self.pixel_tag in (tags.FLOAT_PIXELS, tags.DOUBLE_PIXELS):
            return np.dtype("f4" if self.pixel_tag == tags.FLOAT_PIXELS else "f8")
        if self.bits not in (1, 8, 16, 32, 64):
            raise VoxbayesError(f"its pixels of {self.bits} bits are not supported")
        return np.dtype(
            f"{'i' if self.header.number(tags.SIGNED) else 'u'}{max(self.bits // 8, 1)}"
        )

    @property
    def frame_bits(self) -> int:
        """The size of one uncompressed frame, in which two pixels may share their colour."""
        samples = 2 if self.photometric.endswith("_422") else self.samples
        return self.shape[0] * self.shape[1] * samples * self.bits

    def check(self) -> None:
        """Raise unless the file holds as many frames as it says."""
        if self.damage:
            raise VoxbayesError(self.damage)
        if not self.has_pixels:
            raise VoxbayesError("it has no pixel data: it is cut off, or is a report or a plan")
        check_size(self.shape)
        if self.frames > MAX_FRAMES:
            raise VoxbayesError(f"it claims {self.frames:,} frames; the limit is {MAX_FRAMES:,}")
        if self.samples not in (1, 3, 4) or not self.dtype:
            raise VoxbayesError(f"its {self.samples} samples for each pixel are not supported")
        if self.pixel_tag is None:
            if (found := len(self.header.fragments) - 1) < self.frames and not self.is_video:
                raise VoxbayesError(f"it is cut off: it holds {found} of its {self.frames} frames")
        elif (found := self.header.spans[self.pixel_tag][1]) * 8 < self.frames * self.frame_bits:
            raise cut_off(found, self.frames * self.frame_bits // 8)

    @property
    def is_video(self) -> bool:
        return bool(re.match(r"1\.2\.840\.10008\.1\.2\.4\.10\d", self.syntax))

    @property
    def syntax(self) -> str:
        return self.header.text(tags.TRANSFER_SYNTAX)

    def _parse(self, data: Buffer) -> None:
        if data[:3] == b"\x1f\x8b\x08":
            packed = bytearray()
            for chunk in unpacked(self.path, 0, "gzip"):
                packed += chunk
                _check_unpacked(len(packed))
            data = self._unpacked = bytes(packed)
        start = 132 if data[128:132] == b"DICM" else 0
        start = parse(data, start, len(data), self.header, only_meta=True)
        if self.syntax == _DEFLATED:
            try:
                data = isal_zlib.decompressobj(-15).decompress(data[start:], _MOST_UNPACKED_BYTES)
            except isal_zlib.error:  # type: ignore[misc]
                raise VoxbayesError("its compressed data is corrupt") from None
            _check_unpacked(len(data))
            self._unpacked, start = data, 0
        if data[start : start + 2] == b"\0\x08":
            self.header.order = ">"
        parse(data, start, len(data), self.header)


def _check_unpacked(size: int) -> None:
    if size >= _MOST_UNPACKED_BYTES:
        raise VoxbayesError("it unpacks to more than 1 GiB, the limit for one DICOM file")
