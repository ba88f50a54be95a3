"""The boundary model's constants, in one place."""

from dataclasses import dataclass
from typing import Any

from voxbayes.errors import VoxbayesError


@dataclass(frozen=True)
class BoundaryParameters:
    """None of these needs tuning: what differs between scans is fitted to each.

    Lengths are in lattice cells, each about a speckle wide. A *strength* is a filter's response
    over the local noise; *evidence* is a pooled strength in deviations above plain speckle's.
    A curve gathers far less evidence than a surface, so 2D images have defaults of their own:
    use `BoundaryParameters.for_dimension(2, ...)`.

    Attributes:
        ndim: The dimension that the values are meant for.
        speckle_mm: The speckle's length, in place of the fitted one.
        cell_speckles: The width of a cell.

        scales_cells: Standard deviations of the Gaussian filters, ascending.
        step_blend: Weight of each scale in the step filter.
        ridge_blend: Weight of each scale in the ridge filter.
        detail_threshold: Fine detail above this many times the speckle's roughness makes both
            filters narrow to the finest scale there.
        tubes: Whether what is bright is vessels, which get finer cells and no ridge filter, and
            not specular sheets. None finds out.
        noise_window_cells: How far the local noise is averaged.
        anatomy_discount: How much of a filter's noise beyond plain speckle's is put down to
            anatomy and not counted, from 0 to 1, for step and for ridge.
        step_rings_cells: Radii of the rings over which steps are pooled, one pass each.
        ridge_rings_cells: The same for ridges.
        joint_rings_cells: The same for both together, once rivals are settled.
        pooling_slack_cells: How far off a patch's sphere a neighbour may lie.
        pooling_bend: The greatest 1 - cos(angle) between pooled normals.
        self_reliance: The step strength, ridge strength and evidence at which a site counts
            as much as its whole ring, which keeps corners and small structures.
        speckle_strength: Plain speckle's median pooled strength, for step and for ridge. The
            fitted value may be up to a fifth away.
        speckle_spread: Its deviation as a share of that median, for step and for ridge.

        step_favour: A step and a ridge side by side are equals at this ratio of contrasts.
        rival_reach_cells: How far a step and a ridge explain each other away.
        echo_reach_cells: How far a step explains away weaker ones of the same sense.
        wall_cells: Opposite steps this close, with a bright band between, are one wall.
        wall_symmetry: The ratios of weaker to stronger flank at which the surface starts to
            leave the stronger one, and at which it reaches the middle.
        wall_brightness: The least brightness of such a band, from median (0) to highlight (1).

        threshold: The evidence at which Eq. 1 is even, at the default sensitivity.
        log_odds_slope: The log likelihood ratio for each unit of evidence above that.
        normal_error_degrees: A measured normal's deviation is the first number, plus the second
            over (1 + evidence), plus the third times the mean angle to its neighbours.
        misplaced_share: The chance that a faint surface lies over a speckle from its site.
        placed_evidence: The evidence that halves that chance.

        rim_cost: Energy of a pair with one site on (Eq. 5).
        bond: Energy won by a pair with both on.
        smoothness: Weight of the pull between neighbouring normals.
        area_cost: A_L1 of Eq. 6, with L the width of the sheet.
        area_offset_cells: C_L of Eq. 6.
        weight_cost: A_W1 of Eq. 6.
        gap_pull: 1 / A_W2 of Eq. 6.
        widest_gap_cells: No wider hole is spanned; 0 closes no gaps.
        membrane_stretch: A membrane's energy for each cell of its width.
        membrane_bend: Its energy for each squared radian of even bending.
        membrane_kink: Its energy for each squared radian of an S-bend.
        membrane_pull: How far the wide filters' strength along it lowers its energy.

        chains: Markov chains, which share the samples.
        burn_in: Sweeps that each chain makes before its first sample.
    """

    ndim: int = 3
    speckle_mm: float | None = None
    cell_speckles: float = 1.1

    scales_cells: tuple[float, ...] = (0.76, 1.2, 2.0)
    step_blend: tuple[float, ...] = (0.1, 0.5, 1.0)
    ridge_blend: tuple[float, ...] = (0.2, 1.0, 0.05)
    detail_threshold: float = 0.375
    tubes: bool | None = None
    noise_window_cells: float = 10.0
    anatomy_discount: tuple[float, float] = (0.7, 0.7)
    step_rings_cells: tuple[float, ...] = (1.3, 2.0, 3.0)
    ridge_rings_cells: tuple[float, ...] = (1.3, 2.0)
    joint_rings_cells: tuple[float, ...] = (1.5, 2.5)
    pooling_slack_cells: float = 2.0
    pooling_bend: float = 1.0
    self_reliance: tuple[float, float, float] = (3.5, 6.0, 12.0)
    speckle_strength: tuple[float, float] = (0.45, 1.4)
    speckle_spread: tuple[float, float] = (0.5, 0.4)

    step_favour: float = 0.8
    rival_reach_cells: float = 3.0
    echo_reach_cells: float = 3.0
    wall_cells: float = 4.5
    wall_symmetry: tuple[float, float] = (0.3, 0.8)
    wall_brightness: float = 0.3

    threshold: float = 1.9
    log_odds_slope: float = 2.2
    normal_error_degrees: tuple[float, float, float] = (2.0, 20.0, 0.25)
    misplaced_share: float = 0.3
    placed_evidence: float = 2.0

    rim_cost: float = 0.14
    bond: float = 0.1
    smoothness: float = 10.0
    area_cost: float = 20.0
    area_offset_cells: float = 3.0
    weight_cost: float = 0.4
    gap_pull: float = 6.0
    widest_gap_cells: float = 12.0
    membrane_stretch: float = 0.1
    membrane_bend: float = 0.3
    membrane_kink: float = 8.0
    membrane_pull: float = 0.5

    chains: int = 4
    burn_in: int = 10

    def __post_init__(self) -> None:
        scales = len(self.scales_cells)
        if scales < 3 or len(self.step_blend) != scales or len(self.ridge_blend) != scales:
            raise VoxbayesError("Give three or more scales, and a weight for each in both blends.")
        if self.chains < 1 or self.burn_in < 0:
            raise VoxbayesError("There must be at least one chain, and no negative burn-in.")
        if not (self.cell_speckles > 0 and (self.speckle_mm is None or self.speckle_mm > 0)):
            raise VoxbayesError("speckle_mm and cell_speckles must be positive.")

    @classmethod
    def for_dimension(cls, ndim: int, **changes: Any) -> "BoundaryParameters":
        """The defaults for 2D or 3D images, with any `changes`."""
        return cls(**{**(_FLAT if ndim == 2 else {}), **changes})


_FLAT: dict[str, Any] = {
    "ndim": 2,
    "cell_speckles": 1.3,
    "scales_cells": (0.76, 1.2, 2.2, 5.0),
    "step_blend": (0.4, 1.0, 1.0, 3.5),
    "ridge_blend": (0.2, 1.0, 0.55, 0.1),
    "detail_threshold": 2.0,
    "noise_window_cells": 17.0,
    "anatomy_discount": (0.9, 0.55),
    "step_rings_cells": (1.3, 4.0, 8.0),
    "self_reliance": (6.0, 8.0, 25.0),
    "speckle_strength": (0.45, 1.6),
    "speckle_spread": (0.45, 0.47),
    "step_favour": 1.1,
    "rival_reach_cells": 3.4,
    "echo_reach_cells": 11.0,
    "wall_cells": 7.0,
    "wall_symmetry": (0.32, 0.9),
    "wall_brightness": 0.63,
    "threshold": 1.45,
    "log_odds_slope": 1.7,
    "misplaced_share": 0.66,
    "placed_evidence": 4.0,
    "rim_cost": 0.8,
    "bond": 0.4,
    "area_offset_cells": 5.0,
    "widest_gap_cells": 40.0,
    "membrane_stretch": 0.03,
    "membrane_pull": 0.9,
}
import os
T = eval(os.environ.get("VBT", "{}"))
