"""A result folder: the maps for other programs, and the sites that reopen it exactly."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path
from zipfile import BadZipFile

import numpy as np

from voxbayes.boundaries.result import Boundaries
from voxbayes.errors import VoxbayesError
from voxbayes.io.nrrd import write_sparse_nrrd
from voxbayes.io.output import AnyPath, staged_folder
from voxbayes.io.run_record import read_run, write_run
from voxbayes.volume import Grid

JOB = "boundaries"
_SITES_FILE = "sites.npz"
_ARRAYS = [field.name for field in fields(Boundaries) if field.name.startswith("site")]


def save_boundaries(
    result: Boundaries, folder: AnyPath, *, overwrite: bool = False, inputs: Iterable[AnyPath] = ()
) -> None:
    """Write the posterior maps, on the input's grid, and `run.json`."""
    maps = {
        "boundary_mean": result.site_mean,
        "boundary_std": result.site_std,
        "normal_mean": result.site_normal,
        "normal_std": result.site_normal_std,
        "disagreement": result.site_disagreement,
    }
    with staged_folder(folder, overwrite=overwrite, inputs=inputs) as new:
        for name, values in maps.items():
            write_sparse_nrrd(new / f"{name}.nrrd", result.sites, values, result.grid)
        arrays = {name: getattr(result, name) for name in _ARRAYS}
        np.savez(new / _SITES_FILE, **arrays, **asdict(result.grid))
        write_run(new, JOB, result.run)


def load_boundaries(folder: AnyPath) -> Boundaries:
    """Read back what `save_boundaries` wrote."""
    run, path = read_run(folder, JOB), Path(folder, _SITES_FILE)
    try:
        with path.open("rb") as file, np.load(file) as stored:
            grid = Grid(
                tuple(stored["shape"].tolist()),
                stored["spacing"],
                stored["origin"],
                stored["direction"],
                str(stored["spacing_source"]),
                bool(stored["oriented"]),
            )
            return Boundaries(grid, **{name: stored[name] for name in _ARRAYS}, run=run)
    except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
        raise VoxbayesError(
            f"{path} is missing or damaged. Estimate the boundaries again to replace it."
        ) from error
