"""The posterior's terms: the likelihood of Eq. 1 and the priors of Eq. 5 and 6."""

from dataclasses import dataclass

import numpy as np

from voxbayes.boundaries.pairs import Pairs
from voxbayes.boundaries.parameters import BoundaryParameters
from voxbayes.boundaries.sampler import Field
from voxbayes.boundaries.sites import Sites

_NEIGHBOURS = {2: 2, 3: 7}
"""What the fits of a site's pairs add up to inside a sheet."""
_WIDEST_SHEET = {2: 200, 3: 45}
"""In cells. Wider sheets cost no less."""
_SENSITIVITY_RANGE = 3.0
"""The ends of the sensitivity control multiply and divide the threshold by this."""


@dataclass(frozen=True)
class Classes:
    """The evidence of speckle is 0 with deviation 1; this is what is fitted beyond that.

    Attributes:
        boundary: The median evidence of the sites that are plainly not speckle.
        threshold: The evidence at which the two classes are equally likely.
    """

    boundary: float
    threshold: float

    @property
    def hopeless(self) -> float:
        """No prior could switch on a site with less evidence."""
        return 0.5 * self.threshold


def fit_classes(sites: Sites, sensitivity: float, parameters: BoundaryParameters) -> Classes:
    """Where boundaries are strong, faint texture counts for less."""
    plain = 2 * parameters.threshold
    strong = sites.strength[sites.strength > plain]
    boundary = float(np.median(strong)) if len(strong) else plain
    raised = (boundary / plain) ** parameters.prominence
    return Classes(
        boundary, parameters.threshold * raised * _SENSITIVITY_RANGE ** (1 - 2 * sensitivity)
    )


def build_field(
    sites: Sites, pairs: Pairs, classes: Classes, parameters: BoundaryParameters
) -> Field:
    """Gather the terms that the sampler needs."""
    ndim, evidence = parameters.ndim, sites.strength
    # Two normal classes of equal deviation give a log ratio that is linear in the evidence.
    log_odds = parameters.log_odds_slope * (evidence - classes.threshold)
    # Where a neighbour has no site, it is always off: a free rim.
    support = pairs.total(pairs.fit)
    log_odds -= parameters.blank_rim_cost * np.maximum(_NEIGHBOURS[ndim] * pairs.seen - support, 0)

    squared_angle = 2 * (1 - np.minimum(np.abs(pairs.cosine), 1))
    least, noisy, bent = parameters.normal_error
    error = np.radians(least + noisy / (1 + evidence)) + bent * _mean_angle(pairs)
    # A measured bend slackens the pull, so that corners and small tubes survive it.
    stiffness = parameters.smoothness * pairs.fit / (1 + parameters.smoothness * squared_angle)

    width = np.arange(1, _WIDEST_SHEET[ndim] ** (ndim - 1)) ** (1 / (ndim - 1))
    area_cost = parameters.area_cost / (width + parameters.area_offset_cells)
    return Field(
        log_odds=log_odds.astype(np.float32),
        precision=(error**-2).astype(np.float32),
        measured=np.ascontiguousarray(sites.normal),
        starts=pairs.starts,
        other=pairs.other,
        rim=np.float32(parameters.rim_cost) * pairs.fit,
        bond=np.float32(parameters.bond) * pairs.fit,
        stiffness=np.copysign(stiffness, pairs.cosine).astype(np.float32),
        area_cost=(area_cost - area_cost[-1]).astype(np.float32),
        ndim=ndim,
    )


def well_placed(sites: Sites, pairs: Pairs, parameters: BoundaryParameters) -> np.ndarray:
    """The chance that the surface which a site has found passes within a speckle of it."""
    louder = sites.unit / np.median(sites.unit) if len(sites) else sites.unit
    firm = sites.strength * louder**parameters.placed_contrast
    # Sites near a rim overshoot it, so there the missing neighbours count as no evidence.
    whole = np.maximum(pairs.total(pairs.fit), _NEIGHBOURS[parameters.ndim]) + 1
    for _ in range(parameters.placed_reach_cells):
        firm = (firm + pairs.total(pairs.fit * firm[pairs.other])) / whole
    return 1 - parameters.misplaced_share / (1 + (firm / parameters.placed_evidence) ** 2)


def _mean_angle(pairs: Pairs) -> np.ndarray:
    """From each site's normal to its neighbours', in radians; a lone site counts as bent."""
    angles = np.arccos(np.minimum(np.abs(pairs.cosine), 1))
    return (pairs.total(angles) + 0.2) / (np.diff(pairs.starts) + 0.4)
