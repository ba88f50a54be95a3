"""Tell an angiogram from an ultrasound scan, to choose fitting defaults."""

import numpy as np

from voxbayes.volume import Modality, Volume

_SURVEY_VOXELS = 150_000


def guess_modality(volume: Volume) -> Modality:
    """What the file says, or else what the grey values suggest.

    Ultrasound fills a fan with a broad range of greys. An angiogram fills its frame with a
    narrow range, from which a few vessels stand far out, or holds vessels and nothing else.
    """
    if volume.modality is not None:
        return volume.modality
    stride = max(1, round((volume.voxels.size / _SURVEY_VOXELS) ** (1 / volume.ndim)))
    survey = (slice(None, None, stride),) * volume.ndim
    if volume.colour is not None and np.ptp(volume.colour[survey], axis=-1).mean() > 20:
        return "angiography"  # a fundus photograph
    grey = volume.voxels[survey].astype(np.float32)
    lit = grey > grey.min()
    if lit.mean() < 0.02:
        return "angiography"
    low, middle, high, top = np.quantile(grey[lit], [0.1, 0.5, 0.9, 0.9995])
    fills_frame = lit.mean() > 0.95
    standing_out = (top - middle) / max(high - low, 1e-6 * (top - low), 1e-30)
    return "angiography" if standing_out > (1.8 if fills_frame else 3.5) else "ultrasound"
