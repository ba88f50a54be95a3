"""Series, frames, uneven slices and pixel encodings."""

import gzip
from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydicom import uid
from pydicom.encaps import encapsulate

from voxbayes import Grid, Volume, VoxbayesError, load, save
from voxbayes.io import WRITE_SUFFIXES, SeveralSeriesError, describe
from voxbayes.io.dicom.image import Image
from voxbayes.io.dicom.pixels import decode
from voxbayes.io.stacking import Stacking

from . import dicoms, worlds

SCAN = worlds.scan()
TIMES = [Volume(worlds.voxels(seed=seed), SCAN.grid) for seed in range(3)]
PUBLIC = Path(pydicom.__file__).parent / "data" / "test_files"


def ramp_series(folder, depths, tilt=0.0):
    normal, down, _ = worlds.OBLIQUE.T
    positions = worlds.ORIGIN + np.outer(depths, normal + tilt * down)
    pictures = worlds.points(SCAN.grid)[0] - worlds.ORIGIN + positions[:, None, None]
    grid = Grid(pictures.shape[:3], worlds.SPACING, worlds.ORIGIN, worlds.OBLIQUE)
    volume = Volume(np.rint(worlds.ramp(pictures)).astype("i2"), grid)
    return load(dicoms.write_all(dicoms.slices(volume, positions), folder))


def assert_ramp(volume):
    inside = np.ones(volume.shape, bool) if volume.scanned is None else volume.scanned
    expected = worlds.ramp(worlds.points(volume.grid))
    np.testing.assert_allclose(volume.voxels[inside], expected[inside], atol=1.1)


def test_any_one_file_opens_its_series_among_strays(tmp_path):
    dicoms.write_all(dicoms.slices(SCAN), tmp_path)
    (tmp_path / "copy").write_bytes((tmp_path / "IM3").read_bytes())
    (tmp_path / "._IM1").write_bytes(b"\0\5\x16\7")
    (tmp_path / "Thumbs.db").write_bytes(bytes(range(256)))
    (tmp_path / "empty.dcm").touch()
    report = dicoms.image(SCAN.voxels[0], uid.BasicTextSRStorage, SeriesInstanceUID="1.9")
    del report.PixelData, report.Rows, report.Columns
    dicoms.write(report, tmp_path / "report")
    for source in (tmp_path, tmp_path / "IM2", tmp_path / "copy"):
        worlds.assert_same_scan(load(source), SCAN)


def test_several_series_are_listed_without_the_patient(tmp_path):
    text = "TOF head canary_redo ZOE qx4711 06.05.2024"
    for number, volume in enumerate(TIMES[:2]):
        series = {"SeriesInstanceUID": f"1.{9 - number}", "SeriesNumber": number + 1}
        datasets = dicoms.slices(volume, SeriesDescription=text, **series)
        dicoms.write_all(datasets, tmp_path, f"{number}-{{}}.dcm")
    with pytest.raises(SeveralSeriesError, match="--series") as raised:
        load(tmp_path)
    assert raised.value.series == describe(tmp_path).series
    assert [series.label for series in raised.value.series] == ['MR, "TOF head", 9 x 7 x 5'] * 2
    worlds.assert_same_scan(load(tmp_path, series=1), TIMES[1])
    worlds.assert_same_scan(load(tmp_path / "0-3.dcm"), TIMES[0])
    with pytest.raises(VoxbayesError, match="no series 2"):
        load(tmp_path, series=2)


@pytest.mark.parametrize(
    "keyword",
    ["EchoTime", "EchoNumbers", "TemporalPositionIdentifier", "TriggerTime", "AcquisitionNumber"],
)
@pytest.mark.parametrize("lost", [False, True])
def test_echoes_and_time_points_become_frames(keyword, lost, tmp_path):
    datasets = [d for t, v in enumerate(TIMES) for d in dicoms.slices(v, **{keyword: 5 * t + 1})]
    dicoms.write_all(datasets[:-1] if lost else datasets, tmp_path)
    assert describe(tmp_path).frames == 3
    worlds.assert_same_scan(load(tmp_path, frame=1), TIMES[1])
    last = load(tmp_path, frame=2)
    np.testing.assert_array_equal(last.voxels[:4], TIMES[2].voxels[:4])
    assert not last.scanned[4].any() if lost else last.scanned is None


def test_an_enhanced_file_may_hold_several_volumes(tmp_path):
    path = dicoms.write(dicoms.enhanced(TIMES), tmp_path / "a")
    for frame, volume in enumerate(TIMES):
        worlds.assert_same_scan(load(path, frame=frame), volume)


@pytest.mark.parametrize(
    "depths", [(0, 1, 2, 4, 5, 8, 9), (0, 1, 2, 3, 4, 9, 14, 19, 24), (0, 1.3, 2.1, 3.9, 5)]
)
def test_uneven_slices_lie_at_their_true_positions(depths, tmp_path):
    volume = ramp_series(tmp_path, depths)
    assert_ramp(volume)
    assert volume.scanned is None
    assert (volume.shape[0] - 1) * volume.spacing[0] == pytest.approx(depths[-1], abs=1e-4)
    assert "unevenly spaced" in volume.notes[0]


def test_a_wide_gap_stays_empty(tmp_path):
    volume = ramp_series(tmp_path, (0, 2, 4, 40, 42))
    assert_ramp(volume)
    assert np.flatnonzero(volume.scanned.any(axis=(1, 2))).tolist() == [0, 1, 2, 20, 21]
    assert not volume.voxels[3:20].any()
    assert "gap of 36 mm" in volume.notes[0]


@pytest.mark.parametrize("degrees", [-20, 15])
def test_gantry_tilt_is_undone(degrees, tmp_path):
    volume = ramp_series(tmp_path, (0, 2, 4, 6, 8), np.tan(np.radians(degrees)))
    assert_ramp(volume)
    assert volume.scanned.sum(axis=(1, 2)).min() >= 6 * 9
    assert f"tilt of {abs(degrees)}" in volume.notes[0]


@given(st.lists(st.floats(0.2, 30), min_size=1, max_size=8))
def test_stacking_never_misplaces_a_slice(steps):
    depths = np.cumsum([0, *steps])
    plane = Volume(np.zeros((2, 3)), spacing=1).grid
    stacking = Stacking.of(plane, [np.outer(depths, (0, 0, 1))])
    volume = stacking.placed(Volume(depths[:, None, None] + np.zeros((2, 3))), 0, stacking.grid)
    inside = slice(None) if volume.scanned is None else volume.scanned
    error = (volume.voxels - worlds.points(volume.grid)[..., 2])[inside]
    assert np.abs(error).max() <= 0.54 * volume.spacing[0]


@pytest.mark.parametrize("slopes", [[1] * 5, [0.25] * 5, [1, 2, 3, 4, 5]])
def test_rescaling(slopes, tmp_path):
    volume = worlds.scan("uint16")
    datasets = dicoms.slices(volume, RescaleIntercept=-1024)
    for dataset, slope in zip(datasets, slopes, strict=True):
        dataset.RescaleSlope = slope
    expected = volume.voxels * np.array(slopes, float)[:, None, None] - 1024
    np.testing.assert_array_equal(load(dicoms.write_all(datasets, tmp_path)).voxels, expected)


def test_spare_bits_are_dropped_and_the_sign_restored(tmp_path):
    dataset = dicoms.image(SCAN.voxels[0] & 0x0FFF | 0x4000, BitsStored=12, HighBit=11)
    np.testing.assert_array_equal(
        load(dicoms.write(dataset, tmp_path / "a")).voxels, SCAN.voxels[0]
    )


def test_white_is_always_high(tmp_path):
    pixels = worlds.voxels("u1", (7, 9))
    path = dicoms.write(dicoms.image(pixels, photometric="MONOCHROME1"), tmp_path / "a")
    np.testing.assert_array_equal(load(path).voxels, 255 - pixels)


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (
            uid.JPEGLosslessSV1,
            lambda a: imagecodecs.jpeg8_encode(a, lossless=True, bitspersample=16),
        ),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda a: imagecodecs.jpeg2k_encode(a, 0, codecformat="j2k")),
    ],
)
def test_compressed_frames_in_several_fragments(syntax, encode, tmp_path):
    dataset = dicoms.image(SCAN.voxels, SpacingBetweenSlices=1.2, PixelSpacing=[0.75, 0.5])
    dataset.PixelData = encapsulate([encode(a.view("u2")) for a in SCAN.voxels], 2, has_bot=False)
    dataset.file_meta.TransferSyntaxUID = syntax
    volume = load(dicoms.write(dataset, tmp_path / "a"))
    np.testing.assert_array_equal(volume.voxels, SCAN.voxels)
    np.testing.assert_allclose(volume.spacing, (1.2, 0.75, 0.5))
    assert not volume.grid.oriented


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "name",
    [
        "CT_small", "MR_small_bigendian", "MR_small_implicit", "MR_small_RLE", "MR_small_padded",
        "MR_small_jp2klossless", "ExplVR_BigEnd", "SC_rgb_small_odd_big_endian", "image_dfl",
        "SC_rgb_rle_16bit_2frame", "SC_ybr_full_422_uncompressed", "SC_rgb_jpeg_dcmtk",
        "liver_1frame", "rtdose_expb", "J2K_pixelrep_mismatch", "examples_palette", "SC_rgb_jpeg",
    ],
)  # fmt: skip
def test_pixels_agree_with_pydicom(name):
    dataset, image = pydicom.dcmread(PUBLIC / f"{name}.dcm"), Image.read(PUBLIC / f"{name}.dcm")
    plugin = "pillow" if "JPEG" in dataset.file_meta.TransferSyntaxUID.name else ""
    expected = pydicom.pixels.pixel_array(dataset, index=image.frames - 1, decoding_plugin=plugin)
    if "palette" in name:
        expected = pydicom.pixels.apply_color_lut(expected, dataset) >> 8
    rounding = 2 * image.photometric.startswith("YBR")
    np.testing.assert_allclose(
        decode(image, image.frames - 1).astype(float), expected, atol=rounding
    )


@pytest.mark.filterwarnings("ignore")
def test_a_siemens_mosaic_agrees_with_nibabel():
    from nibabel.nicom import dicomwrappers

    path = Path(dicomwrappers.__file__).parent / "tests" / "data" / "siemens_dwi_0.dcm.gz"
    with gzip.open(path) as file:
        expected = dicomwrappers.wrapper_from_file(file)
    volume = load(path)
    np.testing.assert_array_equal(volume.voxels, expected.get_data().transpose(2, 0, 1))
    place = (expected.affine @ (100, 20, 40, 1))[:3]
    np.testing.assert_allclose(volume.grid.to_world((40, 100, 20)), place, atol=0.01)


@pytest.mark.parametrize("suffix", WRITE_SUFFIXES)
def test_nothing_of_the_patient_is_exported(suffix, tmp_path):
    folder = dicoms.write_all(dicoms.slices(SCAN), tmp_path / "Canary")
    save(load(folder), tmp_path / "a" / f"out{suffix}")
    dicoms.write_all(dicoms.slices(SCAN, PatientName="Other", StudyDate=""), tmp_path / "Other")
    save(load(tmp_path / "Other"), tmp_path / "b" / f"out{suffix}")
    for file in (tmp_path / "a").iterdir():
        assert file.read_bytes() == (tmp_path / "b" / file.name).read_bytes()


def test_slices_with_a_step_and_no_positions_follow_their_numbers(tmp_path):
    geometry = {"SpacingBetweenSlices": 2.5, "PixelSpacing": [0.75, 0.5]}
    datasets = [dicoms.image(a, InstanceNumber=z, **geometry) for z, a in enumerate(SCAN.voxels)]
    volume = load(dicoms.write_all(datasets, tmp_path) / "IM2")
    worlds.assert_same_scan(volume, worlds.scan(direction=worlds.UPRIGHT, origin=np.zeros(3)))
    assert not volume.grid.oriented


def test_rounding_in_positions_does_not_turn_time_into_depth(tmp_path):
    shifted = worlds.scan(origin=worlds.ORIGIN + 0.01 * worlds.OBLIQUE[:, 0])
    datasets = dicoms.slices(TIMES[1], TriggerTime=0) + dicoms.slices(shifted, TriggerTime=30)
    about = describe(dicoms.write_all(datasets, tmp_path))
    assert (about.shape, about.frames, about.frame_seconds) == (worlds.SHAPE, 2, 0.03)


def test_an_absurd_position_is_refused(tmp_path):
    with pytest.raises(VoxbayesError, match="positions are corrupt"):
        ramp_series(tmp_path, (0, 1, 2, 3e5))


@pytest.mark.parametrize("compressed", [False, True])
def test_a_cut_off_file_spoils_only_its_own_series(compressed, tmp_path):
    for number in range(2):
        datasets = dicoms.slices(SCAN, SeriesInstanceUID=f"1.{number}", SeriesNumber=number)
        for dataset in datasets * compressed:
            dataset.compress(uid.RLELossless)
        dicoms.write_all(datasets, tmp_path, f"{number}-{{}}")
    (tmp_path / "1-2").write_bytes((tmp_path / "1-2").read_bytes()[:-40])
    worlds.assert_same_scan(load(tmp_path, series=0), SCAN)
    with pytest.raises(VoxbayesError, match=r"1-2: .*cut off"):
        load(tmp_path, series=1)


@pytest.mark.parametrize("kept", [132, 400])
def test_an_unfinished_download_that_ends_in_zeros(kept, tmp_path):
    path = dicoms.write(dicoms.slices(SCAN)[0], tmp_path / "a.dcm")
    path.write_bytes(path.read_bytes()[:kept] + bytes(2**20))
    with pytest.raises(VoxbayesError, match="runs into zeros"):
        load(path)


def test_a_deflated_file_that_unpacks_past_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr("voxbayes.io.dicom.image._MOST_UNPACKED_BYTES", 2**12)
    dataset = dicoms.image(np.zeros((99, 99), "u1"))
    dataset.file_meta.TransferSyntaxUID = uid.DeflatedExplicitVRLittleEndian
    with pytest.raises(VoxbayesError, match="unpacks to more"):
        load(dicoms.write(dataset, tmp_path / "a.dcm"))


def test_decimal_commas_and_bytes_after_the_pixels(tmp_path):
    path = dicoms.write(dicoms.slices(SCAN)[0], tmp_path / "a.dcm")
    data = path.read_bytes()
    assert b"0.750000" in data
    path.write_bytes(data.replace(b"0.750000", b"0,750000") + b"trailing rubbish")
    np.testing.assert_allclose(load(path).spacing, (0.75, 0.5))


@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGBaseline8Bit, imagecodecs.jpeg8_encode),
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, imagecodecs.jpeg2k_encode),
    ],
)
@pytest.mark.parametrize("shape", [(9, 7), (90, 70)])
def test_a_compressed_picture_of_another_size(syntax, encode, shape, tmp_path):
    dataset = dicoms.image(worlds.voxels("u1", (7, 9)))
    dataset.PixelData = encapsulate([encode(worlds.voxels("u1", shape))])
    dataset.file_meta.TransferSyntaxUID = syntax
    with pytest.raises(VoxbayesError, match="pixel data is cut off or corrupt"):
        load(dicoms.write(dataset, tmp_path / "a.dcm"))


@pytest.mark.parametrize(("dtype", "unit"), [("u1", 1), ("u2", 256)])
def test_ybr_becomes_rgb_at_any_depth(dtype, unit, tmp_path):
    ybr = np.full((4, 6, 3), np.array([100, 118, 148]) * unit, dtype)
    volume = load(dicoms.write(dicoms.image(ybr, photometric="YBR_FULL"), tmp_path / "a"))
    np.testing.assert_allclose(volume.colour[0, 0] / unit, (128.04, 89.16, 82.28), atol=0.5)


@pytest.mark.parametrize("read", [load, describe])
def test_a_video_is_named(read, tmp_path):
    dataset = dicoms.image(SCAN.voxels)
    dataset.PixelData = encapsulate([b"film"])
    dataset.file_meta.TransferSyntaxUID = uid.MPEG4HP41
    with pytest.raises(VoxbayesError, match="MPEG video"):
        read(dicoms.write(dataset, tmp_path / "a.dcm"))
