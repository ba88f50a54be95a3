"""Recognise an input by its content, and hand it to its reader, which is imported only then."""

import re
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from voxbayes.errors import VoxbayesError
from voxbayes.io.files import DICOM_SIGNATURE, files_in, head_of, head_or_nothing, partner
from voxbayes.io.scan import RAW_IMPORT, Scan, choose, naming
from voxbayes.io.screens import without_text


@dataclass(frozen=True)
class Format:
    """`signature` matches a file's first bytes; `reader` is "module:function"."""

    name: str
    suffixes: tuple[str, ...]
    signature: bytes
    reader: str = ""

    def open(self, path: Path) -> Scan:
        module, function = self.reader.split(":")
        return getattr(import_module(f"voxbayes.io.{module}"), function)(path)


_DICOM = Format("DICOM", (".dcm", ".dicom", ".ima"), DICOM_SIGNATURE)
_ZIP = Format("zip", (".zip",), rb"PK\x03\x04|PK\x05\x06")
_NIFTI = Format("NIfTI", (".nii", ".nii.gz"), rb".{344}n[+i]1\0|.{4}n[+i]2\0", "nifti:open_nifti")
_ANALYZE = Format(
    "Analyze",
    (".hdr", ".img", ".hdr.gz", ".img.gz"),
    rb"(\x5c\x01\0\0|\0\0\x01\x5c).{344}",
    "nifti:open_analyze",
)
_MGH = Format("MGH", (".mgz", ".mgh"), rb"\0\0\0\x01(\0\0..){4}\0\0\0[\0-\x0a]", "nifti:open_mgh")
_PICTURE = Format(
    "PNG, JPEG or BMP",
    (".png", ".jpg", ".jpeg", ".bmp"),
    rb"\x89PNG|\xff\xd8\xff|BM.{12}[\x0c-\x7c]\0\0\0",
    "pictures:open_picture",
)
_TIFF = Format("TIFF", (".tif", ".tiff"), rb"II[*+]\0|MM\0[*+]", "tiff:open_tiff")
_FORMATS = (
    _DICOM,
    Format("NRRD", (".nrrd", ".nhdr"), rb"(\xef\xbb\xbf)?NRRD", "nrrd:open_nrrd"),
    Format("VTK", (".vtk", ".vti"), rb"(?i:\s*# vtk datafile)|.{0,200}<VTKFile", "vtk:open_vtk"),
    Format("NumPy", (".npy",), rb"\x93NUMPY", "raw:open_npy"),
    Format("GE Kretz", (".vol",), rb"KRETZFILE", "kretz:open_kretz"),
    _ZIP,
    _PICTURE,
    _TIFF,
    _NIFTI,
    _ANALYZE,
    _MGH,
    Format(
        "MetaImage",
        (".mha", ".mhd"),
        rb"([^\0]*\n)?\W*(ObjectType|NDims|DimSize)\s*=",
        "metaimage:open_metaimage",
    ),
)
READ_SUFFIXES = tuple(suffix for format in _FORMATS for suffix in format.suffixes)
_KIN = ({_PICTURE, _TIFF}, {_NIFTI, _ANALYZE}, {_DICOM, _ANALYZE})  # may bear each other's names
_EXPORT = "Export it from the maker's software as a Cartesian volume in DICOM, NIfTI or NRRD"
_KNOWN_OTHERS = {
    ".mvl": f"it is a Samsung Medison volume, a closed format. {_EXPORT}. {RAW_IMPORT}",
    ".4dv": "it is a GE 4D View archive, a closed format. Save it there as an uncompressed .vol",
    ".mp4 .avi .mov .wmv .gif": "it is a video. Export the scan as DICOM, or as numbered pictures",
    ".mnc .par .rec .head .brik .v": "its format is not read; nibabel's nib-convert can read it",
    ".stl .ply .obj .vtp .vtu .gii": "it is a mesh, not a scan",
}


def open_path(path: Path, series: int | None, cleanup: ExitStack) -> Scan:
    """Open a file, folder or zip. What must last while the scan is read goes on `cleanup`."""
    if path.is_dir():
        return _open_folder(path, series)
    if _format_of(head_or_nothing(path)) is not _ZIP or path.suffix.lower() == ".img":
        return _open_file(path, series)
    from tempfile import TemporaryDirectory

    from voxbayes.io.archive import unpack

    _check_name(path, _ZIP)
    folder = Path(cleanup.enter_context(TemporaryDirectory(prefix="voxbayes-")))
    unpack(path, folder, lambda head: _format_of(head) not in (None, _ZIP))
    return _open_folder(folder, series)


def _open_file(path: Path, series: int | None) -> Scan:
    is_data = path.name.lower().endswith((".img", ".img.gz"))
    if is_data and _format_of(head_or_nothing(path)) is not _DICOM:
        path = partner(path, ".hdr")
    head, encoding = head_of(path)
    if (format := _format_of(head)) is None:
        raise VoxbayesError(_why_unknown(path, head))
    _check_name(path, format)
    if encoding != "raw" and format not in (_NIFTI, _ANALYZE, _MGH, _DICOM):
        raise VoxbayesError(f"it is a {format.name} file packed with {encoding}. Unpack it first")
    if format is _DICOM:
        from voxbayes.io.dicom.series import open_dicom

        return open_dicom(path, series)
    scan = format.open(path)
    return without_text(scan) if format in (_PICTURE, _TIFF) else scan


def _open_folder(folder: Path, series: int | None) -> Scan:
    formats = {path: _format_of(head_or_nothing(path)) for path in files_in(folder)}
    if dicoms := [path for path, format in formats.items() if format is _DICOM]:
        from voxbayes.io.dicom.series import open_files

        if scan := open_files(dicoms, series):
            return scan
    from voxbayes.io.slices import numbered_stacks

    # By name, so that an empty or corrupt slice is refused and not passed over.
    pictures = [path for path in formats if _named(path) in (_PICTURE, _TIFF)]
    volumes = [p for p, f in formats.items() if f not in (None, _DICOM, _ZIP, _PICTURE, _TIFF)]
    if stacks := numbered_stacks(pictures, _open_slice):
        return without_text(choose(stacks, series))
    if len(scans := volumes or pictures) == 1:
        with naming(scans[0]):
            return _open_file(scans[0], series)
    if scans:
        raise VoxbayesError(
            f"it holds {len(scans)} separate images, which are neither a DICOM series nor "
            "numbered slices. Open one of the files"
        )
    raise VoxbayesError("it holds no DICOM images, numbered slices or other scan")


def _open_slice(path: Path) -> Scan:
    head = head_or_nothing(path)
    if (format := _format_of(head)) not in (_PICTURE, _TIFF):
        raise VoxbayesError(_why_unknown(path, head))
    assert format is not None
    return format.open(path)


def _format_of(head: bytes) -> Format | None:
    return next((f for f in _FORMATS if re.match(f.signature, head, re.DOTALL)), None)


def _named(path: Path) -> Format | None:
    return next((f for f in _FORMATS if path.name.lower().endswith(f.suffixes)), None)


def _check_name(path: Path, format: Format) -> None:
    named = _named(path)
    wrapped = format is _DICOM and path.suffix.lower() == ".vol"
    if named and named is not format and {named, format} not in _KIN and not wrapped:
        raise VoxbayesError(
            f"it is named as a {named.name} file but holds {format.name} data. Rename it to end "
            f"in {' or '.join(format.suffixes[:3])}"
        )


def _why_unknown(path: Path, head: bytes) -> str:
    if not head:
        return "the file is empty"
    if head.startswith(b"version https://git-lfs"):
        return "it is a Git LFS pointer, not the data. Fetch the data with `git lfs pull`"
    if re.match(rb"(?i)\s*<(!doctype html|html)", head):
        return "it is a web page, not a scan; the download may have failed"
    if named := _named(path):
        return f"it does not start as a {named.name} file does: it is cut off, corrupt or misnamed"
    for suffixes, cause in _KNOWN_OTHERS.items():
        if path.suffix.lower() in suffixes.split():
            return cause
    return f"its format is not one that voxbayes reads. {RAW_IMPORT}"
