"""Frames, scaling, colour and odd geometry in the research formats."""

import gzip

import imagecodecs
import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK as sitk
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from voxbayes import Grid, Volume, VoxbayesError, load, save
from voxbayes.io import RawLayout, describe
from voxbayes.io.nrrd import write_sparse_nrrd
from voxbayes.resample import downsample

from . import worlds
from .writers import BY_NAME

MOVIE = worlds.voxels(shape=(6, *worlds.SHAPE))
AFFINE = worlds.ras_affine(worlds.scan().grid)


@pytest.mark.parametrize("suffix", [".nii", ".nii.gz", ".nrrd", ".mha"])
def test_time_is_never_depth(suffix, tmp_path):
    sitk.WriteImage(sitk.GetImageFromArray(MOVIE, isVector=False), tmp_path / f"a{suffix}", True)
    assert describe(tmp_path / f"a{suffix}").frames == 6
    np.testing.assert_array_equal(load(tmp_path / f"a{suffix}", frame=4).voxels, MOVIE[4])
    with pytest.raises(VoxbayesError, match="no frame 6; it has frames 0 to 5"):
        load(tmp_path / f"a{suffix}", frame=6)


def test_an_nrrd_sequence_may_store_time_fastest(tmp_path):
    steps = np.vstack([[np.nan] * 3, np.diag([0.5, 0.75, 2.5])])
    header = {"space": "LPS", "space directions": steps, "kinds": ["list", *["domain"] * 3]}
    nrrd.write(str(path := tmp_path / "a.seq.nrrd"), MOVIE.transpose(0, 3, 2, 1), header)
    np.testing.assert_array_equal(load(path, frame=2).voxels, MOVIE[2])
    np.testing.assert_allclose(load(path).spacing, worlds.SPACING)


def test_nifti_scaling_and_frame_time(tmp_path):
    image = nibabel.Nifti1Image(MOVIE.T * 0.37 + 1000.5, AFFINE)
    image.set_data_dtype("uint8")
    image.header.set_xyzt_units("mm", "msec")
    image.header["pixdim"][4] = 45
    image.to_filename(path := tmp_path / "a.nii")
    np.testing.assert_allclose(
        load(path, frame=1).voxels, nibabel.load(path).dataobj[..., 1].T, 1e-6
    )
    assert describe(path).frame_seconds == pytest.approx(0.045)


def test_the_sform_outranks_the_qform(tmp_path):
    image = nibabel.Nifti1Image(worlds.voxels().T[..., None], AFFINE)
    image.set_qform(np.eye(4), 1)
    image.to_filename(tmp_path / "a.nii")
    worlds.assert_same_scan(load(tmp_path / "a.nii"), worlds.scan())


def test_a_mirrored_qform(tmp_path):
    volume = worlds.scan(direction=worlds.OBLIQUE * (-1, 1, 1))
    image = nibabel.Nifti1Image(volume.voxels.T, None)
    image.set_qform(worlds.ras_affine(volume.grid), 1)
    image.to_filename(tmp_path / "a.nii")
    worlds.assert_same_scan(load(tmp_path / "a.nii"), volume)


def test_sheared_axes_are_resampled_to_their_true_places(tmp_path):
    affine = AFFINE @ [[1, 0.2, 1.3, 0], [0, 1, -0.7, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    index = np.moveaxis(np.indices((19, 17, 15)), 0, -1)
    field = worlds.ramp(nibabel.affines.apply_affine(affine, index) * (-1, -1, 1))
    nibabel.Nifti1Image(field, affine).to_filename(tmp_path / "a.nii")
    volume = load(tmp_path / "a.nii")
    error = np.abs(volume.voxels - worlds.ramp(worlds.points(volume.grid)))[volume.scanned]
    assert np.quantile(error, 0.8) < 1e-2  # the rim takes its nearest neighbour's value
    assert volume.scanned.sum() == pytest.approx(field.size, rel=0.03)
    assert "resampled" in volume.notes[0]


def test_nan_and_infinity_are_outside_the_scan(tmp_path):
    array = worlds.voxels("f4")
    array[0, 1, 2], array[4, 0, 0] = np.nan, -np.inf
    nibabel.Nifti1Image(array.T, AFFINE).to_filename(tmp_path / "a.nii.gz")
    np.testing.assert_array_equal(load(tmp_path / "a.nii.gz").scanned, np.isfinite(array))


def test_gzip_in_several_members_or_under_a_plain_name(tmp_path):
    data = BY_NAME["one.nii"].file_in(tmp_path).read_bytes()
    (tmp_path / "b.nii").write_bytes(gzip.compress(data[:100]) + gzip.compress(data[100:]) + b"\n")
    worlds.assert_same_scan(load(tmp_path / "b.nii"), worlds.scan())
    assert describe(tmp_path / "b.nii").shape == worlds.SHAPE


def test_a_photograph_is_upright_and_keeps_its_colour(tmp_path):
    rgb = worlds.voxels("u1", (7, 9, 3))
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(rgb).save(tmp_path / "a.png", exif=exif, dpi=(300, 300))
    volume = load(tmp_path / "a.png")
    np.testing.assert_array_equal(volume.colour, np.rot90(rgb, -1))
    np.testing.assert_allclose(volume.voxels, volume.colour @ (0.299, 0.587, 0.114), atol=0.51)
    assert (volume.grid.unit, describe(tmp_path / "a.png").shape) == ("voxel", (9, 7))


@pytest.mark.parametrize("suffix", [".png", ".tif", ".bmp"])
def test_a_palette_gives_its_colours(suffix, tmp_path):
    picture = Image.fromarray(worlds.voxels("u1", (7, 9, 3))).quantize(16)
    picture.save(tmp_path / f"a{suffix}")
    np.testing.assert_array_equal(load(tmp_path / f"a{suffix}").colour, picture.convert("RGB"))


def test_what_is_transparent_is_not_scanned(tmp_path):
    grey = worlds.voxels("u1", (7, 9)) + 1
    alpha = np.where(grey > 50, 255, 0).astype(np.uint8)
    Image.fromarray(np.dstack([grey, alpha])).save(tmp_path / "a.png")
    volume = load(tmp_path / "a.png")
    np.testing.assert_array_equal(volume.scanned, grey > 50)
    np.testing.assert_array_equal(volume.voxels, grey * (grey > 50))
    assert volume.colour is None


def test_a_tiff_hyperstack_has_frames(tmp_path):
    stack = MOVIE.astype("f4")
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "TZYX"})
    np.testing.assert_array_equal(load(tmp_path / "a.tif", frame=3).voxels, stack[3])


def test_a_lost_slice_file_leaves_its_place(tmp_path):
    for number in (8, 9, 10, 12, 13, 14):
        Image.fromarray(np.full((7, 9), 10 * number, np.uint8)).save(tmp_path / f"s{number}.png")
    (tmp_path / "notes.txt").write_text("stray")
    volume = load(tmp_path)
    np.testing.assert_array_equal(volume.voxels[:, 0, 0], np.arange(80, 150, 10))
    assert "missing" in volume.notes[0]
    Image.new("L", (3, 3)).save(tmp_path / "s11.png")
    with pytest.raises(VoxbayesError, match=r"s11\.png.*3 x 3"):
        load(tmp_path)


def test_raw_bytes_need_the_right_layout(tmp_path):
    (path := tmp_path / "a.bin").write_bytes(b"head" + worlds.voxels(">i2").tobytes())
    layout = RawLayout(worlds.SHAPE, "int16", 4, big_endian=True)
    for raw in (layout, str(layout), "9x7x5:int16:-1:big"):
        np.testing.assert_array_equal(load(path, raw=raw).voxels, worlds.voxels())
    for raw, cause in ((None, "--raw"), ("9x7x5", "634 bytes"), ("9x7x5:shrt", "number type")):
        with pytest.raises(VoxbayesError, match=cause):
            load(path, raw=raw)


def test_a_given_spacing_replaces_the_files(tmp_path):
    np.save(path := tmp_path / "a.npy", worlds.voxels())
    assert "in voxels" in "\n".join(describe(path).lines())
    assert (
        "0.5 x 0.75 x 2.5 mm (source: given)" in describe(path, spacing=worlds.SPACING).lines()[2]
    )
    np.testing.assert_array_equal(load(path, spacing=worlds.SPACING).spacing, worlds.SPACING)
    with pytest.raises(VoxbayesError, match="positive"):
        load(path, spacing=(1, 0, 1))


def test_cropping_and_downsampling_move_nothing(tmp_path):
    grid = Grid((9, 11, 14), worlds.SPACING, worlds.ORIGIN, worlds.OBLIQUE)
    save(Volume(worlds.ramp(worlds.points(grid)), grid), path := tmp_path / "a.nrrd")
    options = {"crop": ((1, None), (0, 7), (3, 99)), "downsample": 2}
    volume = load(path, **options)
    assert volume.shape == describe(path, **options).shape == (4, 3, 5)
    np.testing.assert_allclose(volume.voxels, worlds.ramp(worlds.points(volume.grid)))
    with pytest.raises(VoxbayesError, match="none of its 14 voxels along x"):
        load(path, crop=((0, 5), (0, 5), (20, 30)))


def test_a_block_is_scanned_only_if_all_of_it_is():
    scanned = np.ones((4, 6), bool)
    scanned[0, 3] = False
    small = downsample(Volume(np.full((4, 6), 255, np.uint8), scanned=scanned), 2)
    assert small.scanned.tolist() == [[True, False, True], [True, True, True]]
    assert (small.voxels == 255).all()


@given(
    shape=st.sampled_from([(3, 4, 5), (13, 17), (70, 131, 129)]),
    share=st.sampled_from([0, 0.01, 1]),
    components=st.sampled_from([(), (3,)]),
)
def test_a_sparse_map_is_an_ordinary_nrrd(shape, share, components, tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.getbasetemp() / "sparse.nrrd"
    grid = Volume(np.empty(shape, "u1"), spacing=0.5).grid
    sites = np.flatnonzero(rng.random(shape) < min(share, 1e4 / np.prod(shape)))
    dense = np.zeros((np.prod(shape), *components), "f4")
    dense[sites] = rng.random((sites.size, *components))
    write_sparse_nrrd(path, sites, dense[sites], grid)
    dense = dense.reshape(shape + components)
    image = sitk.ReadImage(path)
    assert image.GetSize() == shape[::-1]
    assert np.array_equal(sitk.GetArrayFromImage(image), dense)
    assert np.array_equal(nrrd.read(str(path), index_order="C")[0], dense)


@pytest.mark.parametrize("channels", [2, 3])
def test_16_bit_colour_keeps_its_low_byte(channels, tmp_path):
    grey = worlds.voxels("u2", (7, 9)) + 300
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([grey] * channels)))
    np.testing.assert_array_equal(load(tmp_path / "a.png").voxels, grey)


def test_a_half_turn_rounded_to_four_digits(tmp_path):
    image = nibabel.Nifti1Image(worlds.voxels().T, None)
    image.set_qform(np.eye(4), 1)
    image.to_filename(path := tmp_path / "a.nii")
    data = path.read_bytes()
    path.write_bytes(data[:256] + np.float32([0.7072, 0.7072, 0]).tobytes() + data[268:])
    assert describe(path).orientation == "ARI"
