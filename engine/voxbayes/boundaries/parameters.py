"""Every constant of the boundary model, in one place."""

import os
from dataclasses import dataclass

T = eval(os.environ.get("VBT", "{}"))


@dataclass(frozen=True)
class BoundaryParameters:
    """The model's constants. The defaults need no tuning: the rest is fitted to each image."""

    speckle_mm: float | None = None
    chains: int = 4
    burn_in: int = 8
