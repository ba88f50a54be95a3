"""Simulated scans with their true answers."""

from voxbayes.errors import VoxbayesError
from voxbayes.samples.baby import fetus
from voxbayes.samples.echo import EchoSample
from voxbayes.samples.tissue import organ, plain_speckle
from voxbayes.volume import Volume

NAMES = ("fetus", "organ", "angiogram")
__all__ = ["NAMES", "EchoSample", "fetus", "organ", "plain_speckle", "sample_volume"]


def sample_volume(name: str) -> Volume:
    """The scan that `sample:NAME` opens."""
    if name not in NAMES:
        known = ", ".join(f"sample:{known}" for known in NAMES)
        raise VoxbayesError(f"There is no sample:{name}. The samples are {known}.")
    if name == "angiogram":
        from voxbayes.samples.angiogram import angiogram  # the others need not wait for SciPy

        return angiogram().volume
    return {"fetus": fetus, "organ": organ}[name]().volume
