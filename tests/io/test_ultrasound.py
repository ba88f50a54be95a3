"""Vendors' volumes, calibrated 2D pictures, and the text around them."""

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFont
from pydicom.uid import SecondaryCaptureImageStorage
from scipy.spatial import KDTree

from voxbayes import Volume, VoxbayesError, load
from voxbayes.io import describe

from . import dicoms, worlds

TIMES = [Volume(worlds.voxels("u1", seed=seed), worlds.scan().grid) for seed in range(3)]


def screen(seed=0, banner=False):
    """A curved fan of speckle with a black cavity, the fan's mask, and the mask of its labels."""
    y, x = np.indices((240, 320))
    radius, angle = np.hypot(y + 10, x - 160), np.arctan2(x - 160, y + 10)
    fan = (np.abs(angle) < 0.6) & (radius > 70) & (radius < 230)
    speckle = np.random.default_rng(seed).rayleigh(45, fan.shape).clip(0, 220)
    pixels = speckle * fan * (np.hypot(y - 140, x - 150) > 30)
    pixels[:24] += 60 * banner
    labels = Image.new("L", (320, 240))
    for place in ((6, 5), (116, 36), (4, 222)):
        ImageDraw.Draw(labels).text(place, "CANARY 1981", 255, ImageFont.load_default(13))
    return np.maximum(pixels, labels).astype(np.uint8), fan, np.array(labels) > 0


def region(right=319, units=3):
    return dicoms.item(
        RegionSpatialFormat=1,
        RegionLocationMinX0=0,
        RegionLocationMinY0=0,
        RegionLocationMaxX1=right,
        RegionLocationMaxY1=239,
        PhysicalUnitsXDirection=units,
        PhysicalUnitsYDirection=3,
        PhysicalDeltaX=0.02,
        PhysicalDeltaY=0.03,
    )


@pytest.mark.parametrize("build", [dicoms.qlab, dicoms.enhanced_ultrasound])
def test_4d_volumes(build, tmp_path):
    path = dicoms.write(build(TIMES), tmp_path / "a.dcm")
    about = describe(path)
    assert (about.frames, about.modality, about.orientation) == (3, "ultrasound", None)
    assert about.frame_seconds == pytest.approx(0.04)
    np.testing.assert_array_equal(load(path, frame=2).voxels, TIMES[2].voxels)


def test_a_qlab_export_with_too_few_voxels_is_refused(tmp_path):
    dataset = dicoms.qlab(TIMES)
    dataset.NumberOfFrames = 4
    with pytest.raises(VoxbayesError, match="cut off"):
        describe(dicoms.write(dataset, tmp_path / "a.dcm"))


@pytest.mark.parametrize("wrapped", [False, True])
def test_a_kretz_sweep_is_scan_converted(wrapped, tmp_path):
    def field(places):
        return 90 + places @ (1.0, -1.5, 1.2)

    stream, places = dicoms.kretz_sweep(field)
    (path := tmp_path / "a.vol").write_bytes(stream)
    if wrapped:
        dataset = dicoms.ultrasound(np.zeros((4, 4), np.uint8))
        dataset.add_new(0x7FE1_0011, "LO", "KRETZ_US")
        dataset.add_new(0x7FE1_1101, "OB", stream)
        path = dicoms.write(dataset, tmp_path / "a.dcm")
    volume = load(path)
    points = worlds.points(volume.grid)
    np.testing.assert_allclose(
        volume.voxels[volume.scanned], field(points[volume.scanned]), atol=1.1
    )
    assert KDTree(places.reshape(-1, 3)).query(points[volume.scanned][::50])[0].max() < 1
    inner = np.rint(volume.grid.to_index(places[3:-3, 3:-3, 3:-3])).astype(int)
    assert volume.scanned[tuple(inner.T)].all()
    assert (volume.modality, volume.grid.oriented) == ("ultrasound", False)


def test_compressed_kretz_is_named_with_its_remedy(tmp_path):
    (tmp_path / "a.vol").write_bytes(dicoms.kretz(TIMES[0].voxels, {(0xD000, 1): None}))
    with pytest.raises(VoxbayesError, match="4D View with compression off"):
        load(tmp_path / "a.vol")


@pytest.mark.parametrize(
    ("maker", "group", "creator", "size", "words"),
    [
        ("GE Vingmed", 0x7FE1, "GEMS_Ultrasound_MovieGroup_001", 10, "GE cardiac.*EchoPAC"),
        ("Philips Medical Systems", 0x200D, "Philips US Imaging DD 033", 2**21, "Philips.*QLAB"),
        ("TOSHIBA_MEC_US", 0x7015, "TOSHIBA_MEC_US", 2**21, "Canon.*Export"),
    ],
)
def test_a_closed_format_is_named(maker, group, creator, size, words, tmp_path):
    dataset = dicoms.ultrasound(screen()[0], Manufacturer=maker)
    dataset.private_block(group, creator, create=True).add_new(0x0B, "OB", bytes(size))
    with pytest.raises(VoxbayesError, match=f"closed {words}.*--raw"):
        load(dicoms.write(dataset, tmp_path / "a.dcm"))


@pytest.mark.parametrize("banner", [False, True])
@pytest.mark.parametrize("name", ["a.dcm", "capture.dcm", "a.png", "a.jpg"])
def test_burned_in_text_is_erased_and_the_fan_kept(name, banner, tmp_path):
    pixels, fan, labels = screen(banner=banner)
    if name == "a.dcm":
        dicoms.write(
            dicoms.ultrasound(pixels, SequenceOfUltrasoundRegions=[region()]), tmp_path / name
        )
    elif name == "capture.dcm":
        dicoms.write(dicoms.image(pixels, SecondaryCaptureImageStorage), tmp_path / name)
    else:
        Image.fromarray(pixels).save(tmp_path / name, quality=90)
    volume = load(tmp_path / name)
    assert not volume.voxels[labels].any()
    assert volume.scanned[fan].mean() > 0.99
    np.testing.assert_allclose(
        volume.voxels[volume.scanned], pixels[volume.scanned], atol=25 * ("jpg" in name)
    )


def test_a_picture_without_text_is_left_alone(tmp_path):
    pixels, _, labels = screen()
    pixels[labels] = 0
    for left in range(10, 70, 12):
        pixels[10:18, left : left + 6] = 200
    Image.fromarray(pixels).save(tmp_path / "a.png")
    np.testing.assert_array_equal(load(tmp_path / "a.png").voxels, pixels)


@pytest.mark.parametrize(
    ("calibration", "spacing"),
    [(region(), (0.3, 0.2)), (region(640), None), (region(units=4), None)],
)
def test_the_scale_comes_from_a_region_that_fits(calibration, spacing, tmp_path):
    dataset = dicoms.ultrasound(screen()[0], SequenceOfUltrasoundRegions=[calibration])
    grid = describe(dicoms.write(dataset, tmp_path / "a.dcm")).grid
    assert grid.unit == ("mm" if spacing else "voxel")
    np.testing.assert_allclose(grid.spacing, spacing or 1)


def test_a_movie_is_a_volume_only_with_a_given_slice_spacing(tmp_path):
    frames = np.stack([screen(seed)[0] for seed in range(4)])
    path = dicoms.write(dicoms.ultrasound(frames, FrameTime=20, SliceThickness=1), tmp_path / "a")
    about = describe(path, spacing=(0.3, 0.2))
    assert (about.shape, about.frames, about.frame_seconds) == ((240, 320), 4, 0.02)
    volume = load(path, spacing=(1.5, 0.3, 0.2))
    np.testing.assert_array_equal(volume.spacing, (1.5, 0.3, 0.2))
    np.testing.assert_array_equal(volume.voxels[2], load(path, frame=2).voxels)
    assert not volume.voxels[:, screen()[2]].any()


@pytest.mark.parametrize("ground", [0, 30])
@pytest.mark.parametrize("name", ["Kim Jy", "Doe, Jane", "Wang Li"])
def test_a_small_blurred_name_is_erased(name, ground, tmp_path):
    pixels, fan, _ = screen()
    label = Image.new("L", (320, 240))
    ImageDraw.Draw(label).text((6, 5), name, 160, ImageFont.load_default(10))
    label = np.array(label.resize((256, 192), Image.BILINEAR).resize((320, 240), Image.BILINEAR))
    Image.fromarray(np.where(fan, pixels, label + ground)).save(tmp_path / "a.png")
    volume = load(tmp_path / "a.png")
    assert not volume.voxels[label > 0].any()
    assert volume.scanned[fan].mean() > 0.99
