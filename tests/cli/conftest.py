from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

import voxbayes
from cli.scans import ball, oblique, tube
from voxbayes_app.cli import run


@dataclass
class Answer:
    status: int
    out: str
    err: str

    def refused(self, *words):
        """One line on standard error that holds all the words, and nothing else."""
        assert self.status != 0
        assert self.err.startswith("Error: ") and self.err.count("\n") == 1, self.err
        assert all(word in self.err for word in words), self.err
        assert "fault in voxbayes" not in self.err


@pytest.fixture(autouse=True)
def children_can_import_the_stubs(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]))


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Run a command line in this process, in a folder that holds ball.nrrd and tube.nrrd."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")  # undoes --threads afterwards
    voxbayes.save(oblique(ball()), "ball.nrrd")
    voxbayes.save(oblique(tube()), "tube.nrrd")
    voxbayes.save(np.full((12, 14, 16), 7, np.uint8), "flat.nrrd")

    def answer(line, *more):
        status = run([*line.split(), *map(str, more)])
        return Answer(status, *capsys.readouterr())

    return answer
