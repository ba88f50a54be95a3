"""Switch off each part of the boundary model in turn, and print the table of docs/boundaries.md."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy.spatial import KDTree

from timing import markdown
from voxbayes import Boundaries, BoundaryParameters, estimate_boundaries
from voxbayes.samples import EchoSample, organ, plain_speckle
from voxbayes.samples.clay import Clay, centred_grid
from voxbayes.samples.echo import Structure, scan
from voxbayes.samples.probe import Probe

SEEDS = (101, 102, 103)
TOLERANCE_VOXELS = 2
SENSITIVITIES = (0.4, 0.5, 0.6, 0.7, 0.8)
VARIANTS: dict[str, dict[str, Any]] = {
    "The whole model": {},
    "No pair prior": {"rim_cost": 0, "blank_rim_cost": 0, "bond": 0, "smoothness": 0},
    "No area prior": {"area_cost": 0},
    "No gap closing": {"widest_gap_cells": 0},
    "No narrowing to fine detail": {"detail_range": (1e6, 2e6), "self_reliance": (1e6, 1e6, 1e6)},
    "No ridge filter": {"tubes": True, "tube_fineness": 1},
}


def faint_lesions(seed: int) -> EchoSample:
    """Two faint changes of texture, and a thin capsule with drop-outs."""
    grid = centred_grid(128, (100, 100, 100))
    dark, bright, capsule, holes = (Clay() for _ in range(4))
    dark.egg((-19, 16, -17), (14, 12, 15))
    bright.egg((19, 18, -18), (11, 13, 10))
    capsule.egg((0, 8, 19), (21, 18, 17))
    for centre in (-7, -9, 19), (8, 25, 17):
        holes.egg(centre, (5.5, 8, 5.5))
    structures = [
        Structure(dark.distance(grid), scatter_db=-5),
        Structure(bright.distance(grid), scatter_db=5),
        Structure(capsule.distance(grid), scatter_db=-1, wall_db=16),
    ]
    probe = Probe(apex_mm=-95, near_mm=47, far_mm=143, fan_degrees=56, sweep_degrees=56)
    return scan(grid, probe, structures, drop_outs=holes.distance(grid), seed=seed)


def scenes() -> Iterator[EchoSample]:
    for seed in SEEDS:
        yield organ(size=(128, 96, 112), seed=seed)
        yield faint_lesions(seed)


def scores(sample: EchoSample, result: Boundaries) -> tuple[float, ...]:
    """Recall, precision, F and normal error at probability 0.5; then the calibration error."""
    truth = np.argwhere(sample.surface)
    voxels = np.column_stack(np.unravel_index(result.sites, result.grid.shape))
    away, nearest = KDTree(truth).query(voxels)
    right, shown = away <= TOLERANCE_VOXELS, result.site_mean >= 0.5
    recall = np.mean(KDTree(voxels[shown]).query(truth)[0] <= TOLERANCE_VOXELS)
    precision = right[shown].mean()
    cosine = np.sum(sample.normals[tuple(truth[nearest].T)] * result.site_normal, axis=1)
    degrees = np.degrees(np.arccos(np.minimum(np.abs(cosine[right & shown]), 1))).mean()
    claimed = result.site_mean >= 0.1
    stated = result.site_mean[claimed]
    excess = np.bincount((stated * 10).astype(int), stated - right[claimed])
    f_measure = 2 / (1 / recall + 1 / precision)
    return recall, precision, f_measure, degrees, np.abs(excess).sum() / claimed.sum()


def main() -> None:
    samples = list(scenes())
    blanks = [plain_speckle(seed=seed) for seed in SEEDS]
    columns = {"Recall": ".3f", "Precision": ".3f", "F": ".3f"}
    columns |= {"Normal error (°)": ".1f", "Calibration error": ".3f"}
    table: dict[str, dict[str, str]] = {
        name: {} for name in ("Sensitivity", *columns, "False voxels")
    }
    for variant, changes in VARIANTS.items():
        estimate = partial(estimate_boundaries, parameters=BoundaryParameters(**changes))
        # Dropping a term also moves the threshold, so each variant gets its best sensitivity.
        trials = {
            level: np.mean([scores(s, estimate(s.volume, sensitivity=level)) for s in samples], 0)
            for level in SENSITIVITIES
        }
        best = max(trials, key=lambda level: trials[level][2])
        table["Sensitivity"][variant] = str(best)
        for (name, style), value in zip(columns.items(), trials[best], strict=True):
            table[name][variant] = format(value, style)
        means = [estimate(s.volume, sensitivity=best).site_mean for s in blanks]
        false = sum(np.sum(mean >= 0.5) for mean in means) / sum(s.fan.sum() for s in blanks)
        table["False voxels"][variant] = f"{false:.4%}"
    print(markdown("Ablation", table))


if __name__ == "__main__":
    main()
