"""The traced graph against known tubes."""

from threading import Event

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage, spatial

from vessels import tube_phantoms as phantoms
from voxbayes import CancelledError, Grid, VesselParameters, Volume, VoxbayesError, fit_vessels
from voxbayes.samples.angiogram import angiogram

GRID = phantoms.oblique_grid()
FLAT = phantoms.oblique_grid((120, 150), (0.25, 0.2))


@pytest.fixture(scope="module")
def fork_scan():
    return phantoms.tubes_scan(GRID, *phantoms.fork(GRID))


def all_points(result):
    return np.concatenate([branch.points for branch in result.branches])


def assert_same_tree(result, expected):
    assert result.nodes == pytest.approx(expected.nodes, abs=0.05)
    for branch, other in zip(result.branches, expected.branches, strict=True):
        assert (
            phantoms.distances(
                branch.points, np.linspace(other.points[:-1], other.points[1:], 9)
            ).max()
            < 0.05
        )
        assert branch.mean_radius == pytest.approx(other.mean_radius, rel=0.005)


@settings(max_examples=12)
@given(radius=st.floats(0.6, 2.5), seed=st.integers(0, 1000))
def test_a_tube_gives_its_axis_and_radius(radius, seed):
    rng = np.random.default_rng(seed)
    way, middle = rng.standard_normal(3), rng.uniform(-1, 1, 3)
    way *= 10 / np.linalg.norm(way)
    axis = phantoms.segment(GRID, middle - way, middle + way)
    (branch,) = fit_vessels(phantoms.tubes_scan(GRID, (axis, radius), seed=seed)).branches
    assert phantoms.distances(branch.points, axis).mean() < 0.08
    assert branch.mean_radius == pytest.approx(radius, rel=0.06, abs=0.07)
    assert branch.length == pytest.approx(20, abs=1)
    assert branch.tortuosity < 1.01


def test_a_fork_is_where_the_axes_meet(fork_scan):
    result = fit_vessels(fork_scan)
    (node,) = result.forks
    assert np.linalg.norm(node - phantoms.place(GRID, (0.3, -0.7, 0.4))) < 0.3
    radii = [branch.mean_radius for branch in result.branches]
    assert sorted(radii) == pytest.approx([0.7, 1.1, 1.5], rel=0.07)
    assert radii[0] == max(radii) and result.degrees[result.branches[0].start] == 1
    truth = phantoms.lumen(GRID, *phantoms.fork(GRID)) >= 0.5
    assert 2 * (truth & result.mask).sum() / (truth.sum() + result.mask.sum()) > 0.93
    for branch in result.branches:
        assert (branch.points[[0, -1]] == result.nodes[[branch.start, branch.end]]).all()


@pytest.mark.parametrize("grid", [GRID, FLAT], ids=["3D", "2D"])
@pytest.mark.parametrize("noise", [0, 0.05, 0.12])
@pytest.mark.parametrize("radius", [0.6, 1.6])
def test_a_ring_is_one_loop(grid, noise, radius):
    axis = phantoms.circle(grid, 9)
    result = fit_vessels(phantoms.tubes_scan(grid, (axis, radius), noise=noise))
    (ring,) = result.branches
    assert result.loops == 1 and ring.start == ring.end
    assert ring.length == pytest.approx(18 * np.pi, rel=0.02)
    assert ring.mean_radius == pytest.approx(radius, rel=0.12)


@pytest.mark.parametrize("noise", [0, 0.06])
@pytest.mark.parametrize("voxel", [0.6, 1.1])
def test_an_aorta_has_one_centreline_and_keeps_its_side_branches(noise, voxel):
    spacing = np.array([1.3, 1, 1.05]) * voxel
    grid = phantoms.oblique_grid(tuple((np.array([70, 56, 60]) / spacing).astype(int)), spacing)
    trunk = phantoms.segment(grid, (-60, -3, 2), (60, 3, -2))
    sides = [((-15, -0.75, 0.5), (-10, 24, 5)), ((12, 0.6, -0.4), (20, -6, -26))]
    twigs = [(phantoms.segment(grid, *ends), 1.0) for ends in sides]
    result = fit_vessels(phantoms.tubes_scan(grid, (trunk, 10), *twigs, noise=noise))
    wide = [branch for branch in result.branches if branch.mean_radius > 3]
    thin = [branch for branch in result.branches if branch.mean_radius <= 3]
    assert (len(wide), len(thin), result.pieces, result.loops) == (3, 2, 1, 0)
    assert sum(branch.length for branch in wide) == pytest.approx(68, abs=4)
    for branch in wide:
        assert branch.mean_radius == pytest.approx(10, rel=0.02)
        assert phantoms.distances(branch.points, trunk).mean() < 0.2
    for branch in thin:
        assert branch.mean_radius == pytest.approx(1, rel=0.15)


@pytest.mark.parametrize("left", [0, 0.3])
def test_a_weak_stretch_is_bridged(left):
    axis = phantoms.segment(GRID, (-4, -6, -13), (4, 6, 13))
    weak = np.linalg.norm(phantoms.world(GRID) - axis[180], axis=-1) < 2
    signal = phantoms.lumen(GRID, (axis, 1.0)) * np.where(weak, left, 1)
    (branch,) = fit_vessels(phantoms.scan(GRID, signal)).branches
    assert branch.length > 28


def test_a_stenosis_shows_in_the_least_radius():
    axis = phantoms.segment(GRID, (-4, -6, -13), (4, 6, 13))
    radii = 2 - np.exp(-(((np.arange(400) - 200) / 35) ** 2))
    pieces = [(axis[k : k + 8], radii[k + 4]) for k in range(0, 396, 8)]
    (branch,) = fit_vessels(phantoms.tubes_scan(GRID, *pieces)).branches
    assert branch.min_radius == pytest.approx(1, abs=0.15)
    assert branch.max_radius == pytest.approx(2, abs=0.12)


def test_close_neighbours_stay_apart():
    tubes = [(phantoms.segment(GRID, (-3, y, -13), (3, y, 13)), 1.2) for y in (-1.7, 1.7)]
    result = fit_vessels(phantoms.tubes_scan(GRID, *tubes))
    assert (len(result.branches), result.pieces) == (2, 2)


def test_a_bright_lumpy_shell_is_no_vessel():
    grid = phantoms.oblique_grid((56, 80, 84), (0.8, 0.55, 0.5))
    axis = phantoms.segment(grid, (-3, -6, -9), (4, 6, 9))
    lumps = ndimage.gaussian_filter(np.random.default_rng(1).standard_normal(grid.shape), 3)
    depth = np.linalg.norm(phantoms.world(grid) - phantoms.place(grid, (0, 0, 0)), axis=-1) - 18
    fat = (0.7 + 0.12 * lumps / lumps.std()) * np.exp(-(depth**2) / 2)
    result = fit_vessels(phantoms.scan(grid, phantoms.lumen(grid, (axis, 0.8)) + fat))
    assert phantoms.distances(all_points(result), axis).max() < 1


@pytest.mark.parametrize("shape", [(60, 70, 80), (300, 400)])
@pytest.mark.parametrize("kind", ["zero", "constant", "noise", "smooth noise", "ramp", "ball"])
def test_an_image_without_vessels_gives_an_empty_result(shape, kind):
    noise = np.random.default_rng(2).standard_normal(shape)
    places = np.moveaxis(np.indices(shape), 0, -1)
    image = {
        "zero": 0 * noise,
        "constant": 0 * noise + 1000.1,
        "noise": 100 + 10 * noise,
        "smooth noise": ndimage.gaussian_filter(noise, 1.5),
        "ramp": places @ np.arange(1.0, len(shape) + 1),
        "ball": (np.linalg.norm(places - 30, axis=-1) < 12) + 0.03 * noise,
    }[kind]
    result = fit_vessels(image)
    assert not result.branches and not result.mask.any()
    assert result.summary() == "No vessels were found."


def test_dark_vessels_are_found_alike_and_polarity_can_be_forced(fork_scan):
    negative = Volume(1000 - fork_scan.voxels, GRID)
    bright, dark = fit_vessels(fork_scan), fit_vessels(negative)
    assert (bright.polarity, dark.polarity) == ("bright", "dark")
    assert_same_tree(dark, bright)
    assert dark.reconstruction == pytest.approx(bright.reconstruction, abs=5)
    assert not fit_vessels(negative, polarity="bright").branches


@pytest.mark.parametrize(("gain", "offset"), [(1e-9, 0), (1e9, 0), (1, -30000)])
def test_the_intensity_scale_does_not_matter(fork_scan, gain, offset):
    scaled = fit_vessels(Volume(fork_scan.voxels * gain + offset, GRID))
    assert_same_tree(scaled, fit_vessels(fork_scan))


def test_a_colour_fundus_works_as_it_is():
    grid = Volume(np.zeros((200, 220))).grid
    axis = phantoms.segment(grid, (-70, -50), (65, 55))
    lit = np.linalg.norm(phantoms.world(grid) - phantoms.place(grid, (0, 0)), axis=-1) < 95
    green = 100 - 30 * ndimage.gaussian_filter(phantoms.lumen(grid, (axis, 2.5)), 0.6)
    colour = np.stack([0 * green + 220, green, 0 * green + 40], axis=-1) * lit[..., None] + 5
    colour = (colour + np.random.default_rng(0).normal(0, 1.5, colour.shape)).clip(0).astype("u1")
    result = fit_vessels(Volume(colour.mean(axis=-1), grid, colour=colour))
    (branch,) = result.branches
    assert result.polarity == "dark" and result.mask.shape == (200, 220)
    assert branch.mean_radius == pytest.approx(2.5, rel=0.05)
    assert branch.length == pytest.approx(np.hypot(135, 105), abs=4)


@pytest.mark.parametrize("axis", [0, 1, 2])
def test_one_slice_is_a_2d_image(axis):
    ring = phantoms.circle(FLAT, 9)
    voxels = np.expand_dims(phantoms.tubes_scan(FLAT, (ring, 0.8)).voxels, axis)
    direction = np.insert(FLAT.direction, axis, phantoms.TURN[:, 2], axis=1)
    grid = Grid(voxels.shape, np.insert(FLAT.spacing, axis, 5), FLAT.origin, direction)
    result = fit_vessels(Volume(voxels, grid))
    assert phantoms.distances(all_points(result), ring).max() < 0.1
    assert result.reconstruction[result.mask].mean() == pytest.approx(350, rel=0.2)


def test_a_mask_limits_the_search(fork_scan):
    mask = np.zeros(GRID.shape, bool)
    mask[..., :24] = True
    result = fit_vessels(fork_scan, mask=mask)
    (trunk,) = result.branches
    assert trunk.mean_radius == pytest.approx(1.5, rel=0.05)
    assert GRID.to_index(trunk.points)[:, 2].max() < 24 and not result.mask[~mask].any()
    cropped = Volume(mask, GRID).cropped((slice(2, None), slice(None), slice(30)))
    assert (fit_vessels(fork_scan, mask=cropped).mask == result.mask).all()


def test_missing_voxels_are_no_structure(fork_scan):
    voxels = fork_scan.voxels.copy()
    voxels[:8], voxels[30:33, 5:8] = np.nan, np.nan
    assert len(fit_vessels(Volume(voxels, GRID)).branches) == 3


def test_the_sample_is_recovered_with_its_circle_of_willis():
    truth = angiogram(128, seed=3)
    result = fit_vessels(truth.volume)
    points, true_points = all_points(result), all_points(truth)
    assert len(truth.branches) == len(truth.nodes)  # one piece with one loop
    assert result.pieces == 1 and result.loops >= 1
    assert (spatial.KDTree(true_points).query(points)[0] < 0.75).mean() > 0.97
    assert (spatial.KDTree(points).query(true_points)[0] < 1).mean() > 0.97


def test_results_do_not_depend_on_the_threads(fork_scan, monkeypatch):
    results = []
    for threads in "13":
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        results.append(fit_vessels(fork_scan))
    assert (all_points(results[0]) == all_points(results[1])).all()
    assert (results[0].reconstruction == results[1].reconstruction).all()


def test_progress_rises_to_one_and_the_job_can_be_cancelled(fork_scan):
    shares, cancel = [], Event()
    fit_vessels(fork_scan, progress=lambda _, share: shares.append(share))
    assert shares == sorted(shares) and shares[-1] == 1
    with pytest.raises(CancelledError):
        fit_vessels(fork_scan, cancel=cancel, progress=lambda _, s: s > 0.6 and cancel.set())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"polarity": "grey"}, "polarity"),
        ({"mask": np.ones((3, 4, 5))}, "must match"),
        ({"mask": np.zeros(GRID.shape)}, "nothing to search"),
    ],
)
def test_bad_options_are_refused(fork_scan, options, message):
    with pytest.raises(VoxbayesError, match=message):
        fit_vessels(fork_scan, **options)


def test_impossible_jobs_are_refused(monkeypatch):
    with pytest.raises(VoxbayesError, match="too small"):
        fit_vessels(np.ones((1, 50)))
    with pytest.raises(VoxbayesError, match="positive"):
        VesselParameters(max_radius_mm=-1)
    monkeypatch.setattr("voxbayes.memory.available_bytes", lambda: 1000)
    with pytest.raises(VoxbayesError, match="memory"):
        fit_vessels(np.ones((30, 30, 30)))


@given(
    shape=st.lists(st.integers(4, 24), min_size=2, max_size=3),
    thickness=st.floats(0.1, 8),
    seed=st.integers(0, 1000),
)
def test_any_small_image_gives_a_sound_result(shape, thickness, seed):
    rng = np.random.default_rng(seed)
    image = rng.standard_normal(shape) ** 3
    image[..., rng.integers(shape[-2]), :] += 30 * (rng.random((*shape[:-2], 1)) < 0.3)
    result = fit_vessels(image, spacing=[thickness, *[1] * (len(shape) - 1)])
    assert np.isfinite(result.reconstruction).all()
    for branch in result.branches:
        assert branch.length > 0 and branch.min_radius > 0
        assert 0 <= branch.fit.min() <= branch.fit.max() <= 1
