"""Read scans with their true geometry, and write results whole or not at all."""

from voxbayes.io.formats import READ_SUFFIXES
from voxbayes.io.raw import RawLayout
from voxbayes.io.reading import describe, load
from voxbayes.io.scan import Description, Series, SeveralSeriesError
from voxbayes.io.writing import WRITE_SUFFIXES, check_save, save

__all__ = [
    "READ_SUFFIXES",
    "WRITE_SUFFIXES",
    "Description",
    "RawLayout",
    "Series",
    "SeveralSeriesError",
    "check_save",
    "describe",
    "load",
    "save",
]
