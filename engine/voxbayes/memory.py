"""Refuse a job that cannot fit, before it allocates anything."""

from contextlib import suppress
from pathlib import Path

from voxbayes.errors import VoxbayesError

GIB = 2**30
_ALWAYS_FITS = GIB // 16
_CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")


def available_bytes() -> int:
    """Free memory, or the limit of the container or cluster job where that is lower."""
    import psutil

    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # no control group, or its limit is "max"
        available = min(available, int(_CONTAINER_LIMIT.read_text()))
    return available


def require_memory(needed: float, job: str) -> None:
    """Raise unless `needed` bytes are free; `job` starts the message."""
    if needed > _ALWAYS_FITS and needed > (available := available_bytes()):
        raise VoxbayesError(
            f"{job} needs about {needed / GIB:.1f} GiB of memory, and {available / GIB:.1f} GiB "
            "is free. Crop the scan (--crop) or downsample it (--downsample)."
        )
