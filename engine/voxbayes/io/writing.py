"""`save`: a volume to NRRD, NIfTI or MetaImage, with nothing about the patient."""

from collections.abc import Callable, Iterable
from pathlib import Path

from numpy.typing import ArrayLike

from voxbayes.errors import VoxbayesError
from voxbayes.io.output import AnyPath, check_target, staged_file
from voxbayes.io.scanned import scanned_comments
from voxbayes.volume import Volume, as_volume

WRITE_SUFFIXES = (".nrrd", ".nhdr", ".nii", ".nii.gz", ".mha", ".mhd")


def check_save(path: AnyPath, *, overwrite: bool = False, inputs: Iterable[AnyPath] = ()) -> None:
    """Refuse now what `save` would refuse later."""
    if not Path(path).name.lower().endswith(WRITE_SUFFIXES):
        raise VoxbayesError(
            f"Cannot write {path}: the name must end in one of {', '.join(WRITE_SUFFIXES)}."
        )
    check_target(path, overwrite=overwrite, inputs=inputs)


def save(
    image: Volume | ArrayLike,
    path: AnyPath,
    *,
    overwrite: bool = False,
    spacing: ArrayLike | None = None,
    inputs: Iterable[AnyPath] = (),
) -> None:
    """Write the grey voxels, their geometry and the scanned region. The ending gives the format.

    Args:
        image: A `Volume`, or an array in (z, y, x) order.
        path: Ends in one of `WRITE_SUFFIXES`. Missing folders are made.
        overwrite: Whether an existing file may be replaced.
        spacing: Millimetres in array-axis order, for an array.
        inputs: Files and folders that must not be replaced even so.
    """
    volume, inputs = as_volume(image, spacing), tuple(inputs)
    check_save(path, overwrite=overwrite, inputs=inputs)
    with staged_file(path, overwrite=overwrite, inputs=inputs) as staged:
        _writer(staged.name.lower())(staged, volume.voxels, volume.grid, scanned_comments(volume))


def _writer(name: str) -> Callable[..., None]:
    """Imports only the library of that format."""
    if name.endswith((".nrrd", ".nhdr")):
        from voxbayes.io.nrrd import write_nrrd

        return write_nrrd
    if name.endswith((".mha", ".mhd")):
        from voxbayes.io.metaimage import write_metaimage

        return write_metaimage
    from voxbayes.io.nifti import write_nifti

    return write_nifti
