"""Work for child processes, which fails in ways that no input can be relied on to."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from voxbayes.io.output import staged_file
from voxbayes_app.jobs import BoundariesJob


def count_to(limit, progress, cancel):
    for number in range(limit):
        print("noise", flush=True)
        progress("Counting", number)
    return os.getpid()


def die(progress, cancel):
    os._exit(7)


def write_for_ever(path, progress, cancel):
    with staged_file(path) as staged:
        staged.write_text("half")
        progress("Writing", 0.5)
        while True:
            time.sleep(0.05)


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
