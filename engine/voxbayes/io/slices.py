"""A folder of numbered pictures as one volume."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.scan import Choice, Description, Scan, check_memory, naming
from voxbayes.io.stacking import Stacking, stacked
from voxbayes.threads import thread_map
from voxbayes.volume import NO_SPACING, Volume

Opener = Callable[[Path], Scan]


def numbered_stacks(pictures: list[Path], open_one: Opener) -> list[Choice]:
    """One choice for each run of names that differ only in their numbers; these come sorted."""
    runs = defaultdict(list)
    for path in pictures:
        if re.search(r"\d", path.stem):
            runs[path.parent, re.sub(r"\d+", "0", path.name.casefold())].append(path)
    stacks = [paths for paths in runs.values() if len(paths) > 1]
    return [Choice("Slices", partial(_stack_scan, paths, open_one)) for paths in stacks]


def _stack_scan(paths: list[Path], open_one: Opener) -> Scan:
    with naming(paths[0]):
        first = open_one(paths[0]).description
    plane = replace(first.grid, spacing=np.ones(first.grid.ndim), spacing_source=NO_SPACING)

    def opened(path: Path) -> Scan:
        with naming(path):
            scan = open_one(path)
            if scan.description.grid.ndim != 2 or scan.description.frames != 1:
                raise VoxbayesError("there is a whole stack, not one slice; open that file itself")
            if (shape := scan.description.shape) != plane.shape:
                raise VoxbayesError(
                    f"the picture has {shape[1]} x {shape[0]} pixels, but the first slice has "
                    f"{plane.shape[1]} x {plane.shape[0]}"
                )
            return scan

    def picture(path: Path, scan: Scan) -> Volume:
        with naming(path):
            return scan.read(0)

    scans = [opened(path) for path in paths]
    stacking = Stacking.of(plane, [np.outer(_depths(paths), (0, 0, 1))])

    def read(_frame: int) -> Volume:
        check_memory(stacking.grid.shape, first.dtype, copies=3)
        slices = thread_map(lambda pair: picture(*pair), zip(paths, scans, strict=True))
        return stacking.placed(stacked(slices), 0, stacking.grid)

    def check() -> None:
        for path, scan in zip(paths, scans, strict=True):
            with naming(path):
                scan.check()

    name = f"{len(paths)} {first.format} slices"
    return Scan(Description(name, stacking.grid, first.dtype, notes=stacking.notes), read, check)


def _depths(paths: list[Path]) -> np.ndarray:
    """Slice positions from the one number that counts up, so that a lost file leaves its place."""
    numbers = np.array([re.findall(r"\d+", path.stem) for path in paths], float)
    counting = numbers[:, np.ptp(numbers, axis=0) > 0]
    if counting.shape[1] == 1 and (steps := np.diff(counting[:, 0])).min() > 0:
        regular = not (steps % steps.min()).any() and np.mean(steps == steps.min()) >= 0.75
        if regular and steps.sum() / steps.min() < 4 * len(paths):
            return (counting[:, 0] - counting[0, 0]) / steps.min()
    return np.arange(len(paths), dtype=float)
