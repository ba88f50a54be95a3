"""The simulated scans obey the physics that they claim, and their answers are true."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from voxbayes import VoxbayesError
from voxbayes.samples import fetus, organ, plain_speckle, sample_volume
from voxbayes.samples.clay import Clay, centred_grid
from voxbayes.samples.echo import DYNAMIC_RANGE_DB, WHITE_DB, Structure, scan
from voxbayes.samples.probe import Beams, Probe

PROBE = Probe(apex_mm=-60, near_mm=25, far_mm=95, fan_degrees=60, sweep_degrees=50)
GRID = centred_grid((90, 84, 70), (80, 70, 76))
CENTRE = np.array([3.0, 4.0, -5.0])


def decibels(sample):
    return (sample.volume.voxels / 255 - 1) * DYNAMIC_RANGE_DB + WHITE_DB


def points(grid):
    return grid.to_world(np.moveaxis(np.indices(grid.shape), 0, -1))


def near(centre, radius, grid=GRID):
    return np.linalg.norm(points(grid) - centre, axis=-1) < radius


def ball(radius, centre=CENTRE):
    clay = Clay()
    clay.egg(centre, radius)
    return clay.distance(GRID)


def test_speckle_has_the_statistics_of_a_rayleigh_envelope():
    sample = plain_speckle(64, speckle_mm=2.5)
    levels = decibels(sample)[sample.fan]
    # The log of an exponential power has a mean of -2.51 dB and a deviation of 5.57 dB, which
    # scan conversion smooths.
    assert levels.mean() == pytest.approx(-2.51, abs=0.2)
    assert 3.5 < levels.std() < 5.57
    assert np.mean((levels - levels.mean()) ** 3) < 0
    assert not sample.surface.any()


def test_speckle_widens_across_the_beam_with_depth_but_not_along_it():
    levels = decibels(scan(GRID, PROBE, [], speckle_mm=2.5))

    def roughness(depths, axis):
        return np.diff(levels[33:57, depths, 26:44], axis=axis).std()

    shallow, deep = slice(6, 20), slice(62, 76)
    assert roughness(shallow, 0) > 1.7 * roughness(deep, 0)
    assert roughness(shallow, 1) == pytest.approx(roughness(deep, 1), rel=0.2)


def test_the_fan_is_the_probes_sector_and_nothing_else_is_black():
    sample = scan(GRID, PROBE, [])
    x, y, z = np.moveaxis(points(GRID) - (0, PROBE.apex_mm, 0), -1, 0)
    reach = np.sqrt(x**2 + y**2 + z**2)
    sector = (reach >= 25) & (reach <= 95) & (abs(z) <= reach / 2)
    sector &= abs(x) <= y * np.tan(np.radians(25))
    assert np.mean(sample.fan != sector) < 1e-4
    assert np.array_equal(sample.volume.voxels > 0, sample.fan)


def test_a_field_returns_to_its_place_through_the_beams():
    beams = Beams(PROBE, GRID, 0.8)
    ramp = (points(GRID) @ (1, -2, 3)).astype(np.float32)
    inner = ndimage.binary_erosion(beams.fan(), iterations=2)
    assert np.abs(beams.to_voxels(beams.from_voxels(ramp)) - ramp)[inner].max() < 0.05


def test_the_true_surface_of_a_ball_is_thin_closed_and_has_radial_normals():
    sample = scan(GRID, PROBE, [Structure(ball(15), -10)])
    offsets = points(GRID)[sample.surface] - CENTRE
    radii = np.linalg.norm(offsets, axis=1)
    assert np.abs(radii - 15).max() <= GRID.spacing.max() / 2 + 1e-3
    assert np.sum(sample.normals[sample.surface] * offsets / radii[:, None], 1).min() > 0.9999
    assert ndimage.label(~sample.surface)[1] == 2


def test_a_texture_boundary_has_the_contrast_that_it_was_given():
    levels = decibels(scan(GRID, PROBE, [Structure(ball(15), -10)]))
    shell = near(CENTRE, 21) & ~near(CENTRE, 18)
    assert levels[near(CENTRE, 12)].mean() - levels[shell].mean() == pytest.approx(-10, abs=0.7)


def test_a_wall_is_brightest_where_it_faces_the_probe_and_silent_in_a_drop_out():
    front, side, back = np.add(CENTRE, [(0, -15, 0), (15, -2, 0), (0, 15, 0)])
    wall = Structure(ball(15), 0, wall_db=20)
    sample = scan(GRID, PROBE, [wall], drop_outs=ball(9, back))
    facing, grazing, dropped = (
        decibels(sample)[sample.surface & near(place, 5)].mean() for place in (front, side, back)
    )
    assert facing > grazing + 5 > dropped + 7
    assert dropped == pytest.approx(-2.5, abs=2.5)


@pytest.mark.parametrize("loss", [0.6, -0.3])
def test_a_loss_changes_what_lies_behind_by_its_path_length(loss):
    clear, lossy = (
        decibels(scan(GRID, PROBE, [Structure(ball(10, (0, 0, 0)), 0, loss_db_per_mm=per_mm)]))
        for per_mm in (0, loss)
    )
    change = lossy - clear
    assert change[near((0, 22, 0), 3)].mean() == pytest.approx(-20 * loss, abs=0.6)
    assert not change[near((0, -20, 0), 5)].any()


def test_the_fetus_is_one_body_inside_the_fan_with_its_head_up_and_its_face_forward():
    sample = fetus((104, 72, 80))
    body = sample.distances[0] < 0
    assert ndimage.label(body, np.ones((3, 3, 3)))[1] == 1
    assert sample.fan[ndimage.binary_dilation(body)].all()
    inside = points(sample.volume.grid)[body]
    nose = inside[inside[:, 1].argmin()]
    assert nose[2] > 10
    assert sample.volume.voxels[body].mean() > sample.volume.voxels[sample.fan & ~body].mean() + 50


@settings(max_examples=12)
@given(st.sampled_from([fetus, organ]), st.tuples(*[st.integers(4, 30)] * 3), st.integers(0, 99))
def test_any_size_and_seed_give_a_scan_with_unit_normals(simulate, shape, seed):
    sample = simulate(shape, seed)
    assert sample.volume.shape == shape
    assert np.allclose(np.linalg.norm(sample.normals[sample.surface], axis=1), 1, atol=1e-5)
    assert not sample.surface[~sample.fan].any()


def test_a_seed_gives_one_scan_at_any_thread_count(monkeypatch):
    scans = []
    for threads, seed in ("1", 3), ("3", 3), ("3", 4):
        monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
        scans.append(organ(40, seed).volume.voxels)
    assert np.array_equal(scans[0], scans[1])
    assert not np.array_equal(scans[1], scans[2])


def test_an_unknown_sample_names_the_known_ones():
    with pytest.raises(VoxbayesError, match="sample:fetus, sample:organ, sample:angiogram"):
        sample_volume("foetus")
