"""The Gibbs sampler against the exact posterior, and the latent attributes that steer it."""

from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from voxbayes.boundaries.components import label
from voxbayes.boundaries.gaps import NEVER, Gaps
from voxbayes.boundaries.sampler import Chain, Field
from voxbayes.boundaries.summarise import summarise


def field_of(log_odds, measured, edges, *, ndim=3, precision=20.0, area_cost=(0.0,)):
    """`edges` are (i, j, rim, bond, stiffness)."""
    rows = sorted([*edges, *[(j, i, *terms) for i, j, *terms in edges]])
    site, other, rim, bond, stiffness = np.array(rows, np.float32).T.copy()
    return Field(
        log_odds=np.float32(log_odds),
        precision=np.full(len(log_odds), precision, np.float32),
        measured=np.float32(measured),
        starts=np.searchsorted(site, np.arange(len(log_odds) + 1)),
        other=other.astype(np.int32),
        rim=rim,
        bond=bond,
        stiffness=stiffness,
        area_cost=np.float32(area_cost),
        ndim=ndim,
    )


def tiny_field(seed, ndim):
    rng = np.random.default_rng(seed)
    measured = (0.3 * rng.standard_normal((5, 3)) + [0, 0, 1]) * [ndim - 2, 1, 1]
    measured *= rng.choice([-1, 1], (5, 1)) / np.linalg.norm(measured, axis=1, keepdims=True)
    edges = [
        (i, j, *rng.uniform(0.1, 0.6, 2), rng.uniform(3, 12) * np.sign(measured[i] @ measured[j]))
        for i, j in [(0, 1), (1, 2), (2, 3), (3, 0), (0, 2), (3, 4)]
    ]
    precision = rng.uniform(10, 40, 5)
    return field_of(rng.normal(0.5, 1, 5), measured, edges, ndim=ndim, precision=precision), edges


def enumerate_posterior(field, edges):
    """Every field's probability, with its normals integrated out; and the mean n nᵀ per site."""
    rng, count = np.random.default_rng(0), len(field.log_odds)
    weights, tensors = [], []
    fields = np.array(list(product([False, True], repeat=count)))
    for on in fields:
        kappa, measured = field.precision.astype(float), field.measured.astype(float)
        matrix, log_weight = np.diag(kappa), field.log_odds @ on
        for i, j, rim, bond, stiffness in edges:
            log_weight += bond * (on[i] and on[j]) - rim * (on[i] != on[j])
            if on[i] and on[j]:
                matrix[[i, j], [i, j]] += abs(stiffness)
                matrix[[i, j], [j, i]] -= stiffness
        pull = kappa[:, None] * measured
        mean = np.linalg.solve(matrix, pull)
        log_weight += 0.5 * np.sum(pull * (mean - measured))
        log_weight += 0.5 * field.ndim * (np.log(kappa).sum() - np.linalg.slogdet(matrix)[1])
        sigma = np.sqrt(np.diag(np.linalg.inv(matrix)))[:, None] * [field.ndim - 2, 1, 1]
        normals = mean + sigma * rng.standard_normal((8000, count, 3))
        normals /= np.linalg.norm(normals, axis=-1, keepdims=True)
        weights.append(np.exp(log_weight))
        tensors.append(np.einsum("nsa,nsb->sab", normals, normals) / 8000 * on[:, None, None])
    weights = np.array(weights) / np.sum(weights)
    return weights, weights @ fields, np.einsum("f,fsab->sab", weights, tensors)


@pytest.mark.parametrize(("seed", "ndim"), [(1, 3), (2, 3), (3, 2)])
def test_the_sampler_matches_exact_enumeration(seed, ndim):
    field, edges = tiny_field(seed, ndim)
    exact_fields, exact_mean, tensor = enumerate_posterior(field, edges)
    chain, visits, sweeps = Chain(field, np.zeros(5, bool), (seed,)), np.zeros(32), 40_000
    for sweep in range(sweeps):
        chain.sweep(sweep)
        visits[chain.on @ [16, 8, 4, 2, 1]] += 1
    table = summarise([chain], np.ones(5))

    assert np.abs(visits / sweeps - exact_fields).max() < 0.012
    assert table[:, 0] == pytest.approx(exact_mean, abs=0.012)
    values, vectors = np.linalg.eigh(tensor / exact_mean[:, None, None])
    assert np.abs(np.sum(vectors[..., -1] * table[:, 1:4], axis=1)).min() > np.cos(np.radians(1))
    assert table[:, 4] == pytest.approx(np.degrees(np.arcsin(np.sqrt(1 - values[:, -1]))), rel=0.03)


def two_sheets(log_odds):
    """A sheet of 8 by 8 sites and a fragment of 2 by 2, all with the same evidence."""
    sheet, fragment = np.arange(64).reshape(8, 8), 64 + np.arange(4).reshape(2, 2)
    edges = [
        (i, j, 0.3, 0.2, 1.0)
        for grid in (sheet, sheet.T, fragment, fragment.T)
        for i, j in zip(grid[:-1].ravel(), grid[1:].ravel(), strict=True)
    ]
    cost = 40 / (np.arange(1, 40) + 1)
    return field_of(np.full(68, log_odds), [[0, 0, 1]] * 68, edges, area_cost=cost - cost[-1])


def run(chain, sweeps, gaps=None):
    for sweep in range(sweeps):
        log_odds = gaps and gaps.close(chain, sweep)
        chain.measure_areas()
        chain.sweep(sweep if sweep >= sweeps // 2 else None, log_odds)
    return summarise([chain], np.ones(len(chain.state)))[:, 0]


def test_the_area_prior_grows_a_sheet_and_erases_a_fragment():
    start = (np.arange(68) < 24) | (np.arange(68) >= 64)
    mean = run(Chain(two_sheets(3.0), start, (0,)), 600)
    assert mean[24:64].mean() > 0.8
    assert mean[64:].mean() < 0.2


@pytest.mark.parametrize(("rims_on", "expected"), [(True, 0.4), (False, 0.0)])
def test_a_gap_closes_with_its_chance_and_only_between_rims_that_are_on(rims_on, expected):
    log_odds = [12 if rims_on else -12, NEVER, NEVER, 12]
    field = field_of(log_odds, [[0, 0, 1]] * 4, [(i, i + 1, 0.1, 0.1, 1.0) for i in range(3)])
    both = np.ones(2)
    gaps = Gaps(np.array([1, 2]), np.array([[0, 3]] * 2), 0.4 * both, 12 * both, 0.3 * both)
    mean = run(Chain(field, np.zeros(4, bool), (0,)), 400, gaps)
    assert mean[1:3] == pytest.approx(expected, abs=0.02)


@given(st.integers(0, 10**6), st.floats(0.1, 0.7), st.sampled_from([(9, 14), (5, 7, 8)]))
def test_union_find_gives_the_sizes_of_the_connected_pieces(seed, share, shape):
    mask = np.random.default_rng(seed).random(shape) < share
    root, size = label(mask)
    pieces, count = ndimage.label(mask)
    assert np.array_equal(size, np.bincount(pieces.ravel())[pieces] * mask)
    assert len(np.unique(root[mask])) == count
