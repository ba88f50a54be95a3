"""The Gaussian intensity model against known Gaussians, and the paper's experiment."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from vessels import tube_phantoms as phantoms
from voxbayes import VesselParameters, Volume, VoxbayesError, fit_vessels
from voxbayes.vessels import blocks, reconstruct
from voxbayes.vessels.pyramid import Level
from voxbayes.vessels.result import BLOB, LINE, PLANE

GRID = phantoms.oblique_grid()


def gaussian(grid, centre, axes, sigmas):
    return np.exp(-((((phantoms.world(grid) - centre) @ axes.T) / sigmas) ** 2).sum(axis=-1) / 2)


def best(features, block_size, count=4):
    """The blocks of one size that see the most of a structure."""
    sized = features[np.isclose(features.block_sizes, block_size)]
    return sized[np.argsort(-sized.windowed[:, 6])[:count]]


@settings(max_examples=10)
@given(seed=st.integers(0, 1000))
def test_the_nearest_block_recovers_a_gaussian_wherever_it_lies(seed):
    rng = np.random.default_rng(seed)
    (centre,), axes = (
        phantoms.place(GRID, rng.uniform(-4, 4, 3)),
        Rotation.random(rng=rng).as_matrix(),
    )
    sigmas = np.array([1.5, 1.1, 0.8])
    result = fit_vessels(Volume(50 + 200 * gaussian(GRID, centre, axes, sigmas), GRID))
    found = best(result.features, 8.8, 1)
    assert np.linalg.norm(found.centres - centre, axis=1).max() < 0.08
    assert found.sigmas / sigmas == pytest.approx(1, abs=0.08)
    assert np.abs(np.einsum("nki,ki->nk", found.axes, axes)).min() > 0.98
    assert found.amplitudes == pytest.approx(200, rel=0.1)
    assert found.chi2.max() < 0.02


@pytest.mark.parametrize(
    "grid", [GRID, phantoms.oblique_grid((130, 140), (0.7, 0.55))], ids=["3D", "2D"]
)
@pytest.mark.parametrize(("sigma", "block_size"), [(0.6, 4.4), (0.9, 8.8), (1.6, 17.6)])
def test_a_gaussian_line_gives_its_axis_and_width(grid, sigma, block_size):
    (centre,) = phantoms.place(grid, (0.9, -1.3, 0.6)[: grid.ndim])
    way = grid.direction @ np.array([0.6, 0.8, 0.7][: grid.ndim])
    axes = np.linalg.svd(way[None])[2]
    image = 50 + 200 * gaussian(grid, centre, axes, np.array([np.inf, sigma, sigma]))
    features = fit_vessels(Volume(image, grid)).features
    found = best(features[np.linalg.norm(features.centres - centre, axis=1) < 9], block_size)
    assert (found.classes == LINE).all() and found.indices.sum(axis=1) == pytest.approx(1)
    assert np.abs(found.axes[:, 0] @ axes[0]).min() > 0.995
    assert np.linalg.norm((found.centres - centre) @ axes[1:].T, axis=1).max() < sigma / 8
    assert found.sigmas[:, 1 : grid.ndim] == pytest.approx(sigma, rel=0.1)


def test_the_spectrum_alone_gives_a_close_start():
    level = Level(np.zeros((9, 9, 9), "f4"), np.array([1.3, 1, 0.9]), np.zeros(3), np.zeros(3))
    lattice = blocks.Lattice(level, 16)
    offsets = np.stack(np.meshgrid(*lattice.offsets, indexing="ij"), axis=-1).reshape(-1, 3)
    centre, precision = [1.2, -0.7, 2], phantoms.TURN @ np.diag([0.2, 0.3, 0.5]) @ phantoms.TURN.T
    block = np.exp(-np.einsum("ni,ij,nj->n", offsets - centre, precision, offsets - centre) / 2)
    (start,) = blocks._fourier_start(block[None].astype("f4"), lattice)
    assert start[:3] == pytest.approx(centre, abs=0.02)
    assert start[3:] == pytest.approx(precision[np.triu_indices(3)], abs=0.01)


@pytest.mark.parametrize("hollow", [True, False])
def test_a_sphere_is_planes_and_two_cylinders_are_lines(hollow):
    grid = phantoms.oblique_grid((56, 64, 72), (1.2, 1, 1))
    (centre,) = phantoms.place(grid, (0, 2, -10))
    depth = np.linalg.norm(phantoms.world(grid) - centre, axis=-1) - 17
    crossing = phantoms.segment(grid, (5, -40, -20), (-5, 40, 0))
    upright = phantoms.segment(grid, (-40, 5, 24), (40, 3, 24))
    sphere = np.exp(-(depth**2) / 2) if hollow else np.clip(0.5 - depth, 0, 1)
    signal = np.maximum(sphere, phantoms.lumen(grid, (crossing, 1.5), (upright, 2.5)))
    features = fit_vessels(phantoms.scan(grid, signal)).features
    features = features[features.block_sizes == 16]

    outward = features.centres - centre
    from_sphere = np.abs(np.linalg.norm(outward, axis=1) - 17)
    from_crossing, from_upright = (
        phantoms.distances(features.centres, a) for a in (crossing, upright)
    )
    shell = (from_sphere < 4) & (from_crossing > 8) & (from_upright > 8)
    assert shell.sum() > 40 and (features.classes[shell] == PLANE).mean() > 0.9
    normals = (features.axes[shell, 2] * outward[shell]).sum(axis=1)
    assert np.median(np.abs(normals) / np.linalg.norm(outward[shell], axis=1)) > 0.98
    for away in (from_crossing, from_upright):
        on_cylinder = (away < 1) & (from_sphere > 7)
        assert on_cylinder.sum() > 3 and (features.classes[on_cylinder] == LINE).mean() > 0.9


def test_a_round_spot_is_a_blob():
    (centre,) = phantoms.place(GRID, (1, 2, 3))
    features = fit_vessels(Volume(gaussian(GRID, centre, np.eye(3), 1.2), GRID)).features
    assert (best(features, 8.8).classes == BLOB).all()


def test_selection_keeps_large_blocks_on_a_straight_vessel_and_small_ones_at_a_fork():
    grid = phantoms.oblique_grid((250, 260), (1, 1))
    trunk, side = (
        phantoms.segment(grid, (-20, -130), (20, 130)),
        phantoms.segment(grid, (8, 52), (140, 35)),
    )
    result = fit_vessels(phantoms.tubes_scan(grid, (trunk, 3), (side, 3), noise=0.01))
    kept = result.features[result.features.selected]
    kept = kept[kept.windowed[:, 6] > 100]
    away = np.linalg.norm(kept.centres - side[0], axis=1)
    assert np.median(kept.block_sizes[away > 50]) > np.median(kept.block_sizes[away < 10])
    assert (
        result.run["model"]["share_kept"]
        == result.run["model"]["kept"] / result.run["model"]["blocks"]
    )
    assert result.run["model"]["share_kept"] < 0.05


def test_reconstructions_resemble_the_image():
    signal = phantoms.lumen(GRID, *phantoms.fork(GRID))
    contrast = phantoms.scan(GRID, signal, noise=0).voxels - 100
    volume = phantoms.scan(GRID, signal)
    result = fit_vessels(volume)

    def error(image):
        return np.linalg.norm((image - contrast)[result.mask]) / np.linalg.norm(
            contrast[result.mask]
        )

    assert error(result.reconstruction) < 0.25
    assert result.run["model"]["reconstruction_error"] == pytest.approx(
        error(result.reconstruction), abs=0.03
    )
    fine, coarse = (error(reconstruct(result.features, GRID, size)) for size in (4.4, 17.6))
    assert fine < 0.25 < coarse
    finest_only = fit_vessels(volume, parameters=VesselParameters(acceptable_chi2=0))
    assert error(finest_only.reconstruction) == pytest.approx(fine)
    with pytest.raises(VoxbayesError, match=r"sizes are 4\.4, 8\.8"):
        reconstruct(result.features, GRID, 5)


def test_the_sum_equals_the_plain_formula():
    features = fit_vessels(phantoms.tubes_scan(GRID, *phantoms.fork(GRID))).features
    some = features[features.selected][::15]
    plain = sum(
        row[6] * row[7] * gaussian(GRID, row[:3], axes, row[3:6])
        for row, axes in zip(some.windowed, some.axes, strict=True)
    )
    assert reconstruct(some, GRID) == pytest.approx(plain, abs=0.01 * plain.max())
