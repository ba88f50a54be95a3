"""Analyze 7.5 and FreeSurfer's MGH, through nibabel."""

from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.arrays import COLOUR, FRAME, SPACE, array_scan
from voxbayes.io.files import head_of
from voxbayes.io.nifti import partner
from voxbayes.io.payload import Payload
from voxbayes.io.placement import RAS_TO_LPS, Placement
from voxbayes.io.scan import Scan


def open_analyze(path: Path) -> Scan:
    """Analyze has no trustworthy orientation, unless SPM has left a `.mat` file beside it."""
    head, _ = head_of(path)
    header = nibabel.Spm2AnalyzeHeader(head[:348], check=False)
    data = partner(path, ".img")
    encoding = "raw" if data.suffix.lower() == ".img" else head_of(data)[1]
    placement = Placement.upright(np.abs(header.get_zooms()[:3])[::-1], "Analyze pixdim")
    if matrix := _spm_matrix(path):
        files = nibabel.Spm2AnalyzeImage.make_file_map(
            {"header": str(path), "image": str(data), "mat": str(matrix)}
        )
        placement = _placed(nibabel.Spm2AnalyzeImage.from_file_map(files).affine, "SPM .mat file")
    return _scan("Analyze 7.5", header, data, encoding, placement)


def open_mgh(path: Path) -> Scan:
    head, encoding = head_of(path)
    header = nibabel.freesurfer.mghformat.MGHHeader(head[:90], check=False)
    placement = _placed(header.get_affine(), "MGH header") if header["goodRASFlag"] else None
    return _scan("FreeSurfer MGH", header, path, encoding, placement or Placement.unknown(3))


def _spm_matrix(header: Path) -> Path | None:
    try:
        return partner(header, ".mat")
    except VoxbayesError:
        return None


def _placed(affine: np.ndarray, source: str) -> Placement:
    lps = affine[:3] * RAS_TO_LPS[:, None]
    return Placement(lps[:, 2::-1], lps[:, 3], source, oriented=True)


def _scan(name: str, header: Any, data: Path, encoding: Any, placement: Placement) -> Scan:
    shape, dtype = tuple(map(int, header.get_data_shape()[::-1])), header.get_data_dtype()
    roles = FRAME * (len(shape) - 3) + SPACE * min(len(shape), 3)
    if dtype.names:
        shape, roles, dtype = (*shape, len(dtype.names)), roles + COLOUR, np.dtype(np.uint8)
    slope, intercept = header.get_slope_inter()
    payload = Payload(((data, 0),), shape, dtype, encoding, int(header.get_data_offset()))
    return array_scan(name, payload, roles, placement, rescale=(slope or 1, intercept or 0))
