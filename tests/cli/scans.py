"""Small scans with known answers, and jobs that fail in ways that no input can be relied on to."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from voxbayes import Volume
from voxbayes.samples.clay import rotation
from voxbayes_app.jobs import BoundariesJob

SHAPE, SPACING = (36, 44, 48), (1.2, 1.0, 0.9)
CENTRE = (17, 23, 22)
BALL_RADIUS, TUBE_RADIUS = 12.0, 2.5


def _offsets():
    return (np.moveaxis(np.indices(SHAPE), 0, -1) - CENTRE) * SPACING


def ball(seed=0):
    inside = np.linalg.norm(_offsets(), axis=-1) < BALL_RADIUS
    return (60 + 110 * inside + np.random.default_rng(seed).normal(0, 10, SHAPE)).astype(np.uint8)


def tube():
    """Along x, through the whole scan."""
    lumen = np.clip(TUBE_RADIUS + 0.5 - np.linalg.norm(_offsets()[..., :2], axis=-1), 0, 1)
    return (40 + 150 * lumen + np.random.default_rng(0).normal(0, 4, SHAPE)).astype(np.uint8)


def oblique(voxels):
    return Volume(voxels, spacing=SPACING, origin=(5, -20, 31), direction=rotation((20, -35, 10)))


class CrashingJob(BoundariesJob):
    """Dies like a library with a bug, on any scan with "crash" in its name."""

    def run(self, scan, *rest):
        if "crash" in Path(scan.source).name:
            os.kill(os.getpid(), 9)
        return super().run(scan, *rest)


@dataclass(frozen=True)
class StallingJob(BoundariesJob):
    """The first to run writes its parent's and its own process number to `marker`, and stalls."""

    marker: Path

    def run(self, *arguments):
        try:
            self.marker.symlink_to(f"{os.getppid()} {os.getpid()}")
        except FileExistsError:
            return super().run(*arguments)
        while True:
            time.sleep(0.05)
