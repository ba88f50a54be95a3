"""NIfTI-1 and -2, Analyze 7.5 and FreeSurfer's MGH. nibabel reads and writes the headers."""

import sys
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import COLOUR, FRAME, SPACE, array_scan, writable
from voxbayes.io.deflate import write_gzip_arrays
from voxbayes.io.files import head_of, partner
from voxbayes.io.payload import Payload
from voxbayes.io.placement import RAS_TO_LPS, Placement, as_written, mark, millimetres, padded
from voxbayes.io.scan import Scan
from voxbayes.io.scanned import Comments, with_scanned
from voxbayes.volume import Grid

# nibabel loads pydicom if it can, for a header extension that is not used here, which takes
# longer than all the rest of `voxbayes info`.
sys.modules.setdefault("pydicom", None)  # type: ignore[arg-type]
try:
    import nibabel
finally:
    if sys.modules["pydicom"] is None:
        del sys.modules["pydicom"]

_SECONDS = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
_CIFTI_INTENTS = range(3000, 3100)


def open_nifti(path: Path) -> Scan:
    head = head_of(path)[0]
    kind = nibabel.Nifti2Header if head[4:8] in (b"n+2\0", b"ni2\0") else nibabel.Nifti1Header
    header = _header(kind, head)
    if not 1 <= header["dim"][0] <= 7 or header["sizeof_hdr"] != kind.sizeof_hdr:
        raise VoxbayesError("its NIfTI header is cut off or corrupt")
    if header["intent_code"] in _CIFTI_INTENTS:
        raise VoxbayesError("it is a CIFTI file, which holds values on surfaces and no image")
    if header["magic"] == kind.pair_magic:
        path = partner(path, ".img")
    else:
        header.set_data_offset(max(header.get_data_offset(), kind.single_vox_offset))
    header["scl_inter"] = np.nan_to_num(header["scl_inter"], posinf=0, neginf=0)
    # Not `get_xyzt_units`, which refuses the stray bits that some writers leave here.
    length, time = (
        str(nibabel.nifti1.unit_codes.label.get(header["xyzt_units"] & bits)) for bits in (7, 56)
    )
    placement = _placement(header, millimetres(length) or 1)
    scan = _scan(
        "NIfTI-2" if kind is nibabel.Nifti2Header else "NIfTI-1",
        header,
        path,
        placement.with_mark(header["descrip"].item().decode("latin-1")),
        float(header["pixdim"][4]) * _SECONDS.get(time, 0),
    )
    extended = header.get_data_offset() > kind.single_vox_offset
    ours = extended and header["descrip"].item().startswith(b"voxbayes")
    return with_scanned(scan, _comments(header, path)) if ours else scan


def open_analyze(path: Path) -> Scan:
    """Analyze has no trustworthy orientation, unless SPM has left a `.mat` file beside it."""
    header, data = _header(nibabel.Spm2AnalyzeHeader, head_of(path)[0]), partner(path, ".img")
    try:
        files = {"header": path, "image": data, "mat": partner(path, ".mat")}
    except VoxbayesError:
        placement = Placement.upright(np.abs(header.get_zooms()[:3])[::-1], "Analyze pixdim")
    else:
        kind = nibabel.Spm2AnalyzeImage
        nibabel.imageglobals.logger.addFilter(silence := lambda _record: False)
        try:
            image = kind.from_file_map(kind.make_file_map({k: str(v) for k, v in files.items()}))
        finally:
            nibabel.imageglobals.logger.removeFilter(silence)
        placement = _placed(image.affine, "SPM .mat file")
    return _scan("Analyze 7.5", header, data, placement)


def open_mgh(path: Path) -> Scan:
    header = nibabel.freesurfer.mghformat.MGHHeader(head_of(path)[0][:90], check=False)
    placement = _placed(header.get_affine(), "MGH header") if header["goodRASFlag"] else None
    return _scan("FreeSurfer MGH", header, path, placement or Placement.unknown(3))


def write_nifti(path: Path, array: np.ndarray, grid: Grid, comments: Comments) -> None:
    array = writable(array)
    sizes, steps, origin = as_written(grid)
    affine = np.eye(4)
    affine[: len(sizes), : len(sizes)] = steps.T
    affine[:3, 3] = padded(origin)
    affine[:3] *= RAS_TO_LPS[:, None]
    header = (nibabel.Nifti1Header if max(sizes) < 2**15 else nibabel.Nifti2Header)(endianness="<")
    header.set_data_dtype(array.dtype)
    header.set_data_shape(sizes)
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm" if grid.unit == "mm" else "unknown")
    header["descrip"] = mark(grid)
    if comments:
        text = "".join(f"{name}={value}\n" for name, value in comments.items())
        header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", text.encode()))
    header.write_to(written := BytesIO())
    start = written.getvalue()
    with path.open("wb") as file:
        if path.suffix.lower() == ".gz":
            write_gzip_arrays(file, np.frombuffer(start, np.uint8), array)
        else:
            file.writelines([start, array.data])


def _header(kind: Any, head: bytes) -> Any:
    if len(head) < kind.sizeof_hdr:
        raise VoxbayesError("it is cut off inside its header")
    header = kind(head[: kind.sizeof_hdr], check=False)
    known: Any = nibabel.nifti1.data_type_codes.dtype.get(code := int(header["datatype"]))
    if known is None or not known.itemsize:
        raise VoxbayesError(f"its data type, {code}, is not supported")
    return header


def _comments(header: Any, path: Path) -> Comments:
    start = Payload(((path, 0),), (header.get_data_offset(),), np.dtype("u1"), head_of(path)[1])
    extensions = header.from_fileobj(BytesIO(start.read().data), check=False).extensions
    text = b"\n".join(extension.content for extension in extensions).decode("latin-1")
    return {name: value for name, _, value in (line.partition("=") for line in text.split())}


def _placement(header: Any, unit: float) -> Placement:
    """The sform if there is a usable one, else the qform, else the bare spacing."""
    sizes = np.array(header.get_data_shape()[:3])
    axes, pixdim, affine = len(sizes), header["pixdim"], header.get_sform()
    pixdim[:4] = -1 if pixdim[0] < 0 else 1, *np.nan_to_num(np.abs(pixdim[1:4]), posinf=0)
    long_axes = affine[:3, :axes][:, sizes > 1]
    if header["sform_code"] > 0 and np.isfinite(affine).all() and long_axes.any(axis=0).all():
        source = "NIfTI sform"
    elif header["qform_code"] > 0:
        # A half turn that was rounded to a few digits is longer than 1, which nibabel refuses.
        excess = sum(float(header[f"quatern_{part}"]) ** 2 for part in "bcd") - 1
        header.quaternion_threshold = max(1e-7, min(2 * excess, 0.01))
        affine, source = header.get_qform(), "NIfTI qform"
    else:
        return Placement.upright(pixdim[axes:0:-1].astype(float) * unit, "NIfTI pixdim")
    # Writers of 2D files fill in the same sform for a photograph as for an axial slice.
    return _placed(affine * unit, source, axes, axes == 3 or bool(affine[2, [0, 1, 3]].any()))


def _placed(affine: np.ndarray, source: str, axes: int = 3, oriented: bool = True) -> Placement:
    lps = affine[:3] * RAS_TO_LPS[:, None]
    return Placement(lps[:, axes - 1 :: -1], lps[:, 3], source, oriented)


def _scan(name: str, header: Any, data: Path, placement: Placement, seconds: float = 0) -> Scan:
    shape, dtype = tuple(map(int, header.get_data_shape()[::-1])), header.get_data_dtype()
    roles = FRAME * (len(shape) - 3) + SPACE * min(len(shape), 3)
    slope, intercept = (1, 0) if dtype.names else header.get_slope_inter()
    if dtype.names:
        shape, roles, dtype = (*shape, len(dtype.names)), roles + COLOUR, np.dtype(np.uint8)
    encoding = "raw" if data.suffix.lower() == ".img" else head_of(data)[1]
    payload = Payload(((data, 0),), shape, dtype, encoding, int(header.get_data_offset()))
    rescale = (slope or 1, intercept or 0)
    return array_scan(name, payload, roles, placement, frame_seconds=seconds, rescale=rescale)
