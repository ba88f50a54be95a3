"""What the crop box, the clip plane and the lassos leave."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
from PIL import Image, ImageDraw, ImageFilter

from voxbayes.threads import over_slabs
from voxbayes.volume import Grid
from voxbayes_app.render.fields import Field
from voxbayes_app.render.study import box_corners
from voxbayes_app.scene import Cuts, Lasso

_MASK_SIDE = 1024


def is_kept(points: np.ndarray, cuts: Cuts, grid: Grid) -> np.ndarray:
    """Which LPS points (n, 3) survive; `grid` is the one that the crop box counts voxels of."""
    kept = np.ones(len(points), bool)
    if cuts.box is not None:
        corners, index = grid.to_index(box_corners(grid, cuts.box)), grid.to_index(points)
        kept &= ((index >= corners.min(axis=0)) & (index <= corners.max(axis=0))).all(axis=1)
    if cuts.plane is not None and grid.ndim == 3:
        kept &= (points - cuts.plane.point) @ cuts.plane.normal <= 0
    for lasso in cuts.lassos:
        mask, to_mask = _mask(lasso, 0.0)
        pixels = np.clip(points @ to_mask[:, :3].T + to_mask[:, 3], 0, _MASK_SIDE - 1).astype(int)
        kept &= mask[pixels[:, 1], pixels[:, 0]] > 127
    return kept


def erased(field: Field, lassos: tuple[Lasso, ...]) -> Field:
    """The field without what the lassos erase. Their edges are soft, so they leave no stairs."""
    if not lassos:
        return field
    from voxbayes_app.render.voxels import erase

    grid, values = field.grid, field.values.copy()
    to_world = np.eye(4)
    to_world[:3] = np.column_stack([(grid.direction * grid.spacing)[:, ::-1], grid.origin])
    masks = [_mask(lasso, float(grid.spacing.min())) for lasso in lassos]

    def cut(start: int, stop: int) -> None:
        for mask, to_mask in masks:
            erase(values[start:stop], start, to_mask @ to_world, mask)

    over_slabs(cut, len(values))
    return replace(field, values=values)


@lru_cache(maxsize=32)
def _mask(lasso: Lasso, softness: float) -> tuple[np.ndarray, np.ndarray]:
    """A picture that is 255 where the lasso keeps, and the (2, 4) map from LPS to its pixels."""
    across = np.linalg.svd([lasso.forward])[2][1:]
    outline = np.array(lasso.outline) @ across.T
    low, high = outline.min(axis=0), outline.max(axis=0)
    scale = (_MASK_SIDE - 8) / max((high - low).max() + 6 * softness, 1e-9)
    shift = _MASK_SIDE / 2 - scale * (low + high) / 2
    mask = Image.new("L", (_MASK_SIDE, _MASK_SIDE), 0 if lasso.keep_inside else 255)
    polygon = (outline * scale + shift).ravel().tolist()
    ImageDraw.Draw(mask).polygon(polygon, fill=255 if lasso.keep_inside else 0)
    mask = mask.filter(ImageFilter.BoxBlur(float(softness * scale)))
    return np.array(mask), np.column_stack([across * scale, shift])
