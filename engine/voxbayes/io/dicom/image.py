"""One DICOM file: its header, read by pydicom, and a way to its pixels."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from io import BufferedReader, BytesIO, FileIO
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from isal import isal_zlib
from pydicom import Dataset, uid
from pydicom.encaps import parse_fragments
from pydicom.filereader import read_file_meta_info, read_partial

from voxbayes.errors import VoxbayesError
from voxbayes.io.dicom.header import Header
from voxbayes.io.payload import cut_off, unpacked
from voxbayes.io.scan import cause_of, check_size

MAX_FRAMES = 100_000
_MOST_UNPACKED_BYTES = 2**30
_DEFERRED_BYTES = 4096
_UNDEFINED_LENGTH = 0xFFFF_FFFF
_AFTER_PICTURE_SIZE = 0x0029_0000
_BULK_GROUPS = (0x7FE0, 0x7FE1)  # the pixels, and GE's volume
_PIXEL_TYPES = {"PixelData": "", "FloatPixelData": "f4", "DoubleFloatPixelData": "f8"}
_CUT_OFF = "it is cut off or corrupt: an element runs past the end of the file"


@dataclass(eq=False)
class Image:
    """A parsed file. If `damage` says what is wrong with it, `dataset` holds what came before."""

    path: Path
    dataset: Dataset
    damage: str | None = None
    _unpacked: bytes | None = None

    @classmethod
    def read(cls, path: Path) -> "Image":
        image, tags = cls(path, Dataset()), list[int]()
        try:
            image._unpack()
            image._parse(tags)
        except Exception as error:
            image.damage = cause_of(error)
            with suppress(Exception):  # what came before tells which series has lost a file
                if not tags:
                    image.dataset.file_meta = read_file_meta_info(path)
                elif not image.dataset:
                    image._parse([], stop_at=min(tags[-1], _AFTER_PICTURE_SIZE))
        return image

    @cached_property
    def header(self) -> Header:
        return Header.of(getattr(self.dataset, "file_meta", Dataset()), self.dataset)

    def open(self) -> BinaryIO:
        """The bytes that the elements' positions refer to."""
        buffer = getattr(self.dataset, "buffer", None)
        return self.path.open("rb") if buffer is None else BytesIO(buffer.getvalue())

    def bytes_at(self, start: int, length: int) -> bytes:
        with self.open() as file:
            file.seek(start)
            return file.read(length)

    @cached_property
    def sop_class(self) -> str:
        return self.header.text("SOPClassUID") or self.header.text("MediaStorageSOPClassUID")

    @cached_property
    def series_uid(self) -> str:
        return self.header.text("SeriesInstanceUID")

    @cached_property
    def image_type(self) -> list[str]:
        return self.header.text("ImageType").upper().split("\\")

    @property
    def photometric(self) -> str:
        return self.header.text("PhotometricInterpretation").upper()

    @property
    def is_ultrasound(self) -> bool:
        classes = ("1.2.840.10008.5.1.4.1.1.3", "1.2.840.10008.5.1.4.1.1.6")
        by_class = self.sop_class in classes or self.sop_class.rpartition(".")[0] in classes
        return by_class or self.header.text("Modality") in ("US", "IVUS")

    @cached_property
    def shape(self) -> tuple[int, int]:
        return int(self.header.number("Rows")), int(self.header.number("Columns"))

    @cached_property
    def frames(self) -> int:
        return max(1, int(self.header.number("NumberOfFrames")))

    @cached_property
    def samples(self) -> int:
        return int(self.header.number("SamplesPerPixel", default=1))

    @cached_property
    def bits(self) -> int:
        return int(self.header.number("BitsAllocated", default=8))

    @cached_property
    def bits_stored(self) -> int:
        return min(int(self.header.number("BitsStored")) or self.bits, self.bits)

    @cached_property
    def pixel_keyword(self) -> str | None:
        return next((key for key in _PIXEL_TYPES if self.header.element(key)), None)

    @cached_property
    def pixels(self) -> Any:
        """The raw element that holds them, or None."""
        return self.pixel_keyword and self.header.element(self.pixel_keyword)

    @property
    def is_compressed(self) -> bool:
        return self.pixels.length == _UNDEFINED_LENGTH

    @cached_property
    def fragments(self) -> list[int]:
        """Where each piece of compressed pixel data starts."""
        with self.open() as file:
            file.seek(self.pixels.value_tell)
            return parse_fragments(file)[1][1:]  # the first is a table of offsets

    @cached_property
    def dtype(self) -> np.dtype:
        """The stored numbers' type, in the machine's byte order."""
        if floating := _PIXEL_TYPES.get(self.pixel_keyword or ""):
            return np.dtype(floating)
        if self.bits not in (1, 8, 16, 32, 64):
            raise VoxbayesError(f"its pixels of {self.bits} bits are not supported")
        return np.dtype(
            f"{'i' if self.header.number('PixelRepresentation') else 'u'}{max(self.bits // 8, 1)}"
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
        if not self.pixels:
            raise VoxbayesError("it has no pixel data: it is cut off, or is a report or a plan")
        check_size(self.shape)
        if self.frames > MAX_FRAMES:
            raise VoxbayesError(f"it claims {self.frames:,} frames; the limit is {MAX_FRAMES:,}")
        if self.samples not in (1, 3, 4) or not self.dtype:
            raise VoxbayesError(f"its {self.samples} samples for each pixel are not supported")
        if self.is_compressed:
            video = self.syntax in uid.MPEGTransferSyntaxes
            if (found := len(self.fragments)) < self.frames and not video:
                raise VoxbayesError(f"it is cut off: it holds {found} of its {self.frames} frames")
        elif self.pixels.length * 8 < self.frames * self.frame_bits:
            raise cut_off(self.pixels.length, self.frames * self.frame_bits // 8)

    @property
    def syntax(self) -> str:
        return self.header.text("TransferSyntaxUID")

    def _unpack(self) -> None:
        with self.path.open("rb", buffering=0) as file:
            if file.read(3) != b"\x1f\x8b\x08":
                return
        data = bytearray()
        for chunk in unpacked(self.path, 0, "gzip"):
            data += chunk
            _check_unpacked(len(data))
        self._unpacked = bytes(data)

    def _parse(self, tags: list[int], stop_at: int = 2**32) -> None:
        """Read the header up to `stop_at`, and add each tag that is met to `tags`."""

        def stop(tag: int, _vr: str | None, _length: int) -> bool:
            # What follows the pixels is padding, often of no valid form.
            padding = tags and tags[-1] >> 16 in _BULK_GROUPS and tag >> 16 not in _BULK_GROUPS
            if padding or int(tag) >= stop_at:
                return True
            tags.append(int(tag))
            return False

        source: Any = FileIO(self.path) if self._unpacked is None else BytesIO(self._unpacked)
        source.name = str(self.path)
        with _Guarded(source) as file:
            self.dataset = dataset = read_partial(file, stop, _DEFERRED_BYTES, force=True)
        data = dataset.buffer.getvalue() if dataset.buffer else self._unpacked  # type: ignore[attr-defined]
        if data is not None:
            dataset.buffer = BytesIO(data)
        # pydicom returns what it has of a file that ends early.
        last: Any = dataset.get_item(tags[-1], keep_deferred=True) if tags else None
        size = self.path.stat().st_size if data is None else len(data)
        sized = last and last.is_raw and last.length != _UNDEFINED_LENGTH
        if (tags and last is None) or (sized and last.value_tell + last.length > size):
            raise VoxbayesError(_CUT_OFF)


class _Guarded(BufferedReader):
    """Stops pydicom from walking through megabytes of zeros, or inflating without limit."""

    _zeros = 0

    def read(self, size: int | None = -1, /) -> bytes:
        data = BufferedReader.read(self, size)
        if size == 8:  # an element's tag and length
            self._zeros = 0 if any(data) else self._zeros + 1
            if self._zeros > 16:
                raise VoxbayesError("it is cut off or corrupt: its header runs into zeros")
        elif size == -1:  # the rest of a deflated file
            _check_unpacked(
                len(isal_zlib.decompressobj(-15).decompress(data, _MOST_UNPACKED_BYTES))
            )
        return data


def _check_unpacked(size: int) -> None:
    if size >= _MOST_UNPACKED_BYTES:
        raise VoxbayesError("it unpacks to more than 1 GiB, the limit for one DICOM file")
