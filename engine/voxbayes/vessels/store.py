"""A vessel result as a folder of files, and back."""

from collections.abc import Iterable
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np

from voxbayes.errors import VoxbayesError
from voxbayes.io.nrrd import read_nrrd, write_nrrd
from voxbayes.io.output import AnyPath, staged_folder
from voxbayes.io.run_record import read_run, write_run
from voxbayes.threads import together
from voxbayes.vessels.centerlines import stacked, write_swc, write_vtp
from voxbayes.vessels.result import Branch, Features, Vessels
from voxbayes.vessels.surface import write_stl
from voxbayes.vessels.tables import branch_table, feature_table, write_csv
from voxbayes.volume import Grid

__all__ = ["branch_table", "feature_table", "load_vessels", "save_vessels"]
_JOB = "vessels"
_MODEL = "model.npz"


def save_vessels(
    result: Vessels, folder: AnyPath, *, overwrite: bool = False, inputs: Iterable[AnyPath] = ()
) -> None:
    """Write every file of a result, or none. Nothing in `inputs` is ever replaced."""
    with staged_folder(folder, overwrite=overwrite, inputs=inputs) as new:
        together(
            lambda: _write_all_but_the_surface(new, result),
            lambda: write_stl(new / "surface.stl", result),
        )
        write_run(
            new, _JOB, {**result.run, "polarity": result.polarity, "grid": asdict(result.grid)}
        )


def _write_all_but_the_surface(folder: Path, result: Vessels) -> None:
    branches = branch_table(result)
    write_csv(folder / "branches.csv", branches)
    write_csv(folder / "features.csv", feature_table(result))
    write_swc(folder / "tree.swc", result)
    write_vtp(folder / "centerlines.vtp", result, branches)
    arrays: dict[str, Any] = {
        **dict(zip(("points", "radii", "fit", "stops"), stacked(result), strict=True)),
        "ends": np.column_stack([branches["start_node"], branches["end_node"]]) - 1,
        "nodes": result.nodes,
        **{f"feature_{name}": values for name, values in vars(result.features).items()},
    }
    np.savez(folder / _MODEL, **arrays)
    write_nrrd(folder / "reconstruction.nrrd", result.reconstruction, result.grid)
    write_nrrd(folder / "mask.nrrd", result.mask.view(np.uint8), result.grid)


def load_vessels(folder: AnyPath) -> Vessels:
    """Read back exactly what `save_vessels` was given."""
    folder = Path(folder).expanduser()
    run = read_run(folder, _JOB)
    try:
        placed = run.pop("grid")
        grid = Grid(**{**placed, "shape": tuple(placed["shape"])})
        with np.load(folder / _MODEL) as model:
            features = Features(*(model[f"feature_{column.name}"] for column in fields(Features)))
            parts = (
                np.split(model[name], model["stops"])[:-1] for name in ("points", "radii", "fit")
            )
            branches = tuple(map(Branch, *parts, *model["ends"].T.tolist()))
            nodes = model["nodes"]
        reconstruction = read_nrrd(folder / "reconstruction.nrrd").reshape(grid.shape)
        mask = read_nrrd(folder / "mask.nrrd").reshape(grid.shape) != 0
        return Vessels(
            grid, run.pop("polarity"), reconstruction, mask, features, nodes, branches, run
        )
    except (OSError, KeyError, TypeError, ValueError, EOFError, BadZipFile, VoxbayesError) as error:
        raise VoxbayesError(
            f"The result in {folder} is incomplete or damaged ({error}). Run the job again."
        ) from error
