"""Outputs appear whole or not at all, and replace nothing that the user did not give up."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import mkdtemp

from voxbayes.errors import VoxbayesError
from voxbayes.io import run_record
from voxbayes.io.formats import READ_SUFFIXES

AnyPath = str | os.PathLike[str]


class OutputExistsError(VoxbayesError):
    """The target is taken. The same call with `overwrite=True` may replace it."""


def check_target(
    path: AnyPath, *, overwrite: bool = False, inputs: Iterable[AnyPath] = (), folder: bool = False
) -> None:
    """Refuse now what `staged_file`, or with `folder` `staged_folder`, would refuse later."""
    path = Path(path).expanduser()
    with _writing(path):
        if path.exists():
            _check_existing(path, overwrite, inputs, folder)
        home = _nearest_existing(path if folder else path.parent)
        if not home.is_dir():
            raise VoxbayesError(f"Cannot write {path}: {home} is a file, not a folder.")
        if not os.access(home, os.W_OK | os.X_OK):
            raise VoxbayesError(f"Cannot write {path}: you have no permission to write in {home}.")


@contextmanager
def staged_file(
    path: AnyPath, *, overwrite: bool = False, inputs: Iterable[AnyPath] = ()
) -> Iterator[Path]:
    """Yield a temporary path with the same name, which becomes `path` if the block succeeds.

    Files written beside the temporary path, such as a detached header's data, go with it.
    """
    path, inputs = Path(path).expanduser(), tuple(inputs)
    check_target(path, overwrite=overwrite, inputs=inputs)
    with _writing(path), _workspace(path.parent) as new:
        yield new / path.name
        names = sorted((file.name for file in new.iterdir()), key=lambda name: name == path.name)
        for name in names:
            check_target(path.parent / name, overwrite=overwrite, inputs=inputs)
        path.parent.mkdir(parents=True, exist_ok=True)
        # A lone file is replaced in one step; several need a way back.
        old = [name for name in names if len(names) > 1 and (path.parent / name).exists()]
        _move_all(
            [(path.parent / name, new.with_name("old") / name) for name in old]
            + [(new / name, path.parent / name) for name in names]
        )


@contextmanager
def staged_folder(
    path: AnyPath, *, overwrite: bool = False, inputs: Iterable[AnyPath] = ()
) -> Iterator[Path]:
    """Yield an empty temporary folder, whose files appear in `path` if the block succeeds.

    With `overwrite`, the files of an earlier result go and all others stay. One that has the
    name of a new file is kept as `kept-1-NAME`.
    """
    path, inputs = Path(path).expanduser(), tuple(inputs)
    check_target(path, overwrite=overwrite, inputs=inputs, folder=True)
    with _writing(path), _workspace(path) as new:
        yield new
        if (new / run_record.FILE_NAME).exists():
            run_record.list_files(new)
        if path.exists():
            _move_all(_merging_moves(new, path, overwrite, inputs))
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            new.rename(path)


def _check_existing(path: Path, overwrite: bool, inputs: Iterable[AnyPath], folder: bool) -> None:
    if any(_is_input(path, Path(source).expanduser()) for source in inputs):
        raise VoxbayesError(f"{path} is an input, and is never overwritten. Choose another name.")
    if folder and not path.is_dir():
        raise VoxbayesError(f"{path} is a file, and this output is a folder. Choose another name.")
    if not folder and not path.is_file():
        raise VoxbayesError(f"{path} is a folder or a device, and this output is a file.")
    taken = not folder or any(not file.name.startswith(".") for file in path.iterdir())
    if taken and not overwrite:
        raise OutputExistsError(f"{path} already exists. Choose another name, or use --overwrite.")


def _is_input(path: Path, source: Path) -> bool:
    if not source.exists():
        return False
    if path.samefile(source):
        return True
    if not path.is_file():
        return False
    with path.open("rb") as file:
        if file.read(132)[128:] == b"DICM":  # naming one file of a series opens them all
            return True
    if source.is_dir():
        results = run_record.listed_files(source)
        read = path.name in results if results else path.name.lower().endswith(READ_SUFFIXES)
        return read and path.resolve().is_relative_to(source.resolve())
    # A detached header stands for the data files that it names.
    detached = source.suffix.lower() in (".mhd", ".nhdr") and path.parent.samefile(source.parent)
    return detached and os.fsencode(path.name) in source.read_bytes().split()


def _merging_moves(
    new: Path, target: Path, overwrite: bool, inputs: tuple[AnyPath, ...]
) -> list[tuple[Path, Path]]:
    """The record leaves first and arrives last, so a half-merged folder is never a result."""
    arriving = sorted(new.iterdir(), key=lambda file: file.name == run_record.FILE_NAME)
    names = {file.name for file in arriving}
    ours = run_record.listed_files(target)
    given = [Path(source).expanduser().resolve() for source in inputs]
    moves = []
    for file in sorted(target.iterdir(), key=lambda file: file.name != run_record.FILE_NAME):
        if file.name not in names | ours:
            continue
        if not overwrite:  # it appeared while the job ran
            raise OutputExistsError(f"{file} already exists. Use --overwrite to replace it.")
        if any(source.is_relative_to(file.resolve()) for source in given):
            if file.name in names:
                raise VoxbayesError(f"{file} is an input, and is never overwritten.")
        elif file.name in ours:
            moves.append((file, new.with_name("old") / file.name))
        else:
            spare = (target / f"kept-{number}-{file.name}" for number in count(1))
            moves.append((file, next(path for path in spare if not os.path.lexists(path))))
    return moves + [(file, target / file.name) for file in arriving]


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or undo those that were made."""
    begun = []
    try:
        for source, target in moves:
            begun.append((source, target))
            source.replace(target)
    except BaseException:
        for source, target in reversed(begun):
            if len(moves) > 1 and not os.path.lexists(source):
                target.replace(source)
        raise


@contextmanager
def _workspace(near: Path) -> Iterator[Path]:
    """A folder `new`, beside a folder `old`, on the file system where `near` is or will be."""
    root = Path(mkdtemp(prefix=".voxbayes-", dir=_nearest_existing(near)))
    try:
        (root / "old").mkdir()
        (root / "new").mkdir()
        yield root / "new"
    finally:
        shutil.rmtree(root, ignore_errors=True)


def _nearest_existing(path: Path) -> Path:
    path = path.absolute()
    return next((place for place in (path, *path.parents) if place.exists()), path)


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise VoxbayesError(f"Cannot write {path}: {error.strerror or error}.") from error
