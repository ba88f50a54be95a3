"""Outputs appear whole or not at all, and destroy nothing."""

import errno
import json
from pathlib import Path

import numpy as np
import pytest

from voxbayes import VoxbayesError, load, save
from voxbayes.io.output import OutputExistsError, staged_file, staged_folder
from voxbayes.io.run_record import read_run, write_run

from . import worlds
from .writers import BY_NAME

FULL_DISK = OSError(errno.ENOSPC, "No space left on device")


def contents(folder):
    return {str(p.relative_to(folder)): p.is_dir() or p.read_bytes() for p in folder.rglob("*")}


def write_result(folder, names, text="new", **options):
    with staged_folder(folder, **options) as new:
        for name in names:
            (new / name).write_text(text)
        write_run(new, "vessels", {})


@pytest.mark.parametrize("stage", [staged_file, staged_folder])
@pytest.mark.parametrize("target", ["deep/er/out", "taken"])
@pytest.mark.parametrize(
    ("failure", "seen"), [(KeyboardInterrupt(), KeyboardInterrupt), (FULL_DISK, VoxbayesError)]
)
def test_a_failure_leaves_everything_as_it_was(stage, target, failure, seen, tmp_path):
    if stage is staged_file:
        (tmp_path / "taken").write_text("old")
    else:
        write_result(tmp_path / "taken", ["a"], "old")
    before = contents(tmp_path)
    with pytest.raises(seen), stage(tmp_path / target, overwrite=True) as new:
        (new / "a" if new.is_dir() else new).write_text("half")
        raise failure
    assert contents(tmp_path) == before


@pytest.mark.parametrize("failing_move", range(6))
def test_an_interrupted_replacement_is_undone(failing_move, tmp_path, monkeypatch):
    write_result(tmp_path, ["a", "b"], "old")
    before, moves, replace = contents(tmp_path), iter(range(99)), Path.replace

    def interrupted(source, target):
        replace(source, target)
        if next(moves) == failing_move:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_result(tmp_path, ["a", "c"], overwrite=True)
    assert contents(tmp_path) == before


def test_overwriting_needs_consent(tmp_path):
    save(worlds.scan(), tmp_path / "a.nrrd")
    (tmp_path / "b.zraw").write_text("theirs")
    for name in ("a.nrrd", "b.mhd"):
        with pytest.raises(OutputExistsError, match="--overwrite"):
            save(np.ones((2, 3)), tmp_path / name)
    with pytest.raises(OutputExistsError):
        write_result(tmp_path, ["c"])
    assert sorted(contents(tmp_path)) == ["a.nrrd", "b.zraw"]
    save(np.ones((2, 3)), tmp_path / "a.nrrd", overwrite=True)
    assert load(tmp_path / "a.nrrd").shape == (2, 3)


def test_overwriting_a_folder_removes_only_the_earlier_result(tmp_path):
    write_result(tmp_path, ["same", "stale"], "old")
    (tmp_path / "notes").write_text("theirs")
    (tmp_path / "mask").write_text("drawn")
    write_result(tmp_path, ["same", "mask"], overwrite=True)
    found = contents(tmp_path)
    del found["run.json"]
    assert found == {"same": b"new", "mask": b"new", "notes": b"theirs", "kept-1-mask": b"drawn"}


def test_an_input_is_never_overwritten(tmp_path):
    series, header = (BY_NAME[name].file_in(tmp_path) for name in ("explicit", "itk.mhd"))
    write_result(result := tmp_path / "result", ["mask.nrrd"], "old")
    (tmp_path / "link.mhd").symlink_to(header)
    before = contents(tmp_path)
    for target, source in (
        (tmp_path / "link.mhd", header),
        (tmp_path / "itk.raw", header),
        (series / "IM1", series),
        (series / "IM1", series / "IM0"),
    ):
        with (
            pytest.raises(VoxbayesError, match="is an input"),
            staged_file(target, overwrite=True, inputs=[source]),
        ):
            pass
    with pytest.raises(VoxbayesError, match="is an input"):
        write_result(result, ["mask.nrrd"], overwrite=True, inputs=[result / "mask.nrrd"])
    assert contents(tmp_path) == before


def test_an_unknown_ending_is_refused(tmp_path):
    with pytest.raises(VoxbayesError, match=r"\.nii\.gz"):
        save(worlds.scan(), tmp_path / "a.dcm")


def test_the_run_record_is_strict_json_with_a_version(tmp_path):
    write_run(tmp_path, "boundaries", {"seed": np.int64(3), "rates": np.array([0.5, np.nan])})
    record = read_run(tmp_path, "boundaries")
    assert (record["seed"], record["rates"], record["format_version"]) == (3, [0.5, None], 1)
    with pytest.raises(VoxbayesError, match="not a vessels result"):
        read_run(tmp_path, "vessels")
    (tmp_path / "run.json").write_text(json.dumps({**record, "format_version": 2}))
    with pytest.raises(VoxbayesError, match="newer voxbayes"):
        read_run(tmp_path)
