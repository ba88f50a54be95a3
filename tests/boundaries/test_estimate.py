"""The whole estimator recovers known surfaces, wherever and however they are stored."""

import json
from dataclasses import fields, replace
from threading import Event

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from boundaries.speckled import (
    TURN,
    b_mode,
    ball,
    covered,
    degrees_between,
    index_from,
    stored_on,
    surface,
)
from voxbayes import (
    Boundaries,
    BoundaryParameters,
    CancelledError,
    Volume,
    VoxbayesError,
    estimate_boundaries,
)
from voxbayes.boundaries.store import load_boundaries, save_boundaries
from voxbayes.samples import organ, plain_speckle

CENTRE = (26, 31, 34)
ARRAYS = [field.name for field in fields(Boundaries) if field.name.startswith("site")]


def sphere_points(centre, radius):
    directions = np.random.default_rng(0).standard_normal((600, 3))
    return centre + radius * directions / np.linalg.norm(directions, axis=1, keepdims=True)


@pytest.fixture(scope="module")
def scan():
    return Volume(ball()[0], spacing=0.5, origin=(10, -20, 5), direction=TURN)


@pytest.fixture(scope="module")
def result(scan):
    return estimate_boundaries(scan)


def assert_finds_the_ball(result, centre, radius=8.0, within=0.9):
    points, normals = surface(result)
    assert np.mean(np.abs(np.linalg.norm(points - centre, axis=1) - radius) < within) > 0.97
    assert covered(sphere_points(centre, radius), points, 1.2 * within) > 0.97
    assert degrees_between(normals, points - centre).mean() < 8


def test_a_texture_boundary_is_found_with_normals_that_are_right_in_the_world(scan, result):
    assert_finds_the_ball(result, scan.grid.to_world(CENTRE))


def test_a_bright_wall_gives_one_thin_surface_and_not_two():
    result = estimate_boundaries(ball(decibels=0, wall=5)[0], spacing=0.5)
    assert_finds_the_ball(result, 0.5 * np.array(CENTRE[::-1]), within=0.6)
    assert np.sum(result.site_mean >= 0.5) == pytest.approx(4 * np.pi * 16**2, rel=0.2)


STORED = {
    "mirrored": lambda v: stored_on(v, v.shape, v.spacing, TURN * [1, -1, 1]),
    "oblique": lambda v: stored_on(v, (76, 80, 84), v.spacing, np.eye(3)),
    "finer": lambda v: stored_on(v, (94, 86, 128), (0.3, 0.35, 0.25), TURN),
    "thick slices": lambda v: stored_on(v, (35, 60, 64), (0.8, 0.5, 0.5), TURN),
    "gamma 2": lambda v: replace(v, voxels=(v.voxels / 255.0) ** 2),
    "gamma 0.5": lambda v: replace(v, voxels=np.int16(2000 * np.sqrt(v.voxels / 255) - 1000)),
    "linear amplitude": lambda v: replace(v, voxels=10 ** (v.voxels / 80.0)),
}


@pytest.mark.parametrize("how", STORED)
def test_the_same_anatomy_gives_the_same_surfaces(scan, result, how):
    again = estimate_boundaries(STORED[how](scan))
    assert_finds_the_ball(again, scan.grid.to_world(CENTRE))
    ours, theirs = surface(result)[0], surface(again)[0]
    assert min(covered(ours, theirs, 0.8), covered(theirs, ours, 0.8)) > 0.95


def test_the_organ_is_found_and_its_probabilities_are_true():
    sample = organ(size=112, seed=5)
    result = estimate_boundaries(sample.volume)
    grid = result.grid
    truth, tolerance = grid.to_world(np.argwhere(sample.surface)), 2 * grid.spacing.max()
    points = surface(result)[0]
    assert covered(truth, points, tolerance) > 0.85
    claimed = result.site_mean[result.site_mean >= 0.1].mean()
    assert covered(surface(result, 0.1)[0], truth, tolerance) == pytest.approx(claimed, abs=0.1)


@pytest.mark.parametrize("seed", [21, 22])
def test_plain_speckle_and_the_edge_of_its_fan_give_no_surface(seed):
    sample = plain_speckle(size=80, seed=seed)
    assert np.sum(estimate_boundaries(sample.volume).site_mean >= 0.5) < 1e-4 * sample.fan.sum()


def test_an_even_slope_is_no_boundary():
    assert not len(estimate_boundaries(index_from((30, 40, 50), 0) @ [0.2, 0.1, 1]).sites)


def shell_with_hole(hole_radius):
    """A bright shell of radius 20, and the voxels where its missing cap would be."""
    offset = index_from((58, 60, 62), (29, 30, 31))
    distance = np.linalg.norm(offset, axis=-1) - 20
    from_axis = np.where(offset[..., 0] > 0, np.linalg.norm(offset[..., 1:], axis=-1), np.inf)
    image = b_mode(1 + 6 * np.exp(-(distance**2)) * (from_axis > hole_radius))
    near = np.abs(distance) < 2
    return image, near & (from_axis < 0.5 * hole_radius), near & (offset[..., 0] < 0)


def share_closed(result, hole):
    """The mean, over the columns through a hole, of the greatest probability in each."""
    return (result.boundary_mean * hole).max(axis=0)[hole.any(axis=0)].mean()


def test_a_drop_out_is_closed_by_a_less_certain_surface():
    image, hole, wall = shell_with_hole(8)
    result = estimate_boundaries(image)
    unclosed = estimate_boundaries(image, parameters=BoundaryParameters(widest_gap_cells=0))
    assert share_closed(unclosed, hole) < 0.05
    assert 0.25 < share_closed(result, hole) < 0.9
    shown = result.boundary_mean > 0.2
    assert result.normal_std[hole & shown].mean() > 1.5 * result.normal_std[wall & shown].mean()


def test_a_true_opening_stays_open():
    image, hole, _ = shell_with_hole(16)
    assert share_closed(estimate_boundaries(image), hole) < 0.05


def test_a_thin_vessel_is_a_tube_and_not_a_sheet():
    offset = index_from((40, 44, 48), (20.3, 21.6, 24))
    from_axis = np.linalg.norm(offset - (offset @ TURN[0])[..., None] * TURN[0], axis=-1)
    noise = np.random.default_rng(0).normal(0, 0.05, from_axis.shape)
    result = estimate_boundaries(np.clip(3.5 - from_axis, 0, 1) + noise)
    assert np.quantile(from_axis[result.boundary_mean >= 0.5], [0.02, 0.98]) == pytest.approx(
        [3, 3], abs=1
    )


def test_a_drawing_with_no_noise_gives_its_outline():
    drawing = np.linalg.norm(ball()[1], axis=-1) < 16
    result = estimate_boundaries(drawing, spacing=0.5)
    assert_finds_the_ball(result, 0.5 * np.array(CENTRE[::-1]), within=0.5)
    radii = np.linalg.norm(surface(result)[0] - 0.5 * np.array(CENTRE[::-1]), axis=1)
    assert np.median(radii) == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize("psf", [1, 3, 8])
def test_a_2d_outline_is_found_whatever_the_speckle_size(psf):
    shape, radius = (70 * psf, 80 * psf), 20 * psf
    distance = np.linalg.norm(index_from(shape, (33 * psf, 42 * psf)), axis=-1) - radius
    result = estimate_boundaries(b_mode(np.where(distance < 0, 0.15, 1), psf=psf))
    found = distance[result.boundary_mean >= 0.5]
    assert result.boundary_mean.shape == shape
    assert np.mean(np.abs(found) < 3 * psf) > 0.95
    assert len(found) == pytest.approx(2 * np.pi * radius, rel=0.25)


def test_a_single_slice_is_treated_as_a_2d_image():
    image = ball()[0][:, 31]
    flat, slab = estimate_boundaries(image), estimate_boundaries(image[:, None])
    assert flat.site_mean.max() > 0.5
    assert np.array_equal(flat.boundary_mean, slab.boundary_mean[:, 0])
    assert not slab.site_normal[:, 1].any()


def test_one_seed_gives_one_result_at_any_thread_count(scan, result, monkeypatch):
    for threads in "1", "5":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        again = estimate_boundaries(scan)
        assert all(np.array_equal(getattr(again, n), getattr(result, n)) for n in ARRAYS)
    assert not np.array_equal(estimate_boundaries(scan, seed=1).site_mean, result.site_mean)


def test_sensitivity_finds_more_of_a_faint_surface():
    image = ball(decibels=-4)[0]
    found = [estimate_boundaries(image, sensitivity=s).site_mean.sum() for s in (0.1, 0.5, 0.9)]
    assert found[0] < 0.9 * found[1] < 0.81 * found[2]


def test_single_draws_average_to_the_mean_and_the_chains_agree(result):
    on = np.mean([result.site_draw(k) for k in range(32)], axis=0)
    assert np.abs(on - result.site_mean).mean() < 0.12
    assert result.run["convergence"]["r_hat"] < 1.2


def test_progress_rises_previews_come_first_and_cancelling_stops(scan):
    shares, previews, stop = [], [], Event()
    estimate_boundaries(scan, progress=lambda _, done: shares.append(done), preview=previews.append)
    assert shares == sorted(shares)
    assert shares[-1] == 1
    assert_finds_the_ball(previews[0], scan.grid.to_world(CENTRE))
    with pytest.raises(CancelledError):
        estimate_boundaries(scan, cancel=stop, preview=lambda _: stop.set())


@given(
    st.lists(st.integers(2, 14), min_size=2, max_size=3),
    st.sampled_from(["u1", "i2", "f4", "f8", ">i4"]),
    st.sampled_from([0, 1, 100]),
    st.integers(1, 9),
)
def test_any_small_image_gives_valid_maps(shape, dtype, spread, samples):
    rng = np.random.default_rng(shape)
    image = (7 + spread * rng.random(shape)).astype(dtype)
    result = estimate_boundaries(image, spacing=rng.uniform(0.2, 3, len(shape)), samples=samples)
    assert result.normal_mean.shape == (*shape, 3)
    assert np.all((result.site_mean >= 0) & (result.site_mean <= 1))
    assert np.linalg.norm(result.site_normal, axis=1) == pytest.approx(1, abs=1e-3)
    assert spread or not len(result.sites)


@pytest.mark.parametrize(
    ("image", "options", "cause"),
    [
        (np.ones((1, 1, 9)), {}, "too thin"),
        (np.full((9, 9), np.nan), {}, "no scanned voxel"),
        (np.ones((9, 9)), {"samples": 0}, "samples"),
        (np.ones((9, 9)), {"seed": -1}, "seed"),
        (np.ones((9, 9)), {"sensitivity": 2}, "sensitivity"),
        (np.ones((9, 9)), {"spacing": (1, 0)}, "spacing"),
        (np.ones((9, 9)), {"parameters": BoundaryParameters()}, "for_dimension"),
    ],
)
def test_bad_input_is_refused_by_name(image, options, cause):
    with pytest.raises(VoxbayesError, match=cause):
        estimate_boundaries(image, **options)


def test_a_result_folder_reopens_exactly_and_itk_reads_its_maps(scan, result, tmp_path):
    save_boundaries(result, tmp_path / "out")
    again = load_boundaries(tmp_path / "out")
    assert all(np.array_equal(getattr(again, n), getattr(result, n)) for n in ARRAYS)
    for name in "boundary_mean", "boundary_std", "normal_mean", "normal_std", "disagreement":
        image = sitk.ReadImage(tmp_path / "out" / f"{name}.nrrd")
        assert np.array_equal(sitk.GetArrayFromImage(image), getattr(result, name))
        corner = image.TransformIndexToPhysicalPoint((3, 2, 1))
        assert corner == pytest.approx(scan.grid.to_world((1, 2, 3)))
    run = json.loads((tmp_path / "out" / "run.json").read_text())
    assert run["fitted"]["speckle_mm"] == pytest.approx([0.75] * 3, rel=0.25)

    (tmp_path / "out" / "sites.npz").write_bytes(b"PK")
    with pytest.raises(VoxbayesError, match="damaged"):
        load_boundaries(tmp_path / "out")
