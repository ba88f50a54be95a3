"""A batch's `summary.csv`: one row for each scan and frame, kept across reruns."""

import csv
from collections import Counter
from contextlib import suppress
from pathlib import Path
from time import monotonic

from voxbayes.errors import VoxbayesError
from voxbayes.io.output import staged_file

FILE_NAME = "summary.csv"
COLUMNS = ("input", "frame", "job", "status", "output", "seconds", "message")
MEASURES = ("boundary_voxels", "branches", "forks", "loops", "pieces", "length_mm", "length_voxel")
_WRITE_EVERY_SECONDS = 2.0

Row = dict[str, str]


class Summary:
    """Rows of earlier runs stay, since nothing else says which output is whose.

    So do the cells in any columns that the user has added. As a context manager it writes the
    file on leaving, however the batch ends.

    Attributes:
        statuses: How many of this run's rows have each status.
    """

    def __init__(self, folder: Path, overwrite: bool) -> None:
        self.path = folder / FILE_NAME
        self.statuses = Counter[str]()
        self._written = monotonic()
        self._rows: dict[tuple[str, str, str, str], Row] = {}
        if not self.path.is_file():
            return
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            table = csv.DictReader(file, restval="", restkey="extra")
            if set(COLUMNS) <= set(table.fieldnames or ()):
                self._rows = {_key(row): row for row in table}
            elif not overwrite:
                raise VoxbayesError(
                    f"{self.path} already exists, and is not a batch's summary. Choose another "
                    "folder, or use --overwrite."
                )

    def __enter__(self) -> "Summary":
        return self

    def __exit__(self, *_: object) -> None:
        if self.statuses:
            self._write()

    def __str__(self) -> str:
        done, skipped, failed = (self.statuses[name] for name in ("done", "skipped", "failed"))
        return f"{done} done, {skipped} already complete, {failed} failed. See {self.path}"

    def put(self, **cells: object) -> None:
        """Add or renew a row. A row with no output stands for an input that did not open."""
        row = dict.fromkeys(COLUMNS, "") | {name: _cell(value) for name, value in cells.items()}
        self._rows.pop(_key(row | {"frame": "", "output": ""}), None)
        old = self._rows.get(_key(row), {})
        self._rows[_key(row)] = {n: v for n, v in old.items() if n not in MEASURES} | row
        self.statuses[row["status"]] += 1
        if monotonic() - self._written > _WRITE_EVERY_SECONDS:
            with suppress(VoxbayesError):  # a spreadsheet may have it locked for now
                self._write()
            self._written = monotonic()

    def _write(self) -> None:
        rows = [self._rows[key] for key in sorted(self._rows)]
        columns = dict.fromkeys([*COLUMNS, *(name for row in rows for name in row)])
        with (
            staged_file(self.path, overwrite=True) as staged,
            staged.open("w", encoding="utf-8", newline="") as file,
        ):
            table = csv.DictWriter(file, columns)
            table.writeheader()
            table.writerows(rows)


def _key(row: Row) -> tuple[str, str, str, str]:
    return row["job"], row["input"], row["frame"].zfill(9), row["output"]


def _cell(value: object) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    text = str(value).encode(errors="backslashreplace").decode()
    formula = isinstance(value, str) and text.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{text}" if formula else text
