"""Look at files before choosing a reader."""

import os
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from voxbayes.errors import VoxbayesError
from voxbayes.io.payload import Encoding, companion, unpacked

MAX_FILES = 100_000
DICOM_SIGNATURE = (
    # With the standard preamble, or starting straight at its first group as old files do.
    rb".{128}DICM|\x02\0[\0-\x02]\0(UL|OB|UI)|\x08\0[\0-\x18]\0(..\0\0|[A-Z]{2})|\0\x08\0.[A-Z]{2}"
)
_HEAD_BYTES = 1024


def head_of(path: Path) -> tuple[bytes, Encoding]:
    """The first bytes of a file, unpacked if it is compressed as a whole, and how it is."""
    with path.open("rb", buffering=0) as file:
        head = file.read(_HEAD_BYTES)
    if not re.match(rb"\x1f\x8b\x08|BZh\d1AY", head):
        return head, "raw"
    encoding: Encoding = "bzip2" if head.startswith(b"BZh") else "gzip"
    head = b""
    for chunk in unpacked(path, 0, encoding):
        if len(head := head + chunk) >= _HEAD_BYTES:
            break
    return head[:_HEAD_BYTES], encoding


def head_or_nothing(path: Path) -> bytes:
    """For files that merely lie in a folder, and may be anything."""
    try:
        return head_of(path)[0]
    except (VoxbayesError, OSError):
        return b""


def partner(path: Path, suffix: str) -> Path:
    """The `.hdr` of an `.img` or the reverse; either may be compressed."""
    stem = (path.with_suffix("") if path.suffix.lower() in (".gz", ".bz2") else path).stem
    return companion(path, stem + suffix, f"{stem}{suffix}.gz", f"{stem}{suffix}.bz2")


def files_in(folder: Path, *, deep: bool = True) -> list[Path]:
    """The visible files in and below a folder, with 2 before 10."""
    files = list(islice(_walk(folder, deep), MAX_FILES + 1))
    if len(files) > MAX_FILES:
        raise VoxbayesError(f"its folder holds more than {MAX_FILES:,} files, which is the limit")
    return sorted(files, key=lambda path: re.sub(r"\d+", lambda n: n[0].zfill(20), str(path)))


def _walk(folder: Path, deep: bool) -> Iterator[Path]:
    with os.scandir(folder) as entries:
        visible = [entry for entry in entries if not entry.name.startswith((".", "__MACOSX"))]
    for entry in visible:
        if entry.is_file():
            yield folder / entry.name
        elif deep and entry.is_dir(follow_symlinks=False) and os.access(entry, os.R_OK | os.X_OK):
            yield from _walk(folder / entry.name, deep)
