"""Simulated scans with their true answers."""

from importlib import import_module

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
        return import_module("voxbayes.samples.angiogram").angiogram().volume
    return {"fetus": fetus, "organ": organ}[name]().volume
