"""Keep the scanned region in a saved file's comments, since no format has a place for it."""

import zlib
from base64 import b64decode, b64encode
from contextlib import suppress
from dataclasses import replace

import numpy as np

from voxbayes.io.arrays import writable
from voxbayes.io.scan import Scan
from voxbayes.volume import Volume

Comments = dict[str, str]
_NAME = "voxbayes_scanned_v1_"
_LINE_LENGTH = 4000  # MetaImage readers have fixed buffers


def scanned_comments(volume: Volume) -> Comments:
    """The voxels' checksum and one bit for each, deflated, in numbered lines of Base64."""
    if volume.scanned is None or volume.scanned.all():
        return {}
    text = b64encode(zlib.compress(_checksum(volume) + np.packbits(volume.scanned).tobytes()))
    starts = range(0, len(text), _LINE_LENGTH)
    return {f"{_NAME}{at:010}": text[at : at + _LINE_LENGTH].decode() for at in starts}


def with_scanned(scan: Scan, comments: Comments) -> Scan:
    """Restore the region, unless another program has changed the voxels and kept the comments."""
    text = "".join(comments[name] for name in sorted(comments) if name.startswith(_NAME))

    def read(frame: int) -> Volume:
        volume = scan.read(frame)
        size = volume.voxels.size
        with suppress(ValueError, zlib.error):
            data = zlib.decompressobj().decompress(b64decode(text), size // 8 + 16)
            if data[:4] == _checksum(volume):
                bits = np.unpackbits(np.frombuffer(data, np.uint8, -(-size // 8), 4), count=size)
                return replace(volume, scanned=bits.view(bool).reshape(volume.shape))
        return volume

    return replace(scan, read=read) if text else scan


def _checksum(volume: Volume) -> bytes:
    of_shape = zlib.crc32(str(list(map(int, volume.shape))).encode())
    return zlib.crc32(writable(volume.voxels).data, of_shape).to_bytes(4, "little")
