"""Recognise a file by its content, and hand it to its reader, which is imported only then."""

from collections.abc import Callable
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from voxbayes.errors import VoxbayesError
from voxbayes.io.metaimage import is_metaimage
from voxbayes.io.nifti import head_of, is_nifti, partner
from voxbayes.io.scan import Scan


@dataclass(frozen=True)
class Format:
    name: str
    suffixes: tuple[str, ...]
    recognises: Callable[[bytes], bool]
    reader: str

    def open(self, path: Path) -> Scan:
        module, function = self.reader.split(":")
        return getattr(import_module(f"voxbayes.io.{module}"), function)(path)


def _starts(*signatures: bytes) -> Callable[[bytes], bool]:
    return lambda head: head.startswith(signatures)


def _is_vtk(head: bytes) -> bool:
    return head.lstrip()[:14].lower() == b"# vtk datafile" or b"<VTKFile" in head


FORMATS = (
    Format("NIfTI", (".nii", ".nii.gz", ".hdr", ".img"), is_nifti, "nifti:open_nifti"),
    Format("NRRD", (".nrrd", ".nhdr"), _starts(b"NRRD"), "nrrd:open_nrrd"),
    Format("VTK", (".vtk", ".vti"), _is_vtk, "vtk:open_vtk"),
    Format("NumPy", (".npy",), _starts(b"\x93NUMPY"), "raw:open_npy"),
    Format(
        "picture",
        (".png", ".jpg", ".jpeg", ".bmp"),
        _starts(b"\x89PNG", b"\xff\xd8\xff", b"BM"),
        "pictures:open_picture",
    ),
    Format("MetaImage", (".mha", ".mhd"), is_metaimage, "metaimage:open_metaimage"),
)
READ_SUFFIXES = tuple(dict.fromkeys(suffix for format in FORMATS for suffix in format.suffixes))


def open_path(path: Path, series: int | None) -> Scan:
    if path.name.lower().endswith((".img", ".img.gz")):
        path = partner(path, ".hdr")
    head, _ = head_of(path)
    for format in FORMATS:
        if format.recognises(head):
            return format.open(path)
    raise VoxbayesError("its format is not one that voxbayes reads")
