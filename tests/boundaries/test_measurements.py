"""The scanned region, the fitted speckle and the filters, each against a known answer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from boundaries.speckled import b_mode, ball, index_from
from voxbayes import Volume
from voxbayes.boundaries.filters import blur
from voxbayes.boundaries.measure import maxima, respond
from voxbayes.boundaries.region import scanned_region
from voxbayes.boundaries.scales import Channel
from voxbayes.boundaries.speckle import fit_speckle
from voxbayes.modality import guess_modality
from voxbayes.samples import plain_speckle, sample_volume


@given(st.integers(0, 1000), st.floats(0.8, 2.5))
def test_blur_is_a_gaussian(seed, sigma):
    image = np.random.default_rng(seed).random((6, 11, 17), np.float32)
    expected = ndimage.gaussian_filter(image, sigma, mode="constant")
    assert blur(image, sigma) == pytest.approx(expected, abs=0.01)


@given(st.integers(0, 1000), st.booleans())
def test_a_tilted_plane_is_found_to_a_fraction_of_a_cell(seed, is_ridge):
    normal = np.random.default_rng(seed).standard_normal(3)
    normal /= np.linalg.norm(normal)
    centre = (7.3, 8.1, 9.6)
    distance = index_from((15, 17, 19), centre) @ normal
    grey = np.exp(-(distance**2) / 4) if is_ridge else np.tanh(distance / 2)
    ones = np.ones(grey.shape, np.float32)
    rows = maxima(respond(Channel(is_ridge, np.float32(grey), ones, 0 * ones)), 0.1, 0, 15)
    rows = rows[np.linalg.norm(rows[:, :3] - centre, axis=1) < 5]
    assert len(rows) > 50
    assert np.abs((rows[:, :3] - centre) @ normal).max() < 0.2
    assert np.abs(rows[:, 3:6] @ normal).min() > np.cos(np.radians(2))


@pytest.mark.parametrize("psf", [1.5, 3, 6])
def test_the_fitted_speckle_follows_the_beam_width(psf):
    image = b_mode(np.ones((500, 600)), psf=np.array([psf, 1.6 * psf]))
    size = fit_speckle(image, image > 0).voxels
    assert size / [psf, 1.6 * psf] == pytest.approx([1.2, 1.2], rel=0.2)


@pytest.mark.parametrize("noise", [1, 3])
def test_fine_noise_does_not_hide_oversampled_speckle(noise):
    speckle = b_mode(np.ones((600, 700)), psf=8)
    noisy = speckle + noise * np.random.default_rng(0).standard_normal(speckle.shape)
    assert fit_speckle(noisy, speckle > 0).voxels == pytest.approx([9.6, 9.6], rel=0.3)


def test_coarse_anatomy_is_not_taken_for_speckle():
    speckle = b_mode(np.ones((240, 320)), psf=1.5).astype(np.float32)
    walls = 110 * np.tanh(2 * np.sin(np.arange(320) / 9))
    plain, anatomy = (fit_speckle(v, speckle > 0).voxels for v in (speckle, speckle + walls))
    assert anatomy == pytest.approx(plain, rel=0.6)


@pytest.mark.parametrize("gamma", [0.5, 2])
def test_the_grey_curve_undoes_a_gamma(gamma):
    image = ball()[0].astype(np.float32)
    plain, bent = (fit_speckle(v, image > 0).curve(v) for v in (image, image**gamma))
    assert np.corrcoef(plain.ravel(), bent.ravel())[0, 1] > 0.998


def cone(shape=(60, 70, 66)):
    z, y, x = np.moveaxis(index_from(shape, (-8, 33, 35)), -1, 0)
    return (np.hypot(y + 0.1 * z, x) < 0.5 * z) & (z > 12) & (z < 64)


@pytest.mark.parametrize("padding", [0, -1024])
def test_the_fan_is_found_exactly(padding):
    fan = cone()
    image = np.where(fan, b_mode(np.ones(fan.shape)).astype(np.int16), padding)
    region = scanned_region(Volume(image))
    assert not region[~fan].any()
    assert region[fan].mean() > 0.995


def test_the_concave_side_of_a_swept_fan_stays_outside():
    sample = plain_speckle(size=96)
    assert not scanned_region(sample.volume)[~sample.fan].any()


def test_black_fluid_is_scanned_even_where_it_touches_the_edge():
    fan = cone()
    cyst = np.linalg.norm(index_from(fan.shape, (38, 30, 50)), axis=-1)
    assert not fan[cyst < 12].all()
    region = scanned_region(Volume(b_mode(np.ones(fan.shape)) * fan * (cyst >= 12)))
    # Where its mouth lies is anyone's guess, but its floor has fluid on one side.
    assert region[(cyst < 12) & (np.arange(fan.shape[2]) < 44)].all()


def test_lettering_beside_the_fan_is_left_out():
    fan = cone((200, 240, 3))[..., 1] | (np.linalg.norm(index_from((200, 240), 110), axis=-1) < 80)
    image = b_mode(np.ones(fan.shape)) * fan
    image[4:12, 170:230:2] = 255
    assert not scanned_region(Volume(image))[:14, 168:].any()


def test_a_drawing_on_a_blank_ground_is_no_fan():
    drawing = 200 * (np.linalg.norm(ball()[1], axis=-1) < 16)
    assert scanned_region(Volume(drawing)).all()


@pytest.mark.parametrize(
    ("name", "modality"), [("organ", "ultrasound"), ("angiogram", "angiography")]
)
def test_the_modality_is_guessed_from_the_voxels(name, modality):
    assert guess_modality(Volume(sample_volume(name).voxels)) == modality
