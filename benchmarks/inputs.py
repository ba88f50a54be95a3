"""The benchmark's scans, made from the project's own samples, and the same scan in each format."""

import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace

import numpy as np
import SimpleITK as sitk
import tifffile
from PIL import Image
from pydicom import uid
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkIOXML import vtkXMLImageDataWriter

import voxbayes
from voxbayes import Volume
from voxbayes.samples import fetus
from voxbayes.samples.angiogram import angiogram
from voxbayes_app import render

TREE_SIDE = 128
"""A tree gains no branches with more voxels, so a larger angiogram is tiled from one this size."""
ITK_FORMATS = (
    "DICOM series",
    "NIfTI",
    "NIfTI, gzip",
    "NRRD, gzip",
    "MetaImage, zlib",
    "legacy VTK",
)


def tiled(volume: Volume, shape: tuple[int, ...]) -> Volume:
    """Mirrored copies side by side, which leave no seams."""
    growth = [(0, max(0, new - old)) for new, old in zip(shape, volume.shape, strict=True)]
    voxels = np.pad(volume.voxels, growth, "symmetric")[tuple(map(slice, shape))]
    return Volume(voxels, replace(volume.grid, shape=shape))


class Case:
    """A scan as an NRRD file, opened for one job, with a folder for whatever is made of it."""

    def __init__(self, job: str, volume: Volume, folder: Path) -> None:
        self.job, self.folder, self.path = job, folder, folder / "scan.nrrd"
        voxbayes.save(volume, self.path)
        _, self.study = render.open_input(self.path)
        modality = "ultrasound" if job == "boundaries" else "angiography"
        self.scene = render.default_scene(self.study, modality)
        self._unfinished = self.study

    def compute(self) -> None:
        self.study = render.complete(self._unfinished, self.scene)

    def finished(self) -> render.Study:
        if self.study.missing(self.scene):
            self.compute()
        return self.study


class Bench:
    """The simulated cases of one size, each made on first use."""

    def __init__(self, shape: tuple[int, ...], folder: Path) -> None:
        self.shape, self.folder = shape, folder

    @cached_property
    def echo(self) -> Case:
        return Case("boundaries", fetus(self.shape).volume, self.folder / "echo")

    @cached_property
    def tree(self) -> Case:
        volume = tiled(angiogram(min(*self.shape, TREE_SIDE)).volume, self.shape)
        return Case("vessels", volume, self.folder / "tree")


def write_formats(volume: Volume, folder: Path) -> dict[str, Path]:
    """None of the files is written by voxbayes."""
    voxels = volume.voxels.astype(np.uint16)
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(volume.spacing[::-1].tolist())
    names = {
        "DICOM series": "series",
        "DICOM zip": "series.zip",
        "Enhanced DICOM": "enhanced.dcm",
        "Enhanced DICOM, JPEG-LS": "compressed.dcm",
        "Philips QLAB": "qlab.dcm",
        "Philips Affiniti": "affiniti.dcm",
        "GE Kretz, scan-converted": "a.vol",
        "NIfTI": "a.nii",
        "NIfTI, gzip": "b.nii.gz",
        "NRRD, gzip": "a.nrrd",
        "MetaImage, zlib": "a.mha",
        "legacy VTK": "a.vtk",
        "VTI, zlib": "a.vti",
        "TIFF stack": "a.tif",
        "PNG slices": "slices",
        "NumPy": "a.npy",
        "raw": "a.raw",
    }
    # Apart, since naming one DICOM file opens its neighbours' headers too.
    paths = {row: folder / str(number) / name for number, (row, name) in enumerate(names.items())}
    for path in paths.values():
        path.parent.mkdir(parents=True)
    for name in ITK_FORMATS[1:]:
        sitk.WriteImage(image, paths[name], useCompression="," in name, compressionLevel=1)
    tifffile.imwrite(paths["TIFF stack"], voxels, photometric="minisblack")
    np.save(paths["NumPy"], voxels)
    voxels.tofile(paths["raw"])
    _write_vti(voxels, paths["VTI, zlib"])
    _write_dicoms(volume, paths)
    paths["PNG slices"].mkdir()
    for number, picture in enumerate(voxels):
        Image.fromarray(picture).save(paths["PNG slices"] / f"{number}.png", compress_level=1)
    return paths


def _write_vti(voxels: np.ndarray, path: Path) -> None:
    image = vtkImageData(dimensions=voxels.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(voxels.ravel()))
    writer = vtkXMLImageDataWriter(file_name=str(path), compression_level=1)
    writer.SetInputData(image)
    writer.Write()


def _write_dicoms(volume: Volume, paths: dict[str, Path]) -> None:
    """With the builders that the tests use."""
    build = SimpleNamespace(**run_path(str(Path(__file__).parents[1] / "tests/io/dicoms.py")))
    series = build.slices(Volume(volume.voxels.astype(np.uint16), volume.grid))
    build.write_all(series, paths["DICOM series"])
    shutil.make_archive(str(paths["DICOM zip"].with_suffix("")), "zip", paths["DICOM series"])

    item, first = build.item, series[0]
    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=first.ImageOrientationPatient)],
        PixelMeasuresSequence=[item(PixelSpacing=first.PixelSpacing)],
    )
    places = [item(ImagePositionPatient=one.ImagePositionPatient) for one in series]
    enhanced = build.image(
        volume.voxels.astype(np.uint16),
        uid.EnhancedMRImageStorage,
        SharedFunctionalGroupsSequence=[shared],
        PerFrameFunctionalGroupsSequence=[item(PlanePositionSequence=[place]) for place in places],
    )
    build.write(enhanced, paths["Enhanced DICOM"])
    enhanced.compress(uid.JPEGLSLossless)
    build.write(enhanced, paths["Enhanced DICOM, JPEG-LS"])
    build.write(build.qlab([volume]), paths["Philips QLAB"])
    build.write(build.affiniti(volume), paths["Philips Affiniti"])
    depth = round(volume.voxels.size ** (1 / 3))  # converts to about as many voxels as the scan
    beams = (depth // 2, depth // 2, depth)
    sweep, _ = build.kretz_sweep(lambda points: 1 + np.abs(points[..., 0]) % 250, beams)
    paths["GE Kretz, scan-converted"].write_bytes(sweep)
