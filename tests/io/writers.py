"""Every readable format, written by another library or from its specification."""

import shutil
import struct
from dataclasses import dataclass
from functools import partial

import nibabel
import nrrd
import numpy as np
import SimpleITK as sitk
import tifffile
from PIL import Image
from pydicom import uid
from pydicom.fileset import FileSet
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkIOXML import vtkXMLImageDataWriter

from voxbayes import Grid, Volume

from . import dicoms, worlds


@dataclass
class Writer:
    """`keeps` is the most that the format holds: patient, axes, origin, spacing or nothing."""

    name: str
    write: object
    keeps: str = "patient"
    dtype: str = "int16"
    spacing: tuple = tuple(worlds.SPACING)

    def scan(self):
        level = ["nothing", "spacing", "origin", "axes", "patient"].index(self.keeps)
        grid = Grid(
            worlds.SHAPE,
            self.spacing if level else np.ones(3),
            worlds.ORIGIN * (level >= 2),
            worlds.OBLIQUE if level >= 3 else worlds.UPRIGHT,
            "given" if level else "none",
            oriented=level == 4,
        )
        return Volume(worlds.voxels(self.dtype), grid)

    def file_in(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.write(self.scan(), folder / self.name)
        return folder / self.name


def by_itk(volume, path, compress=True):
    image = sitk.GetImageFromArray(volume.voxels)
    image.SetSpacing(volume.spacing[::-1])
    image.SetOrigin(volume.grid.origin)
    image.SetDirection(volume.grid.direction[:, ::-1].ravel())
    sitk.WriteImage(image, str(path), compress)


def by_nibabel(volume, path, kind=nibabel.Nifti1Image):
    kind(volume.voxels.T, worlds.ras_affine(volume.grid)).to_filename(path)


def qform_in_metres(volume, path):
    image = nibabel.Nifti1Image(volume.voxels.T, None, nibabel.Nifti1Header(endianness=">"))
    image.set_qform(np.diag([1e-3, 1e-3, 1e-3, 1]) @ worlds.ras_affine(volume.grid), 1)
    image.header.set_xyzt_units("meter")
    image.to_filename(path)


def by_pynrrd(volume, path, space="RAS", unit=1.0, **header):
    flip = np.array({"RAS": (-1, -1, 1), "left-anterior-superior": (1, -1, 1)}[space]) / unit
    steps = (volume.grid.direction * volume.spacing).T[::-1] * flip
    geometry = {
        "space": space,
        "space directions": steps,
        "space origin": volume.grid.origin * flip,
    }
    nrrd.write(str(path), volume.voxels.T, {**geometry, **header})


def nrrd_slice_files(volume, path):
    for z, pixels in enumerate(volume.voxels):
        pixels.astype(">i2").tofile(path.with_name(f"part{z + 8:03}.raw"))
    path.write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9 7 5\nspacings: 0.5 0.75 2.5\n"
        "endian: big\nencoding: raw\ndata file: part%03d.raw 8 12 1\n",
        newline="\r\n",
    )


def metaimage_list(volume, path):
    for z, pixels in enumerate(volume.voxels):
        path.with_name(f"slice é {z}.raw").write_bytes(b"abc" + pixels.astype(">i2").tobytes())
    path.write_text(
        "NDims = 3\nDimSize = 9 7 5\nElementSize = 0.5 0.75 2.5\nElementType = MET_SHORT\n"
        "ElementByteOrderMSB = True\nHeaderSize = -1\nElementDataFile = LIST\n"
        + "".join(f"slice é {z}.raw\n" for z in range(5)),
        encoding="utf-8",
    )


def vti(volume, path):
    image, grid = vtkImageData(), volume.grid
    image.SetExtent(2, 10, 0, 6, -1, 3)
    image.SetSpacing(grid.spacing[::-1])
    image.SetOrigin(grid.to_world((1, 0, -2)))
    image.SetDirectionMatrix(grid.direction[:, ::-1].ravel())
    image.GetPointData().SetScalars(numpy_to_vtk(volume.voxels.ravel()))
    writer = vtkXMLImageDataWriter()
    writer.SetInputData(image)
    writer.SetFileName(str(path))
    writer.Write()


def imagej(volume, path):
    dz, dy, dx = volume.spacing * 1000
    metadata = {"axes": "ZYX", "spacing": dz, "unit": "micron"}
    tifffile.imwrite(
        path, volume.voxels, imagej=True, resolution=(1 / dx, 1 / dy), metadata=metadata
    )


def ome(volume, path):
    sizes = {f"PhysicalSize{a}": 1000 * step for a, step in zip("ZYX", volume.spacing, strict=True)}
    tifffile.imwrite(
        path, volume.voxels, ome=True, compression="lzw", metadata={"axes": "ZYX", **sizes}
    )


def tiff_pages(volume, path):
    for pixels in volume.voxels:
        tifffile.imwrite(path, pixels, append=True)


def png_slices(volume, path):
    path.mkdir()
    for z, pixels in enumerate(volume.voxels):
        Image.fromarray(pixels).save(path / f"slice {z + 8}.PNG")


def classic(volume, path, syntax=uid.ExplicitVRLittleEndian):
    datasets = dicoms.slices(volume)
    for dataset in datasets:
        if syntax.is_compressed:
            dataset.compress(syntax)
        else:
            dataset.file_meta.TransferSyntaxUID = syntax
    dicoms.write_all(datasets, path)


def zipped(volume, path):
    classic(volume, path.with_name("tree") / "study" / "series")
    shutil.make_archive(str(path.with_suffix("")), "zip", path.with_name("tree"))


def dicomdir(volume, path):
    files = FileSet()
    for dataset in dicoms.slices(volume, StudyTime="1200", StudyID="1", SeriesNumber=1):
        dataset.SpecificCharacterSet, dataset.PatientName = "ISO_IR 100", "Canary"
        files.add(dataset)
    files.write(path.parent)


def cartesian_kretz(volume, path):
    path.write_bytes(dicoms.kretz(volume.voxels, {(0x10, 0x22): struct.pack("<d", 0.4)}))


def one_file(build):
    return lambda volume, path: dicoms.write(build([volume]), path)


WRITERS = [
    Writer("itk.nrrd", by_itk),
    Writer("itk.nhdr", partial(by_itk, compress=False)),
    Writer("bzip2.nrrd", partial(by_pynrrd, encoding="bzip2")),
    Writer("text.nrrd", partial(by_pynrrd, space="left-anterior-superior", encoding="ascii")),
    Writer("microns.nrrd", partial(by_pynrrd, unit=1e-3, **{"space units": ["um"] * 3})),
    Writer("pattern.nhdr", nrrd_slice_files, "spacing"),
    Writer("itk.nii.gz", by_itk),
    Writer("one.nii", by_nibabel),
    Writer("two.nii", partial(by_nibabel, kind=nibabel.Nifti2Image)),
    Writer("pair.img", partial(by_nibabel, kind=nibabel.Nifti1Pair)),
    Writer("qform.nii", qform_in_metres),
    Writer("analyze.hdr", partial(by_nibabel, kind=nibabel.AnalyzeImage), "spacing"),
    Writer("spm.hdr", partial(by_nibabel, kind=nibabel.Spm2AnalyzeImage)),
    Writer("surfer.mgz", partial(by_nibabel, kind=nibabel.MGHImage)),
    Writer("itk.mha", by_itk),
    Writer("itk.mhd", partial(by_itk, compress=False)),
    Writer("list.mhd", metaimage_list, "spacing"),
    Writer("itk.vtk", by_itk, "origin"),
    Writer("image.vti", vti, "axes"),
    Writer("imagej.tif", imagej, "spacing", "uint16"),
    Writer("stack.ome.tif", ome, "spacing"),
    Writer("pages.tiff", tiff_pages, "nothing"),
    Writer("slices", png_slices, "nothing", "uint16"),
    Writer("c.npy", lambda volume, path: np.save(path, volume.voxels[..., None]), "nothing"),
    Writer("f.npy", lambda v, path: np.save(path, np.asfortranarray(v.voxels, ">f4")), "nothing"),
    Writer("explicit", classic),
    Writer("implicit", partial(classic, syntax=uid.ImplicitVRLittleEndian)),
    Writer("deflated", partial(classic, syntax=uid.DeflatedExplicitVRLittleEndian)),
    Writer("rle", partial(classic, syntax=uid.RLELossless)),
    Writer("series.zip", zipped),
    Writer("DICOMDIR", dicomdir),
    Writer("enhanced.dcm", one_file(dicoms.enhanced)),
    Writer("volume.dcm", one_file(dicoms.enhanced_ultrasound), "axes", "uint8"),
    Writer("qlab.dcm", one_file(dicoms.qlab), "spacing", "uint8"),
    Writer("affiniti.dcm", one_file(lambda v: dicoms.affiniti(v[0])), "spacing", "uint8"),
    Writer("cartesian.vol", cartesian_kretz, "spacing", "uint8", (0.4, 0.4, 0.4)),
]
BY_NAME = {writer.name: writer for writer in WRITERS}
