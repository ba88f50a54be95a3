"""One ordinary gzip stream, compressed in pieces on all cores."""

import struct
from collections.abc import Callable, Iterator
from typing import BinaryIO

import numpy as np
from isal import isal_zlib

from voxbayes.threads import thread_map

PIECE_BYTES = 2**19  # stays in the cache between being filled, summed and compressed
_PIECES_PER_TASK = 8
_TASKS_AT_ONCE = 32  # bounds the compressed bytes that wait to be written
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # no name and no time
_LAST_BLOCK = b"\x03\0"

Piece = Callable[[int], np.ndarray]
"""Gives the n-th contiguous part of the data, from any thread."""


def write_gzip(file: BinaryIO, piece: Piece, pieces: int) -> None:
    """Write one gzip member, since some NRRD readers stop after the first."""
    file.write(_GZIP_HEADER)
    checksum = length = 0
    for packed, part_checksum, part_length in _deflated(piece, pieces):
        file.write(packed)
        checksum = isal_zlib.crc32_combine(checksum, part_checksum, part_length)
        length += part_length
    file.write(_LAST_BLOCK + struct.pack("<II", checksum, length % 2**32))


def write_gzip_arrays(file: BinaryIO, *arrays: np.ndarray) -> None:
    """Write the bytes of contiguous arrays, one after another."""
    flat = [array.reshape(-1).view(np.uint8) for array in arrays]
    parts = [a[at : at + PIECE_BYTES] for a in flat for at in range(0, a.size, PIECE_BYTES)]
    write_gzip(file, parts.__getitem__, len(parts))


def _deflated(piece: Piece, pieces: int) -> Iterator[tuple[bytes, int, int]]:
    """Deflate blocks that end on a byte and so can be joined, with their data's CRC and length."""

    def pack(first: int) -> tuple[bytes, int, int]:
        packer = isal_zlib.compressobj(1, wbits=-15)
        packed, checksum, length = [], 0, 0
        for number in range(first, min(first + _PIECES_PER_TASK, pieces)):
            data = piece(number)
            checksum = isal_zlib.crc32(data.data, checksum)
            length += data.nbytes
            packed.append(packer.compress(data.data))
        return b"".join([*packed, packer.flush(isal_zlib.Z_FULL_FLUSH)]), checksum, length

    tasks = range(0, pieces, _PIECES_PER_TASK)
    for start in range(0, len(tasks), _TASKS_AT_ONCE):
        yield from thread_map(pack, tasks[start : start + _TASKS_AT_ONCE])
