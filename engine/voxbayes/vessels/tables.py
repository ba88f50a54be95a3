"""The branches and the features as tables, with units in the column names."""

from pathlib import Path

import numpy as np

from voxbayes.vessels.result import FEATURE_CLASSES, Vessels

Table = dict[str, np.ndarray]


def branch_table(result: Vessels) -> Table:
    """One row for each branch. Branches and nodes are numbered from 1."""
    unit = result.grid.unit

    def column(name: str, kind: type = float) -> np.ndarray:
        return np.array([getattr(branch, name) for branch in result.branches], kind)

    starts, ends = column("start", int), column("end", int)
    return {
        "branch": np.arange(len(starts)) + 1,
        "start_node": starts + 1,
        "end_node": ends + 1,
        **_vector("start", result.nodes[starts], f"_{unit}"),
        **_vector("end", result.nodes[ends], f"_{unit}"),
        **{
            f"{name}_{unit}": column(name)
            for name in ("length", "mean_radius", "min_radius", "max_radius")
        },
        "tortuosity": column("tortuosity"),
        f"volume_{unit}3": column("volume"),
        "goodness_of_fit": column("mean_fit"),
    }


def feature_table(result: Vessels) -> Table:
    """One row for each feature that scale selection kept."""
    features, unit = result.features[result.features.selected], result.grid.unit
    return {
        "class": np.array(FEATURE_CLASSES)[features.classes],
        f"block_size_{unit}": features.block_sizes,
        **_vector("centre", features.centres, f"_{unit}"),
        **{f"sigma{k + 1}_{unit}": features.sigmas[:, k] for k in range(3)},
        **_vector("axis1", features.axes[:, 0]),
        **_vector("axis3", features.axes[:, 2]),
        "amplitude": features.amplitudes,
        "chi2": features.chi2,
        **{f"{name}_index": features.indices[:, k] for k, name in enumerate(FEATURE_CLASSES)},
    }


def _vector(name: str, vectors: np.ndarray, unit: str = "") -> Table:
    return {f"{name}_lps_{axis}{unit}": vectors[:, k] for k, axis in enumerate("xyz")}


def as_text(table: Table, separator: str = ",") -> str:
    """The rows without a header. NaN is an empty field."""
    line = separator.join("%.6g" if values.dtype.kind == "f" else "%s" for values in table.values())
    rows = zip(*(values.tolist() for values in table.values()), strict=True)
    # A loop in Python lets other threads run, as `map` would not.
    return "".join([line % row + "\n" for row in rows]).replace("nan", "")


def write_csv(path: Path, table: Table) -> None:
    path.write_text(",".join(table) + "\n" + as_text(table), encoding="utf-8")
