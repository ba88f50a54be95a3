"""Whether a scan's surfaces mostly face one way, as echoes do that lie across the beam."""

import numpy as np

from voxbayes_app.render.study import Study

_CELLS = 48  # along the scan; coarse enough to average speckle away
_SAMPLES = 3  # along each side of a cell
_LEAST_CELLS = 200
_LAYERED = 0.52  # the share of one direction; it is a third where none is preferred


def layer_normal(study: Study) -> np.ndarray | None:
    """The unit LPS axis that most surfaces of a 3D scan face, if there is one.

    It comes from the scan where there is one, so that the view stays as results arrive.
    """
    if study.volume is not None:
        slopes = _coarse_gradients(study)
    elif (result := study.boundaries) is not None:
        slopes = result.site_normal[result.site_mean >= 0.5]
    else:
        return None
    shares, directions = np.linalg.eigh(slopes.T @ slopes)
    layered = len(slopes) >= _LEAST_CELLS and shares[-1] > _LAYERED * shares.sum()
    return directions[:, -1] if layered else None


def _coarse_gradients(study: Study) -> np.ndarray:
    """LPS gradients (n, 3) between cells that lie wholly in the scanned region."""
    grid = study.grid
    side = np.maximum((grid.spacing * grid.shape).max() / _CELLS / grid.spacing, 1)
    strides = np.maximum(side // _SAMPLES, 1).astype(int)
    samples = (side / strides).round().astype(int)
    cells = np.array(grid.shape) // (strides * samples)
    if cells.min() < 3:
        return np.empty((0, 3))
    taken = tuple(map(slice, (0, 0, 0), cells * strides * samples, strides))
    values = np.where(study.region[taken], study.scan.voxels[taken], np.float32("nan"))
    means = values.reshape(np.column_stack([cells, samples]).ravel()).mean((1, 3, 5), dtype=float)
    slopes = np.stack(np.gradient(means, *grid.spacing * strides * samples), -1).reshape(-1, 3)
    return slopes[np.isfinite(slopes).all(axis=1)] @ grid.direction.T
