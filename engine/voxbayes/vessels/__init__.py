"""Vessel trees from Gaussian intensity models."""

from voxbayes.vessels.result import Branch, Features, Vessels

__all__ = ["Branch", "Features", "Vessels"]
