"""Bad input gets the project's error, with the file and the cause."""

import gzip
import struct
import zipfile
from contextlib import suppress

import nibabel
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from voxbayes import VoxbayesError, load
from voxbayes.io import READ_SUFFIXES, describe

from . import dicoms, worlds
from .writers import BY_NAME


@pytest.mark.parametrize("suffix", READ_SUFFIXES)
@pytest.mark.parametrize(
    ("content", "cause"), [(b"", "empty"), (b"Dear colleague,\n" * 40, "misnamed|missing")]
)
def test_empty_and_foreign_files(suffix, content, cause, tmp_path):
    (path := tmp_path / f"scan{suffix}").write_bytes(content)
    with pytest.raises(VoxbayesError, match=f"scan{suffix}: .*({cause})"):
        load(path)


def test_nothing_there(tmp_path):
    for source, cause in ((tmp_path / "a.nii", "no such file"), (tmp_path, "holds no DICOM")):
        with pytest.raises(VoxbayesError, match=cause):
            load(source)


def test_a_mislabelled_file_is_told_what_it_is(tmp_path):
    path = BY_NAME["itk.nrrd"].file_in(tmp_path).rename(tmp_path / "a.nii")
    with pytest.raises(VoxbayesError, match="named as a NIfTI file but holds NRRD"):
        load(path)


def test_a_header_without_its_data_names_the_lost_file(tmp_path):
    path = BY_NAME["itk.mhd"].file_in(tmp_path)
    (tmp_path / "itk.raw").unlink()
    with pytest.raises(VoxbayesError, match=r"itk\.raw .* missing"):
        describe(path)


def test_a_wrong_checksum_is_noticed(tmp_path):
    data = bytearray(gzip.compress(BY_NAME["one.nii"].file_in(tmp_path).read_bytes(), 0))
    data[-100] ^= 1
    (tmp_path / "a.nii.gz").write_bytes(data)
    with pytest.raises(VoxbayesError, match="corrupt"):
        load(tmp_path / "a.nii.gz")


HUGE = {
    "a.nrrd": b"NRRD0004\ntype: float\ndimension: 3\nsizes: 9000 9000 9000\nencoding: gzip\n\n0",
    "a.mha": b"DimSize = 9000 9000 9000\nElementType = MET_INT\nElementDataFile = LOCAL\n",
    "a.vtk": b"# vtk DataFile Version 3.0\n\nBINARY\nDIMENSIONS 9000 9000 9000",
    "a.vti": b'<VTKFile type="ImageData"><ImageData WholeExtent="0 8999 0 8999 0 8999">',
    "a.vol": dicoms.kretz(
        np.zeros((1, 1, 1), "u1"), {(0xC000, n): struct.pack("<H", 9000) for n in (1, 2, 3)}
    ),
}


@pytest.mark.parametrize("name", [*HUGE, "a.nii"])
def test_a_claim_past_the_limit(name, tmp_path):
    header = nibabel.Nifti1Header()
    header.set_data_shape((9000, 9000, 9000))
    (tmp_path / name).write_bytes(HUGE.get(name, header.binaryblock))
    with pytest.raises(VoxbayesError, match="9000 x 9000 x 9000 voxels, and the limit"):
        load(tmp_path / name)


def test_a_scan_larger_than_free_memory(tmp_path, monkeypatch):
    monkeypatch.setattr("voxbayes.io.scan.available_bytes", lambda: 2**27)
    with (tmp_path / "a.raw").open("wb") as file:
        file.truncate(2**28)
    with pytest.raises(VoxbayesError, match="GiB of memory"):
        load(tmp_path / "a.raw", raw="1024x1024x256")


def test_a_zip_that_unpacks_past_the_limit(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("IM1", b"small")
        archive.filelist[0].file_size = 2**40
    with pytest.raises(VoxbayesError, match=r"unpacks to 1024\.0 GiB"):
        load(tmp_path / "a.zip")


def test_a_zip_leaves_nothing_behind(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("../up.nii", BY_NAME["one.nii"].file_in(tmp_path).read_bytes())
    worlds.assert_same_scan(load(tmp_path / "a.zip"), worlds.scan())
    assert not list(scratch.iterdir())


def test_a_pickle_is_never_loaded(tmp_path):
    np.save(tmp_path / "a.npy", np.full((3, 3), None))
    with pytest.raises(VoxbayesError, match="not numbers"):
        load(tmp_path / "a.npy")


MUTATED = (
    "itk.nrrd text.nrrd pattern.nhdr itk.nii.gz qform.nii two.nii analyze.hdr itk.mha list.mhd "
    "c.npy imagej.tif implicit rle series.zip enhanced.dcm volume.dcm qlab.dcm affiniti.dcm "
    "sweep.vol"
)
EDITS = st.tuples(
    st.integers(0, 2**16),
    st.one_of(
        st.binary(min_size=1, max_size=4), st.sampled_from([b"\xff" * 4, b"-", b"999", b"\0"])
    ),
    st.booleans(),
)


@pytest.mark.parametrize("name", MUTATED.split())
def test_mutated_bytes_give_a_volume_or_a_refusal(name, tmp_path):
    if name == "sweep.vol":
        stream, _ = dicoms.kretz_sweep(lambda places: places[..., 2], (4, 5, 6))
        (path := tmp_path / name).write_bytes(stream)
    else:
        path = BY_NAME[name].file_in(tmp_path)
    file = path / "IM0" if path.is_dir() else path
    original = file.read_bytes()

    @settings(max_examples=40, deadline=None)
    @given(st.lists(EDITS, min_size=1, max_size=3))
    def check(edits):
        data = bytearray(original)
        for at, new, insert in edits:
            at = at * 7919 % len(data)
            data[at : at + (0 if insert else len(new))] = new
        file.write_bytes(data)
        with suppress(VoxbayesError):
            volume = load(path)
            assert np.isfinite(volume.voxels).all()
            assert volume.voxels.shape == describe(path).shape

    check()
