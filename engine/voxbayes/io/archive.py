"""A zip is unpacked into a private temporary folder, which lasts as long as the reading."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from shutil import disk_usage

from voxbayes.errors import VoxbayesError
from voxbayes.io.files import MAX_FILES
from voxbayes.memory import GIB

MAX_UNPACKED_BYTES = 2 * GIB
_DATA_SUFFIXES = (".raw", ".zraw", ".img", ".gz", ".bz2", ".mat")


def unpack(path: Path, folder: Path, is_scan: Callable[[bytes], bool]) -> None:
    """Write the members that are scans, or the data of one, into `folder`."""
    try:
        archive = zipfile.ZipFile(path)
    except zipfile.BadZipFile:
        raise VoxbayesError(
            "the zip is cut off or corrupt: its table of contents is lost"
        ) from None

    def wanted(member: zipfile.ZipInfo) -> bool:
        with archive.open(member) as file:
            return member.filename.lower().endswith(_DATA_SUFFIXES) or is_scan(file.read(1024))

    with archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        size = sum(member.file_size for member in members)
        if size > MAX_UNPACKED_BYTES or len(members) > MAX_FILES:
            raise VoxbayesError(
                f"the zip unpacks to {size / GIB:.1f} GiB in {len(members):,} files, and the limit "
                f"is {MAX_UNPACKED_BYTES // GIB} GiB or {MAX_FILES:,} files. Unpack it yourself "
                "and open the folder"
            )
        if size > disk_usage(folder).free:
            raise VoxbayesError(f"there is no room in {folder.parent} to unpack the zip")
        if any(member.flag_bits & 1 for member in members):
            raise VoxbayesError("the zip has a password. Unpack it yourself and open the folder")
        try:
            # zipfile keeps paths inside the folder, and stops at each stated size.
            archive.extractall(folder, [member for member in members if wanted(member)])
        except NotImplementedError:
            raise VoxbayesError(
                "the zip's compression method is not supported. Unpack it yourself and open the "
                "folder"
            ) from None
