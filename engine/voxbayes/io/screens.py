"""Screen captures, which may show the patient's name and do not say that they are captures."""

from dataclasses import replace

import numpy as np

from voxbayes.io.scan import Scan
from voxbayes.volume import Volume

_LARGEST_SCREEN = 3840 * 2400


def without_text(scan: Scan) -> Scan:
    """Erase the text of any frame that looks like a scanner's screen."""

    def read(frame: int) -> Volume:
        volume = scan.read(frame)
        grey = volume.voxels if volume.ndim == 2 else volume.voxels.max(axis=0)
        if not _may_be_screen(grey):
            return volume
        from voxbayes.io.fan import fan_if_labelled, within

        fan = fan_if_labelled(grey)
        return volume if fan is None else within(volume, fan)

    return replace(scan, read=read)


def _may_be_screen(grey: np.ndarray) -> bool:
    """A quick look that spares most pictures SciPy's import: many greys, and a plain ground."""
    if grey.dtype != np.uint8 or grey.size > _LARGEST_SCREEN:
        return False
    counts = np.bincount(grey.ravel())
    return bool(np.count_nonzero(counts) > 16 and counts[:64].max() > 0.05 * grey.size)
