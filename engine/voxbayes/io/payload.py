"""The block of numbers behind a header: plain, compressed or text, in one file or several."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, Literal

import numpy as np
from isal import igzip_lib

from voxbayes.errors import VoxbayesError
from voxbayes.io.scan import check_memory

Encoding = Literal["raw", "gzip", "zlib", "bzip2", "text", "hex"]
AT_END = -1
"""The `skip` of data that fills the end of its file."""

_CHUNK = 2**20
_BEST_DEFLATE_RATIO = 1032
_GZIP_MAGIC = b"\x1f\x8b"


@dataclass(frozen=True)
class Payload:
    """A C-order array on disk.

    Attributes:
        files: Each file that holds an equal share, with the offset at which its stream starts.
        shape: The whole array's shape.
        dtype: The numbers' type, with their byte order.
        encoding: How each stream is stored.
        skip: Bytes before the numbers in each decoded stream, or `AT_END`.
        packed_bytes: The length of the compressed stream, where the header gives it.
    """

    files: tuple[tuple[Path, int], ...]
    shape: tuple[int, ...]
    dtype: np.dtype
    encoding: Encoding = "raw"
    skip: int = 0
    packed_bytes: int = 0

    def __post_init__(self) -> None:
        if self.skip < AT_END or not self.files or math.prod(self.shape) % len(self.files):
            raise VoxbayesError("its header does not say properly where the data is")

    @property
    def _share(self) -> int:
        return math.prod(self.shape) // len(self.files) * self.dtype.itemsize

    def check(self) -> None:
        """Raise if data is missing. Only a stream whose end looks wrong is unpacked."""
        for path, offset in self.files:
            self._check_length(path, offset)
            if self.encoding in ("text", "hex"):
                self._parse(path, offset)
            elif self.encoding != "raw" and not self._looks_whole(path, offset):
                self._unpack(path, offset, self._start(path, offset), np.empty(0, np.uint8))

    def read(self, part: int = 0, parts: int = 1) -> np.ndarray:
        """One of `parts` equal runs of the numbers, flat."""
        for path, offset in self.files:
            self._check_length(path, offset)
        count = math.prod(self.shape) // parts
        check_memory([count], self.dtype)
        numbers = np.empty(count, self.dtype)
        data = numbers.view(np.uint8)
        for index, (path, offset) in enumerate(self.files):
            first = part * data.size - index * self._share
            into = data[max(-first, 0) : max(self._share - first, 0)]
            if into.size:
                self._fill(into, path, offset, max(first, 0))
        return numbers

    def _fill(self, into: np.ndarray, path: Path, offset: int, first: int) -> None:
        if self.encoding in ("text", "hex"):
            into[:] = self._parse(path, offset)[first : first + into.size]
        elif self.encoding == "raw":
            with path.open("rb") as file:
                file.seek(offset + self._start(path, offset) + first)
                if (found := file.readinto(into.data)) < into.size:
                    raise cut_off(found, into.size)
        else:
            self._unpack(path, offset, self._start(path, offset) + first, into)

    def _start(self, path: Path, offset: int) -> int:
        if self.skip != AT_END:
            return self.skip
        if self.encoding == "raw":
            return path.stat().st_size - offset - self._share
        length = 0
        for chunk in unpacked(path, offset, self.encoding):
            if (length := length + len(chunk)) > self._share + 64 * _CHUNK:
                raise VoxbayesError("it holds far more data than its header says")
        return max(length - self._share, 0)

    def _check_length(self, path: Path, offset: int) -> None:
        stored, needed = path.stat().st_size - offset, self._share + max(self.skip, 0)
        if self.encoding == "raw" and stored < needed:
            raise cut_off(stored, needed)
        ratio = _BEST_DEFLATE_RATIO if self.encoding in ("gzip", "zlib") else self.dtype.itemsize
        if self.encoding != "bzip2" and stored * ratio < needed:
            raise VoxbayesError(
                f"it is cut off, or its header is wrong: {max(stored, 0):,} stored bytes cannot "
                f"hold the {needed:,} that the header promises"
            )

    def _looks_whole(self, path: Path, offset: int) -> bool:
        """It has the stated length, or ends with its unpacked length as a gzip stream does."""
        if 0 < self.packed_bytes == path.stat().st_size - offset:
            return True
        with path.open("rb") as file:
            file.seek(-4, os.SEEK_END)
            length = int.from_bytes(file.read(), "little")
        return self.encoding == "gzip" and length == (self.skip + self._share) % 2**32

    def _unpack(self, path: Path, offset: int, first: int, into: np.ndarray) -> None:
        """Goes on to the end, where the checksum is, unless surplus data puts that far off."""
        needed = max(self.skip + self._share, first + into.size)
        position = 0
        for chunk in unpacked(path, offset, self.encoding):
            low, high = max(first, position), min(first + into.size, position + len(chunk))
            if low < high:
                part = np.frombuffer(chunk, np.uint8, high - low, low - position)
                into[low - first : high - first] = part
            if (position := position + len(chunk)) > needed + 64 * _CHUNK:
                break
        if position < needed:
            raise cut_off(position, needed)

    def _parse(self, path: Path, offset: int) -> np.ndarray:
        check_memory([path.stat().st_size], np.uint8, copies=10)
        text = path.read_bytes()[offset + max(self.skip, 0) :].decode("latin-1")
        if self.encoding == "hex":
            data = np.frombuffer(bytes.fromhex("".join(text.split())), np.uint8)
        else:
            numbers = np.fromstring(text.replace(",", " "), float, sep=" ")
            data = numbers.astype(self.dtype).view(np.uint8)
        if data.size < self._share:
            raise cut_off(data.size, self._share)
        return data


def unpacked(path: Path, offset: int, encoding: Encoding) -> Iterator[bytes]:
    """The chunks of a compressed stream, across gzip members and up to any trailing bytes."""
    with path.open("rb") as file:
        file.seek(offset)
        while True:
            yield from _member(file, encoding)
            if encoding != "gzip" or file.peek(2)[:2] != _GZIP_MAGIC:
                return


def _member(file: BinaryIO, encoding: Encoding) -> Iterator[bytes]:
    gzipped = file.read(2) == _GZIP_MAGIC  # writers mix up gzip and zlib
    file.seek(max(file.tell() - 2, 0))
    unpacker: Any
    if encoding == "bzip2":
        from bz2 import BZ2Decompressor

        unpacker = BZ2Decompressor()
    else:
        flag = igzip_lib.DECOMP_GZIP if gzipped else igzip_lib.DECOMP_ZLIB
        unpacker = igzip_lib.IgzipDecompressor(flag)
    while not unpacker.eof:
        packed = file.read(_CHUNK // 4) if (hungry := unpacker.needs_input) else b""
        try:
            chunk = unpacker.decompress(packed, _CHUNK)
        except (igzip_lib.IsalError, OSError) as error:  # type: ignore[misc]
            raise VoxbayesError(f"its compressed data is corrupt ({error})") from error
        if not (chunk or packed or unpacker.eof) and hungry:
            raise VoxbayesError("it is cut off: its compressed data ends early")
        yield chunk
    file.seek(-len(unpacker.unused_data), os.SEEK_CUR)


def cut_off(found: int, needed: int) -> VoxbayesError:
    return VoxbayesError(
        f"it is cut off: it holds {max(found, 0):,} of the {needed:,} bytes that it should"
    )


def companion(header: Path, *names: str) -> Path:
    """The data file that a header names, even if its name has changed case on the way here."""
    for name in names:
        if (path := header.parent / name).is_file():
            return path
    wanted = {name.replace("\\", "/").rpartition("/")[2].casefold() for name in names}
    for path in sorted(header.parent.iterdir()):
        if path.name.casefold() in wanted and path.is_file():
            return path
    raise VoxbayesError(f"the file {names[0]} that belongs with it is missing")


def numbered(pattern: str, first: str, last: str, step: str) -> Iterator[str]:
    """The names that a header gives as a printf pattern and a range."""
    stop = int(last) + (1 if int(step) > 0 else -1)
    return (pattern % number for number in range(int(first), stop, int(step)))


def header_lines(file: BinaryIO) -> Iterator[str]:
    """The lines of a text header, leaving `file` just after the last one taken."""
    while line := file.readline(_CHUNK):
        if b"\0" in line or file.tell() > 64 * _CHUNK:
            raise VoxbayesError("its header is corrupt: it runs into binary data")
        yield line.decode("utf-8-sig", "surrogateescape").strip()
