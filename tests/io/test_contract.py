"""What every reader and writer promises."""

import re
import subprocess
import sys

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk

from voxbayes import Grid, Volume, VoxbayesError, load, save
from voxbayes.io import WRITE_SUFFIXES, describe

from . import worlds
from .writers import WRITERS

every_reader = pytest.mark.parametrize("writer", WRITERS, ids=lambda writer: writer.name)
every_writer = pytest.mark.parametrize("suffix", WRITE_SUFFIXES)


def data_file(path):
    """The largest file of an input, which holds its voxels."""
    files = [file for file in path.parent.rglob("*") if file.is_file() and file.suffix != ".mat"]
    if path.suffix in (".nhdr", ".mhd", ".hdr", ".img") or path.name == "DICOMDIR":
        files = [file for file in files if file.suffix in (".raw", ".img", "") and file != path]
        return max(files or [path], key=lambda file: file.stat().st_size)
    return path if path.is_file() else max(files, key=lambda file: file.stat().st_size)


@every_reader
def test_voxels_and_geometry_are_right_under_any_path(writer, tmp_path):
    writer.file_in(tmp_path / "plain")
    folder = (tmp_path / "plain").rename(tmp_path / "Zoë's 超音波 scans")
    path = folder / writer.name
    if path.suffix:
        path = path.rename(path.with_name(path.name.upper()))
    volume, about, expected = load(path), describe(path), writer.scan()
    worlds.assert_same_scan(volume, expected)
    np.testing.assert_array_equal(worlds.points(about.grid), worlds.points(volume.grid))
    assert (volume.grid.oriented, volume.grid.unit) == (expected.grid.oriented, expected.grid.unit)
    assert (about.orientation is not None, about.frames) == (expected.grid.oriented, 1)
    assert volume.voxels.flags.writeable
    assert not re.search("(?i)canary|zoë|4711|1981|2024", " ".join([*about.lines(), *volume.notes]))


@every_reader
@pytest.mark.parametrize("kept", [0.3, 0.9])
@pytest.mark.parametrize("read", [load, describe])
def test_a_cut_off_file_is_refused_by_name(writer, kept, read, tmp_path, capfd):
    path = writer.file_in(tmp_path)
    file = data_file(path)
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * kept)])
    with pytest.raises(VoxbayesError, match=rf"{re.escape(writer.name)}.*cut off"):
        read(path)
    assert capfd.readouterr().err == ""


@every_writer
@pytest.mark.parametrize("mirrored", [False, True])
def test_other_programs_find_a_saved_scan_in_its_place(suffix, mirrored, tmp_path):
    volume = worlds.scan(direction=worlds.OBLIQUE * (1, -1 if mirrored else 1, 1))
    save(volume, path := tmp_path / f"out{suffix}")
    worlds.assert_same_scan(load(path), volume)
    image = sitk.ReadImage(str(path))
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), volume.voxels)
    place = image.TransformIndexToPhysicalPoint((8, 5, 3))
    np.testing.assert_allclose(place, volume.grid.to_world((3, 5, 8)), atol=1e-3)
    if ".nii" in suffix:
        for affine in (nibabel.load(path).get_qform(), nibabel.load(path).get_sform()):
            np.testing.assert_allclose(affine, worlds.ras_affine(volume.grid), atol=1e-3)
    if suffix in (".nrrd", ".nhdr"):
        np.testing.assert_array_equal(nrrd.read(str(path))[0].T, volume.voxels)


@every_writer
@pytest.mark.parametrize(
    "dtype", ["u1", "i1", ">u2", ">i4", "u4", "i8", "u8", "f2", ">f4", "f8", "?"]
)
def test_any_number_type_survives(suffix, dtype, tmp_path):
    save(worlds.voxels(dtype), path := tmp_path / f"out{suffix.upper()}")
    np.testing.assert_array_equal(load(path).voxels, worlds.voxels(dtype))


@every_writer
@pytest.mark.parametrize("shape", [(7, 9), worlds.SHAPE])
@pytest.mark.parametrize("spacing", [None, 0.3])
def test_made_up_geometry_stays_made_up(suffix, shape, spacing, tmp_path):
    save(worlds.voxels(shape=shape), path := tmp_path / f"out{suffix}", spacing=spacing)
    grid = load(path).grid
    assert (grid.shape, grid.oriented, grid.unit) == (shape, False, "mm" if spacing else "voxel")
    assert sitk.ReadImage(str(path)).GetSize() == shape[::-1]


@every_writer
def test_a_tilted_slice_keeps_its_place(suffix, tmp_path):
    grid = Grid((7, 9), worlds.SPACING[1:], worlds.ORIGIN, worlds.OBLIQUE[:, 1:], oriented=True)
    save(picture := Volume(worlds.voxels(shape=(7, 9)), grid), path := tmp_path / f"out{suffix}")
    worlds.assert_same_scan(load(path), picture)
    assert load(path).grid.oriented


@every_writer
@pytest.mark.parametrize("shape", [(7, 9), (50, 61, 67)])
def test_what_was_not_scanned_stays_outside_the_scan(suffix, shape, tmp_path):
    scanned = np.random.default_rng(0).random(shape) > 0.3
    voxels = worlds.voxels("u1", shape) // 20 * scanned  # black inside the scan too
    save(Volume(voxels, scanned=scanned), path := tmp_path / f"out{suffix}")
    np.testing.assert_array_equal(load(path).scanned, scanned)
    np.testing.assert_array_equal(load(path).voxels, voxels)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(sitk.ReadImage(path)), voxels)
    if ".nii" in suffix:
        np.testing.assert_array_equal(nibabel.load(path).dataobj, voxels.T)


def test_the_scanned_region_is_dropped_when_another_program_changes_the_voxels(tmp_path):
    voxels = worlds.voxels()
    save(Volume(voxels, scanned=voxels > 50), path := str(tmp_path / "a.nrrd"))
    array, header = nrrd.read(path)
    nrrd.write(path, array, header)
    np.testing.assert_array_equal(load(path).scanned, voxels > 50)
    nrrd.write(path, array[::-1], header)
    assert load(path).scanned is None


@pytest.mark.parametrize(
    ("suffix", "libraries"), [(".nrrd", {"nrrd"}), (".nii.gz", {"nibabel"}), (".mha", set())]
)
def test_only_the_formats_own_library_is_imported(suffix, libraries, tmp_path):
    save(worlds.scan(), path := tmp_path / f"a{suffix}")
    code = "import sys, voxbayes.io as io; io.describe(sys.argv[1]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", f"{code}; import pydicom", path])
    readers = {"nrrd", "nibabel", "pydicom", "tifffile", "imagecodecs", "PIL", "vtkmodules"}
    assert readers & set(modules.decode().split()) == libraries
