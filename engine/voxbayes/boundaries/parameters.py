"""The boundary model's constants, in one place."""

from dataclasses import dataclass
from typing import Any

from voxbayes.errors import VoxbayesError


@dataclass(frozen=True)
class BoundaryParameters:
    """None of these needs tuning: what differs between scans is fitted to each.

    Lengths are in lattice cells, each about a speckle wide. A *strength* is a filter's response
    over the local noise; *evidence* is a pooled strength in deviations above plain speckle's.
    Pairs of values are for the step filter, then the ridge filter, unless they say otherwise.

    A curve gathers far less evidence than a surface, so 2D images have defaults of their own:
    use `BoundaryParameters.for_dimension(2, ...)`.
    """

    ndim: int = 3
    """The dimension that the values are meant for."""

    # The lattice
    speckle_mm: float | None = None
    """The speckle's length, in place of the fitted one."""
    cell_speckles: float = 1.16
    """The width of a cell."""
    tubes: bool | None = None
    """Whether what is bright is vessels, and not specular sheets. None finds out."""
    tube_fineness: float = 0.55
    """Vessels are hardly wider than an angiogram's grain, so their cells shrink to this share."""

    # The filters
    scales_cells: tuple[float, ...] = (0.76, 1.2, 1.95)
    """Standard deviations of the Gaussians, ascending."""
    step_blend: tuple[float, ...] = (0.1, 0.7, 1.0)
    """Weight of each scale in the step filter."""
    ridge_blend: tuple[float, ...] = (0.15, 1.0, 0.04)
    """Weight of each scale in the ridge filter."""
    detail_range: tuple[float, float] = (0.37, 0.63)
    """Over this range of fine detail, in speckle roughnesses, both narrow to the finest scale."""
    ridge_purity: tuple[float, float] = (0.9, 0.85)
    """How much a second curvature, and a slope along the sheet, count against a ridge."""

    # The noise
    noise_window_cells: float = 8.7
    """How far the local noise is averaged."""
    noise_evenness: float = 0.18
    """How far it is drawn towards the image's median, from 0 to 1."""
    noise_direction: float = 0.85
    """How far it follows the direction of a site's normal, from 0 to 1."""
    narrow_noise: tuple[float, float] = (0.9, 0.3)
    """By what share it grows where a filter has narrowed."""
    anatomy_discount: tuple[float, float] = (0.7, 0.7)
    """How much of the noise beyond plain speckle's is put down to anatomy, from 0 to 1."""
    anatomy_locality: float = 1.0
    """Whether that is judged for the whole image (0) or place by place (1)."""

    # Pooling along surfaces
    least_strength: tuple[float, float] = (1.05, 1.5)
    """Weaker maxima are no sites."""
    step_rings_cells: tuple[float, ...] = (1.3, 2.4, 3.2)
    """Radii of the rings over which steps are pooled, one pass each."""
    ridge_rings_cells: tuple[float, ...] = (1.3, 2.2)
    """The same for ridges."""
    joint_rings_cells: tuple[float, ...] = (1.1, 2.9)
    """The same for both together, once rivals are settled."""
    joint_share: float = 0.4
    """How much of a site's evidence comes from that last pooling."""
    pooling_slack_cells: float = 2.95
    """How far off a patch's sphere a neighbour may lie."""
    pooling_bend: float = 1.0
    """The greatest 1 - cos(angle) between pooled normals."""
    pooling_tilt: float = 1.3
    """How far the neighbours' positions, and not only their normals, turn a normal."""
    self_reliance: tuple[float, float, float] = (2.9, 4.8, 6.5)
    """The step strength, ridge strength and evidence at which a site counts as much as its whole
    ring, which keeps corners and small structures."""

    # Rivals
    step_favour: float = 0.8
    """A step and a ridge side by side are equals at this ratio of their contrasts."""
    rival_reach_cells: tuple[float, float] = (2.1, 2.1)
    """How far a step explains away a ridge, and a ridge a step."""
    echo_reach_cells: float = 2.8
    """How far a step explains away weaker ones of the same sense."""
    wall_cells: float = 4.5
    """Opposite steps this close, with a bright band between them, are one wall."""
    wall_size_cells: float = 160.0
    """The least number of cells on and beside such a band."""
    wall_brightness: float = 0.3
    """Its least brightness, from the median (0) to the highlights (1)."""
    wall_symmetry: tuple[float, float] = (0.3, 0.8)
    """The ratios of weaker to stronger flank at which the surface starts to leave the stronger
    one, and at which it reaches the middle."""

    # The likelihood, Eq. 1
    speckle_strength: tuple[float, float] = (0.45, 1.4)
    """Plain speckle's median pooled strength."""
    speckle_leeway: tuple[float, float] = (0.8, 1.3)
    """The least and greatest multiple of that which may be fitted."""
    speckle_spread: tuple[float, float] = (0.5, 0.48)
    """Its deviation, as a share of the median."""
    threshold: float = 2.0
    """The evidence at which both classes are equally likely, at the default sensitivity."""
    prominence: float = 0.135
    """The threshold rises with this power of the fitted evidence of boundaries."""
    log_odds_slope: float = 1.55
    """The log likelihood ratio for each unit of evidence above the threshold."""
    normal_error: tuple[float, float, float] = (2.2, 28.5, 0.25)
    """A measured normal's deviation in degrees is the first number, plus the second over
    (1 + evidence), plus the third times the mean angle to its neighbours."""
    misplaced_share: float = 0.35
    """The chance that a faint surface lies more than a speckle from its site."""
    placed_evidence: float = 1.3
    """The evidence that halves that chance."""
    placed_reach_cells: int = 4
    """How far along the sheet that evidence is averaged."""
    placed_contrast: float = 0.5
    """How far it is contrast in grey levels (1), and not over the local noise (0)."""

    # The pair prior, Eq. 5
    pair_slack_cells: float = 0.6
    """How far off a patch's sphere the other of a pair may lie."""
    rim_cost: float = 0.33
    """Energy of a pair with one site on."""
    blank_rim_cost: float = 1.05
    """The same where the other cell has too little evidence to be a site at all."""
    bond: float = 0.17
    """Energy won by a pair with both on."""
    smoothness: float = 3.5
    """Weight of the pull between their normals."""

    # The global prior, Eq. 6
    area_cost: float = 19.6
    """A_L1, with L the width of the sheet."""
    area_offset_cells: float = 1.4
    """C_L."""
    weight_cost: float = 0.4
    """A_W1."""
    gap_pull: float = 6.7
    """1 / A_W2."""
    widest_gap_cells: float = 12.5
    """No wider hole is spanned; 0 closes no gaps."""
    membrane_cost: float = 0.18
    """The least energy of a membrane that no filter supports."""
    membrane_stretch: float = 0.038
    """Its energy for each cell of its width."""
    membrane_bend: float = 0.24
    """For each squared radian of even bending."""
    membrane_kink: float = 6.0
    """For each squared radian of an S-bend."""
    membrane_shear: float = 0.95
    """For each unit of 1 - cos(angle) by which a rim faces away from the other."""
    membrane_pull: float = 0.89
    """How far the wide filters' strength along it lowers its energy."""

    # The sampler
    chains: int = 4
    """Markov chains, which share the samples."""
    burn_in: int = 25
    """Sweeps that each chain makes before its first sample."""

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
    "cell_speckles": 1.47,
    "scales_cells": (0.76, 1.2, 2.05, 6.9),
    "step_blend": (0.4, 0.7, 1.0, 0.96),
    "ridge_blend": (0.2, 1.0, 0.55, 0.12),
    "detail_range": (2.45, 3.4),
    "ridge_purity": (0.9, 0.66),
    "noise_window_cells": 16.2,
    "noise_evenness": 0.1,
    "noise_direction": 0.97,
    "anatomy_discount": (0.87, 0.93),
    "anatomy_locality": 0.1,
    "least_strength": (1.2, 1.5),
    "step_rings_cells": (1.3, 4.75, 9.9),
    "ridge_rings_cells": (1.3, 2.9),
    "joint_rings_cells": (1.5, 4.0),
    "joint_share": 0.62,
    "pooling_slack_cells": 2.5,
    "pooling_bend": 0.66,
    "pooling_tilt": 0.55,
    "self_reliance": (2.7, 15.0, 14.2),
    "step_favour": 1.07,
    "rival_reach_cells": (2.3, 1.5),
    "echo_reach_cells": 11.0,
    "wall_cells": 6.2,
    "wall_size_cells": 140.0,
    "wall_brightness": 0.26,
    "wall_symmetry": (0.23, 0.49),
    "speckle_strength": (0.42, 2.5),
    "speckle_spread": (0.45, 0.49),
    "threshold": 1.27,
    "log_odds_slope": 0.84,
    "normal_error": (4.0, 30.0, 0.25),
    "misplaced_share": 0.54,
    "placed_evidence": 3.6,
    "placed_contrast": 0.0,
    "pair_slack_cells": 1.1,
    "rim_cost": 0.96,
    "blank_rim_cost": 0.96,
    "bond": 0.4,
    "area_cost": 18.2,
    "area_offset_cells": 5.0,
    "gap_pull": 9.5,
    "widest_gap_cells": 40.0,
    "membrane_stretch": 0.049,
    "membrane_pull": 0.82,
}
