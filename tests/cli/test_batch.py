"""Batches, on local processes and on a Dask cluster on loopback."""

import csv
import os
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nibabel
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import voxbayes
from cli.scans import ball, oblique
from cli.stubs import CrashingJob, StallingJob
from voxbayes_app import workers
from voxbayes_app.batch import run_batch
from voxbayes_app.options import Estimating, Reading, Sharing
from voxbayes_app.summary import Summary

QUICK = "--samples 8 --workers 1"


def summary(folder="out"):
    with Path(folder, "summary.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def statuses():
    return {Path(row["input"]).name: row["status"] for row in summary()}


def assert_holds_its_own_result(row):
    scan = voxbayes.load(row["input"], frame=int(row["frame"]))
    expected = voxbayes.estimate_boundaries(scan, samples=8).boundary_mean
    made = voxbayes.load(Path("out", row["output"], "boundary_mean.nrrd")).voxels
    assert np.array_equal(made, expected)
    assert int(row["boundary_voxels"]) == (expected >= 0.5).sum() > 0


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.05)
    pytest.fail("It never happened.")


def has_ended(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_namesakes_frames_and_a_bad_scan_each_get_their_row(command):
    voxbayes.save(oblique(ball(1)), "Doe Jane/scan.nrrd")
    voxbayes.save(oblique(ball(2)), "Müller/scan.nrrd")
    nibabel.save(nibabel.Nifti1Image(np.stack([ball(3).T, ball(4).T], -1), np.eye(4)), "Roe.nii")
    Path("bad.nii").write_bytes(b"not a scan")
    scans = ["bad.nii", "Doe Jane/scan.nrrd", "Müller/scan.nrrd", "Roe.nii", "./Roe.nii"]
    answer = command("batch boundaries -o out --samples 8", *scans)

    assert answer.status == 1 and "4 done, 0 already complete, 1 failed" in answer.err
    (bad,) = (row for row in summary() if row["status"] == "failed")
    assert "bad.nii" in bad["message"] and bad["message"] in answer.err
    good = [row for row in summary() if row != bad]
    assert sorted(row["frame"] for row in good) == ["0", "0", "0", "1"]
    for row in good:
        assert_holds_its_own_result(row)
    for path in Path("out").rglob("*"):
        if path.name != "summary.csv":
            text = str(path).encode() + (path.read_bytes() if path.suffix == ".json" else b"")
            assert not any(name in text for name in (b"Doe", b"ller", b"Roe"))
    assert not workers._children


def test_a_rerun_does_only_what_is_missing_and_loses_nothing(command):
    names = ["whole", "partial", "edited", "rescanned", "absent"]
    for seed, name in enumerate(names):
        voxbayes.save(oblique(ball(seed)), f"{name}.nrrd")
    scans = " ".join(f"{name}.nrrd" for name in names)
    assert command(f"batch boundaries {scans} -o out {QUICK} --keep-names").status == 0
    output = {Path(row["input"]).stem: Path("out", row["output"]) for row in summary()}
    assert output["whole"].name.startswith("whole-")
    made = (output["whole"] / "run.json").stat().st_mtime_ns
    (output["partial"] / "normal_std.nrrd").unlink()
    (output["edited"] / "boundary_mean.nrrd").write_text("mine")
    voxbayes.save(oblique(ball(9)), "rescanned.nrrd", overwrite=True)

    again = scans.replace("absent", "ball")
    assert command(f"batch boundaries {again} -o out {QUICK} --keep-names").status == 1
    assert statuses() == {
        "whole.nrrd": "skipped",
        "partial.nrrd": "done",
        "edited.nrrd": "failed",
        "rescanned.nrrd": "failed",
        "absent.nrrd": "done",
        "ball.nrrd": "done",
    }
    assert (output["whole"] / "run.json").stat().st_mtime_ns == made
    assert (output["partial"] / "normal_std.nrrd").exists()
    assert (output["edited"] / "boundary_mean.nrrd").read_text() == "mine"

    other = command(f"batch boundaries whole.nrrd -o out {QUICK} --keep-names --seed 1")
    assert other.status == 1 and "these settings" in other.err
    assert command(f"batch boundaries {scans} -o out {QUICK} --keep-names --overwrite").status == 0
    for row in summary():
        assert_holds_its_own_result(row)


def test_vessels_and_pictures_share_a_folder_and_its_summary(command):
    assert command("batch vessels tube.nrrd flat.nrrd -o out --workers 1").status == 0
    flat, tube = summary()
    assert (flat["branches"], flat["length_voxel"], tube["branches"]) == ("0", "0.0", "1")
    assert float(tube["length_mm"]) == pytest.approx(43, abs=6)
    result = Path("out", tube["output"])
    drawn = command(f"batch render tube.nrrd {result} -o out --view tree --size 160x90 --workers 1")
    assert drawn.status == 0
    pictures = [Image.open(f"out/{row['output']}") for row in summary() if row["job"] == "render"]
    assert [picture.size for picture in pictures] == [(160, 90)] * 2
    assert len(summary()) == 4


def test_a_crash_costs_only_its_own_scan(command):
    voxbayes.save(oblique(ball(1)), "crash.nrrd")
    job, scans = CrashingJob(Estimating(samples=8)), ["crash.nrrd", "ball.nrrd"]
    run_batch(job, scans, Path("out"), Reading(), Sharing(workers=1))
    assert statuses() == {"ball.nrrd": "done", "crash.nrrd": "failed"}
    assert "died" in summary()[1]["message"]


def test_an_interruption_stops_the_workers_and_keeps_the_summary(command, tmp_path):
    marker = tmp_path / "stalled"

    def interrupt(*_):
        wait_until(marker.is_symlink)
        raise KeyboardInterrupt

    job, scans = StallingJob(Estimating(samples=8), marker), ["tube.nrrd", "ball.nrrd"]
    with pytest.raises(KeyboardInterrupt):
        run_batch(job, scans, Path("out"), Reading(), Sharing(workers=2), interrupt)
    assert has_ended(int(str(marker.readlink()).split()[1]))
    assert [row["status"] for row in summary()] == ["done"]
    assert not list(Path("out").rglob(".voxbayes-*"))


def test_a_cluster_finishes_the_batch_though_a_worker_is_killed_midway(command, tmp_path):
    distributed = pytest.importorskip("distributed")
    scans = [f"{seed}.nrrd" for seed in range(3)]
    for seed, name in enumerate(scans):
        voxbayes.save(oblique(ball(seed)), name)
    marker = tmp_path / "stalled"
    job = StallingJob(Estimating(samples=8), marker)
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        ThreadPoolExecutor(1) as beside,
    ):
        sharing = Sharing(scheduler=cluster.scheduler_address)
        batch = beside.submit(run_batch, job, scans, Path("out"), Reading(), sharing)
        wait_until(lambda: marker.is_symlink() or batch.done())
        worker, child = map(int, str(marker.readlink()).split())
        assert worker in [nanny.pid for nanny in cluster.workers.values()]
        os.kill(worker, signal.SIGKILL)
        assert batch.result(timeout=240).statuses["failed"] == 0
        wait_until(lambda: has_ended(child))
        rerun = command(
            "batch boundaries -o out --samples 8 --scheduler", sharing.scheduler, *scans
        )
    assert "0 done, 3 already complete, 0 failed" in rerun.out
    for row in summary():
        assert_holds_its_own_result(row)


def test_a_scheduler_that_does_not_answer_is_refused(command, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
        command(f"batch vessels tube.nrrd -o out --scheduler {address}").refused(address)
    assert not Path("out").exists()


def test_a_strangers_summary_is_not_overwritten(command):
    Path("summary.csv").write_text("subject,age\n1,34\n")
    command("batch vessels tube.nrrd -o .").refused("summary.csv", "--overwrite")
    assert Path("summary.csv").read_text() == "subject,age\n1,34\n"


def test_columns_that_the_user_added_survive_a_rerun(tmp_path):
    header = "\ufeffinput,frame,job,status,output,seconds,message,branches,group\n"
    (tmp_path / "summary.csv").write_text(header + "/a,0,vessels,done,x,1,,7,control\n", "utf-8")
    with Summary(tmp_path, overwrite=False) as table:
        table.put(input="/a", frame=0, job="vessels", output="x", status="failed")
    (row,) = summary(tmp_path)
    assert (row["status"], row["group"], row.get("branches")) == ("failed", "control", None)


@given(st.text(st.sampled_from("=+-@\t\r\n \"',;a1é")))
def test_text_in_the_summary_stays_text(tmp_path_factory, text):
    folder = tmp_path_factory.mktemp("summary")
    with Summary(folder, overwrite=False) as table:
        table.put(input=text, job="vessels", message=text)
    (row,) = summary(folder)
    for cell in row["input"], row["message"]:
        assert cell in (text, f"'{text}")
        assert not cell.lstrip().startswith(tuple("=+-@"))
