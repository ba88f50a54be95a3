"""One job over many scans and frames, on this machine's cores or on a Dask cluster."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, wait
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any, TypeVar

from voxbayes.errors import VoxbayesError
from voxbayes.io.output import check_target, staged_file
from voxbayes.io.run_record import listed_files
from voxbayes.memory import available_bytes
from voxbayes.progress import Progress
from voxbayes.threads import thread_count
from voxbayes_app.child import CrashError
from voxbayes_app.jobs import Input, Job, RenderJob, absolute
from voxbayes_app.options import Reading, Sharing
from voxbayes_app.summary import Summary
from voxbayes_app.workers import cluster_executor, isolated, local_executor

Item = TypeVar("Item")
Result = TypeVar("Result")

RECEIPTS = ".receipts"
RECEIPT_VERSION = 1
_PROCESS_BYTES = 400e6
"""What a worker holds before it opens a scan."""
_CLUSTER_BACKLOG = 2000
"""Tasks handed to a cluster at a time; it decides for itself how many of them run."""


@dataclass(frozen=True)
class Task:
    """One output to make; `memory` is the estimate in bytes."""

    job: Job
    source: str
    reading: Reading
    target: Path
    overwrite: bool
    memory: float


def run_batch(
    job: Job,
    sources: Sequence[str],
    folder: Path,
    reading: Reading,
    sharing: Sharing,
    progress: Progress | None = None,
    report: Callable[[str], None] = lambda line: None,
) -> Summary:
    """Make every output that `folder` lacks. `report` gets one line for each, and each failure."""
    folder = folder.expanduser().absolute()
    reading.keywords()  # options that do not go together are refused once, not for every scan
    check_target(folder / RECEIPTS, overwrite=True, folder=True)
    summary, cores = Summary(folder, sharing.overwrite), thread_count()

    def enter(label: str, **cells: Any) -> None:
        summary.put(job=job.name, **cells)
        report(f"{cells['status']}: {label}. {cells['message']}".strip())

    if sharing.scheduler:
        limit, place = sharing.workers or _CLUSTER_BACKLOG, cluster_executor(sharing.scheduler)
    else:
        limit = sharing.workers or max(1, cores // (sharing.threads or 1))
        place = local_executor(limit)
    with place as executor, summary:
        tasks: list[Task] = []
        plan = partial(_plan, job, reading, folder, sharing)
        distinct = list(dict.fromkeys(map(absolute, sources)))
        for source, planned, failure in _finished(executor, limit, 1, plan, distinct):
            tasks += planned or []
            if failure:
                enter(source, input=source, **failure)
        tasks.sort(key=lambda task: -task.memory)  # so that no long one is left to run alone

        limit, threads = _share_out(tasks, limit, cores, sharing)
        made = _finished(executor, limit, threads, _make, tasks)
        for number, (task, cells, failure) in enumerate(made, 1):
            source, frame = task.source, task.reading.frame
            label = source if frame is None else f"{source}, frame {frame}"
            row = {"input": source, "frame": frame or 0, "output": task.target.name}
            enter(label, **row, **cells or failure)
            if progress is not None:
                progress(f"{number} of {len(tasks)}", number / len(tasks))
    return summary


def _share_out(tasks: list[Task], limit: int, cores: int, sharing: Sharing) -> tuple[int, int]:
    """How many tasks run at a time, and on how many cores each. The largest task is the first."""
    if sharing.scheduler:
        return limit, sharing.threads or 1  # a Dask worker takes one task for each of its cores
    if tasks and not sharing.workers:
        limit = min(limit, int(available_bytes() / (tasks[0].memory + _PROCESS_BYTES)))
    limit = max(1, min(limit, len(tasks)))
    return limit, sharing.threads or max(1, cores // limit)


def _finished(
    executor: Executor,
    limit: int,
    threads: int,
    function: Callable[[Item], Result],
    items: Sequence[Item],
) -> Iterator[tuple[Item, Result | None, dict[str, str]]]:
    """Each item as it ends, with its result or the cells of its failure; `limit` run at a time.

    An item whose process died gets one more try, since the cause may have lain elsewhere.
    """
    waiting = [(item, True) for item in reversed(items)]
    running: dict[Future, tuple[Item, bool]] = {}
    while waiting or running:
        while waiting and len(running) < limit:
            entry = waiting.pop()
            running[executor.submit(isolated, threads, partial(function, entry[0]))] = entry
        for future in wait(running, return_when=FIRST_COMPLETED).done:
            item, first_try = running.pop(future)
            if future.cancelled():
                raise VoxbayesError("The cluster has gone. The same command carries on from here.")
            if (error := future.exception()) is None:
                yield item, future.result(), {}
            elif first_try and isinstance(error, CrashError):
                waiting.append((item, False))
            else:
                text = str(error) if isinstance(error, VoxbayesError) else f"Not run: {error!r}"
                yield item, None, {"status": "failed", "message": " ".join(text.split())}


def _plan(job: Job, reading: Reading, folder: Path, sharing: Sharing, source: str) -> list[Task]:
    """On a worker: one task for each frame of an input."""
    scan = Input(source, reading)
    # File and folder names often hold the patient's, so an output is named by a hash.
    digest = hashlib.sha256(ascii((source, reading.series)).encode()).hexdigest()[:12]
    name = f"{job.name}-{digest}"
    if sharing.keep_names:
        name = re.sub(r"\W+", "-", Path(source).name.split(".")[0])[:40] + f"-{name}"

    def task(frame: int | None, memory: float) -> Task:
        target = folder / (name + ("" if frame is None else f"-frame-{frame:03}") + job.suffix)
        return Task(job, source, replace(reading, frame=frame), target, sharing.overwrite, memory)

    if scan.saved:
        return [task(reading.frame, 0)]
    memory = job.memory_needed(scan.shape)
    in_one_movie = isinstance(job, RenderJob) and job.drawing.movie == "time"
    if scan.description.frames == 1 or in_one_movie:
        return [task(None, memory)]
    frames = range(scan.description.frames) if reading.frame is None else [reading.frame]
    return [task(frame, memory) for frame in frames]


def _make(task: Task) -> dict[str, Any]:
    """On a worker: make one output unless it is complete, and return its cells of the summary.

    The receipt is written before the output too, so that a worker that is killed just after the
    output appears leaves no stranger's file behind.
    """
    started, scan = monotonic(), Input(task.source, task.reading)
    recipe = ascii((scan.fingerprint(), sorted(task.job.settings(scan).items())))
    recipe = hashlib.sha256(recipe.encode()).hexdigest()
    path = task.target.parent / RECEIPTS / f"{task.target.name}.json"
    if not task.overwrite and (present := _sizes(task.target)):
        receipt = _read_receipt(path)
        if receipt.get("recipe") != recipe:
            raise VoxbayesError(
                f"{task.target.name} already exists, and was not made from this scan with these "
                "settings. Choose another folder, or use --overwrite."
            )
        sizes = receipt.get("sizes", {})
        if any(present.get(name, size) != size for name, size in sizes.items()):
            raise VoxbayesError(
                f"{task.target.name} has been changed since it was made. Delete it, or use "
                "--overwrite, to make it again."
            )
        if sizes and sizes.keys() <= present.keys():
            return {**receipt["cells"], "status": "skipped"}

    if not _sizes(task.target):
        _write_receipt(path, recipe=recipe)
    outcome = task.job.run(scan, task.target, True, None)
    message = " ".join((outcome.sentence, *outcome.notes)).strip()
    cells = {"seconds": round(monotonic() - started, 1), "message": message, **outcome.measures}
    sizes, own = _sizes(task.target), listed_files(task.target)
    sizes = {name: size for name, size in sizes.items() if name in own or not own}
    _write_receipt(path, recipe=recipe, sizes=sizes, cells=cells)
    return {**cells, "status": "done"}


def _sizes(output: Path) -> dict[str, int]:
    files = output.iterdir() if output.is_dir() else [output]
    return {file.name: file.stat().st_size for file in files if file.is_file()}


def _read_receipt(path: Path) -> dict[str, Any]:
    try:
        receipt = json.loads(path.read_bytes())
    except (OSError, ValueError):
        return {}
    if receipt.get("format_version", 0) > RECEIPT_VERSION:
        raise VoxbayesError("A newer voxbayes made this output. Upgrade, or use --overwrite.")
    return receipt


def _write_receipt(path: Path, **entries: Any) -> None:
    with staged_file(path, overwrite=True) as staged:
        staged.write_text(json.dumps({"format_version": RECEIPT_VERSION, **entries}))
