"""`run.json`: what made a result folder, and which files belong to it."""

import json
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

from voxbayes import __version__
from voxbayes.errors import VoxbayesError

FILE_NAME = "run.json"
FORMAT_VERSION = 1
_ENVELOPE = ("format_version", "job", "voxbayes_version", "files")


def write_run(folder: str | PathLike[str], job: str, run: Mapping[str, Any]) -> None:
    """Write the record of a "boundaries" or "vessels" job. `run` may hold NumPy values."""
    envelope = {"format_version": FORMAT_VERSION, "job": job, "voxbayes_version": __version__}
    _write(Path(folder), {**envelope, **{k: v for k, v in run.items() if k not in _ENVELOPE}})


def read_run(folder: str | PathLike[str], job: str | None = None) -> dict[str, Any]:
    """The whole record, with its "job". Refuses a newer format, and any job but `job` if given."""
    record = _read(Path(folder))
    if record["format_version"] > FORMAT_VERSION:
        raise VoxbayesError(
            f"{folder} was written by a newer voxbayes (format {record['format_version']}; this "
            f"one reads up to {FORMAT_VERSION}). Upgrade voxbayes to open it."
        )
    if job not in (None, record["job"]):
        raise VoxbayesError(f"{folder} holds a {record['job']} result, not a {job} result.")
    return record


def list_files(folder: Path) -> None:
    """Note in a finished folder's record that everything now in the folder is the job's own."""
    _write(folder, {**_read(folder), "files": sorted(path.name for path in folder.iterdir())})


def listed_files(folder: Path) -> set[str]:
    """The names of the files that a job wrote into `folder`; none if it is no result folder."""
    try:
        return {FILE_NAME, *map(str, _read(folder).get("files", ()))}
    except (VoxbayesError, TypeError):
        return set()


def _write(folder: Path, record: dict[str, Any]) -> None:
    # NaN is not JSON, so a first pass turns it into null.
    plain = json.loads(json.dumps(record, default=lambda v: v.tolist()), parse_constant=_null)
    (folder / FILE_NAME).write_text(json.dumps(plain, indent=2) + "\n", encoding="utf-8")


def _null(_constant: str) -> None:
    return None


def _read(folder: Path) -> dict[str, Any]:
    path = folder / FILE_NAME
    try:
        record = json.loads(path.read_bytes())
    except (FileNotFoundError, NotADirectoryError):
        raise VoxbayesError(f"{folder} is not a result folder: it has no {FILE_NAME}.") from None
    except (OSError, ValueError, RecursionError) as error:
        raise VoxbayesError(f"Cannot read {path}: {error}.") from error
    match record:
        case {"format_version": int(), "job": str()}:
            return record
    raise VoxbayesError(f"{path} was not written by voxbayes: it has no format version and job.")
