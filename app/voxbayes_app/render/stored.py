"""Versioned JSON files that hold one of our dataclasses."""

import json
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from voxbayes.errors import VoxbayesError
from voxbayes.io.output import staged_file

Record = TypeVar("Record")
FORMAT_VERSION = 1


def write_record(path: Path, kind: str, record: Any, *, overwrite: bool) -> None:
    fields = TypeAdapter(type(record)).dump_python(
        record, mode="json", warnings=False, fallback=_plain
    )
    whole = {"format": f"voxbayes {kind}", "format_version": FORMAT_VERSION, **fields}
    with staged_file(path, overwrite=overwrite) as new:
        new.write_text(json.dumps(whole, indent=1) + "\n", encoding="utf-8")


def read_record(path: Path, kind: str, shape: type[Record]) -> Record:
    """Fields that an older file lacks take their defaults."""
    try:
        whole = json.loads(path.read_bytes())
    except OSError as error:
        raise VoxbayesError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise VoxbayesError(f"{path} is cut off or is not a {kind} file: {error}.") from error
    match whole:
        case {"format": name, "format_version": int(version)} if name == f"voxbayes {kind}":
            if version > FORMAT_VERSION:
                raise VoxbayesError(
                    f"{path} was saved by a newer voxbayes (format {version}; this one reads up "
                    f"to {FORMAT_VERSION}). Upgrade voxbayes to open it."
                )
        case _:
            raise VoxbayesError(f"{path} is not a voxbayes {kind} file.")
    try:
        return TypeAdapter(shape).validate_python(whole)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise VoxbayesError(f"{path} is damaged at {place}: {first['msg']}.") from error
    except VoxbayesError as error:
        raise VoxbayesError(f"{path} is damaged. {error}") from error


def _plain(value: Any) -> Any:
    return value.tolist()  # a NumPy number or array
