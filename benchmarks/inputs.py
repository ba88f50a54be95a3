"""The benchmark's scans, made from the project's own samples, and the same scan in each format."""

import shutil
from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pydicom
import SimpleITK as sitk
import tifffile
from PIL import Image
from pydicom.uid import MRImageStorage, generate_uid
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
    """Each file is written by a library, and not by voxbayes."""
    folder.mkdir()
    voxels = volume.voxels.astype(np.uint16)
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(volume.spacing[::-1].tolist())
    paths = {
        "DICOM series": folder / "series",
        "DICOM zip": folder / "series.zip",
        "NIfTI": folder / "a.nii",
        "NIfTI, gzip": folder / "b.nii.gz",
        "NRRD, gzip": folder / "a.nrrd",
        "MetaImage, zlib": folder / "a.mha",
        "legacy VTK": folder / "a.vtk",
        "VTI, zlib": folder / "a.vti",
        "TIFF stack": folder / "a.tif",
        "PNG slices": folder / "slices",
        "NumPy": folder / "a.npy",
        "raw": folder / "a.raw",
    }
    for name in ITK_FORMATS[1:]:
        sitk.WriteImage(image, paths[name], useCompression="," in name, compressionLevel=1)
    tifffile.imwrite(paths["TIFF stack"], voxels, photometric="minisblack")
    np.save(paths["NumPy"], voxels)
    voxels.tofile(paths["raw"])
    _write_vti(voxels, paths["VTI, zlib"])
    _write_series(voxels, volume.spacing, paths["DICOM series"])
    shutil.make_archive(str(folder / "series"), "zip", paths["DICOM series"])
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


def _write_series(voxels: np.ndarray, spacing: np.ndarray, folder: Path) -> None:
    folder.mkdir()
    header = pydicom.Dataset()
    header.SOPClassUID, header.Modality = MRImageStorage, "MR"
    header.StudyInstanceUID, header.SeriesInstanceUID = generate_uid(), generate_uid()
    header.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
    header.PixelSpacing = spacing[1:].round(5).tolist()
    for number, picture in enumerate(voxels):
        header.InstanceNumber = number + 1
        header.ImagePositionPatient = [0, 0, round(number * spacing[0], 5)]
        header.set_pixel_data(picture, "MONOCHROME2", 16)
        header.save_as(folder / f"{number:04}.dcm", enforce_file_format=True)
