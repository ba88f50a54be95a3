"""The `voxbayes` command: thin commands over the engine and the renderer.

A command's parameters are its arguments: a group from `options`, or a name in `_ARGUMENTS`.
It uses `argparse` because Typer's imports alone take half of the time allowed for `info`.
"""

import gc
import inspect
import json
import os
import sys
from argparse import ArgumentParser, HelpFormatter
from collections.abc import Callable, Sequence
from dataclasses import fields, is_dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NoReturn

from voxbayes import __version__
from voxbayes.compilation import on_compilation
from voxbayes.errors import VoxbayesError
from voxbayes_app import terminal
from voxbayes_app.jobs import BoundariesJob, Input, Job, RenderJob, VesselsJob, absolute
from voxbayes_app.options import (
    Drawing,
    Estimating,
    Fitting,
    Reading,
    Running,
    Sharing,
    add_group,
    join_lists,
)

MISUSED, INTERRUPTED = 2, 130
_ABOUT = """Bayesian boundary rendering and vessel trees for 3D ultrasound and MR angiography.
`voxbayes [INPUT]` opens the window; with no input, on a simulated fetus. For research use only."""
_ABOUT_BATCH = """Run one job over many scans, or all frames of a 4D scan.
Every frame is done unless --frame picks one. DIR/summary.csv says which output is whose, and the
same command again does only what is missing."""
_SCAN = "a scan file, a DICOM folder, sample:fetus, sample:organ or sample:angiogram"
_SHOWN = f"{_SCAN}; or a saved scene or result folder"
_OUTPUT = {"flags": ("-o", "--output"), "type": Path, "required": True}
_ARGUMENTS: dict[str, dict[str, Any]] = {
    "scan": {"metavar": "INPUT", "help": _SCAN},
    "shown": {"metavar": "INPUT", "help": _SHOWN},
    "opened": {"metavar": "INPUT", "help": _SHOWN, "nargs": "?", "default": "sample:fetus"},
    "scans": {"metavar": "INPUT", "help": "scan files or DICOM folders", "nargs": "+"},
    "file": {**_OUTPUT, "metavar": "FILE", "help": "the file to write"},
    "folder": {**_OUTPUT, "metavar": "DIR", "help": "the folder to make"},
    "ending": {
        "flags": ("--format",),
        "choices": ("png", "tif", "jpg", "mp4", "gif", "vtp", "ply", "vtk", "stl"),
        "default": "png",
        "help": "what to write (default: png)",
    },
}


def open_window(opened: str, reading: Reading) -> None:
    """Open the window (the default command).

    With no display, write the comparison picture into the current folder.
    """
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        names = ("voxbayes-comparison" + (f"-{n}" if n > 1 else "") + ".png" for n in count(1))
        target = Path(next(name for name in names if not os.path.lexists(name)))
        render(opened, target, Drawing(), Estimating(), reading, Running())
        print("There is no display, so that picture of the comparison stands in for the window.")
        return
    from voxbayes_app.gui import launch

    terminal.restore_signals()  # an exception raised inside a Qt slot aborts the process
    raise SystemExit(launch(opened, **reading.keywords()))


def render(
    shown: str,
    file: Path,
    drawing: Drawing,
    estimating: Estimating,
    reading: Reading,
    running: Running,
) -> None:
    """Draw a picture, movie or mesh, with no display.

    The output's ending chooses: .png, .tif or .jpg; .mp4 or .gif; .vtp, .ply, .vtk or .stl.
    """
    _run(RenderJob(drawing, estimating), Input(shown, reading), file, running)


def boundaries(
    scan: str, folder: Path, estimating: Estimating, reading: Reading, running: Running
) -> None:
    """Estimate the boundary and its normal, with their deviations."""
    _run(BoundariesJob(estimating), Input(scan, reading), folder, running)


def vessels(scan: str, folder: Path, fitting: Fitting, reading: Reading, running: Running) -> None:
    """Trace and measure the vessel tree."""
    _run(VesselsJob(fitting), Input(scan, reading), folder, running)


def info(scan: str, reading: Reading) -> None:
    """Show a scan's size, spacing, orientation, frames and series.

    For a result folder, show the record of its run.
    """
    from voxbayes.io.run_record import FILE_NAME, read_run

    if Path(scan, FILE_NAME).is_file():
        print(json.dumps(read_run(scan), indent=2))
    else:
        print("\n".join(Input(scan, reading).description.lines()))


def convert(scan: str, file: Path, reading: Reading, running: Running) -> None:
    """Write one frame as NRRD, NIfTI or MetaImage, with its geometry.

    The output's ending chooses: .nrrd or .nhdr; .nii or .nii.gz; .mha or .mhd.
    """
    from voxbayes.io import check_save, save

    check_save(file, overwrite=running.overwrite, inputs=[scan])
    source = Input(scan, reading)
    save(source.volume, file, overwrite=running.overwrite, inputs=[scan])
    _finish(file, source.notes)


def doctor() -> None:
    """Check OpenGL, the display and the libraries, and name the remedies."""
    from voxbayes_app.render import diagnose

    checks = diagnose()
    width = max(len(check.name) for check in checks)
    for check in checks:
        verdict = "ok" if check.ok else "FAIL" if check.essential else "no"
        print(f"{verdict:<5}{check.name:<{width}}  {check.detail}")
        if not check.ok and check.remedy:
            print(f"{'':<{width + 7}}{check.remedy}")
    if failed := [check.name for check in checks if check.essential and not check.ok]:
        raise VoxbayesError(f"This needs mending: {', '.join(failed)}.")


def batch_boundaries(
    scans: list[str], folder: Path, estimating: Estimating, reading: Reading, sharing: Sharing
) -> None:
    """A folder of boundary maps for each scan and frame."""
    _run_batch(BoundariesJob(estimating), scans, folder, reading, sharing)


def batch_vessels(
    scans: list[str], folder: Path, fitting: Fitting, reading: Reading, sharing: Sharing
) -> None:
    """A folder of vessel files for each scan and frame."""
    fitting = replace(fitting, mask=fitting.mask and absolute(fitting.mask))
    _run_batch(VesselsJob(fitting), scans, folder, reading, sharing)


def batch_render(
    scans: list[str],
    folder: Path,
    ending: str,
    drawing: Drawing,
    estimating: Estimating,
    reading: Reading,
    sharing: Sharing,
) -> None:
    """A picture for each scan and frame, scene or result folder."""
    _run_batch(RenderJob(drawing, estimating, f".{ending}"), scans, folder, reading, sharing)


_COMMANDS: dict[str, Callable[..., None]] = {
    "open": open_window,
    "render": render,
    "boundaries": boundaries,
    "vessels": vessels,
    "info": info,
    "convert": convert,
    "doctor": doctor,
}
_BATCH_JOBS: dict[str, Callable[..., None]] = {
    "boundaries": batch_boundaries,
    "vessels": batch_vessels,
    "render": batch_render,
    "pictures": batch_render,
}


def _run(job: Job, scan: Input, target: Path, running: Running) -> None:
    with terminal.progress_bar() as progress:
        on_compilation(terminal.announce_compilation)
        outcome = job.run(scan, target, running.overwrite, progress)
    if outcome.sentence:
        print(outcome.sentence)
    _finish(target, outcome.notes)


def _finish(target: Path, notes: Sequence[str]) -> None:
    for note in notes:
        terminal.note(note)
    print(f"Wrote {target}")


def _run_batch(
    job: Job, sources: list[str], folder: Path, reading: Reading, sharing: Sharing
) -> None:
    from voxbayes_app.batch import run_batch

    with terminal.progress_bar() as progress:
        summary = run_batch(job, sources, folder, reading, sharing, progress, terminal.say)
    if summary.statuses["failed"]:
        raise VoxbayesError(str(summary))
    print(summary)


class _Parser(ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        layout = partial(HelpFormatter, max_help_position=30)
        super().__init__(**settings, allow_abbrev=False, formatter_class=layout)

    def error(self, message: str) -> NoReturn:
        terminal.say(f"Error: {message}. See `{self.prog} --help`.")
        raise SystemExit(MISUSED)


def _add_commands(parser: ArgumentParser, commands: dict[str, Callable], word: str) -> Any:
    choices = parser.add_subparsers(metavar=word, required=True)
    for name, function in commands.items():
        about = inspect.getdoc(function) or ""
        command = choices.add_parser(name, help=about.splitlines()[0], description=about)
        command.set_defaults(command=function)
        usage = ["%(prog)s"]
        for parameter, kind in inspect.get_annotations(function).items():
            if is_dataclass(kind):
                add_group(command, kind)
            elif spec := dict(_ARGUMENTS.get(parameter, {})):
                if flags := spec.pop("flags", ()):
                    spec["dest"] = parameter
                if command.add_argument(*flags or [parameter], **spec).required:
                    usage += [*flags[:1], spec["metavar"] + "..." * ("nargs" in spec)]
                elif not flags:
                    usage.append(f"[{spec['metavar']}]")
        command.usage = " ".join([*usage, "[options]"])
    return choices


def _parse(words: list[str]) -> dict[str, Any]:
    parser = _Parser(prog="voxbayes", description=_ABOUT)
    parser.add_argument("--version", action="version", version=f"voxbayes {__version__}")
    commands = _add_commands(parser, _COMMANDS, "COMMAND")
    batch = commands.add_parser(
        "batch", help=_ABOUT_BATCH.splitlines()[0], description=_ABOUT_BATCH
    )
    _add_commands(batch, _BATCH_JOBS, "JOB")
    first = words[0] if words else ""
    mistyped = len(words) > 1 and first.isalpha() and not Path(first).exists()
    if not (mistyped or first in (*commands.choices, "-h", "--help", "--version")):
        words = ["open", *words]
    return vars(parser.parse_args(words))


def _carry_out(values: dict[str, Any]) -> None:
    if values.get("threads") and "workers" not in values:
        os.environ["NUMBA_NUM_THREADS"] = str(values["threads"])
    arguments = {}
    for name, parameter in inspect.signature(values["command"]).parameters.items():
        if name in _ARGUMENTS:
            arguments[name] = values[name]
        else:
            group = parameter.annotation
            arguments[name] = group(
                **{option.name: values[option.name] for option in fields(group)}
            )
    values["command"](**arguments)
    sys.stdout.flush()


def run(words: Sequence[str]) -> int:
    """Carry out one command line, and return its exit status."""
    try:
        _carry_out(_parse(join_lists(words)))
    except SystemExit as stop:
        return int(stop.code or 0)
    except KeyboardInterrupt:
        terminal.say("Interrupted. Nothing half-written was left.")
        return INTERRUPTED
    except BrokenPipeError:  # as in `voxbayes info scan.nii | head -1`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except Exception as error:
        terminal.say(f"Error: {terminal.explain(error)}")
        return 1
    return 0


def main() -> NoReturn:
    terminal.prepare_process()
    status = run(sys.argv[1:])
    gc.freeze()  # spares the exit a last search of Numba's and VTK's objects
    sys.exit(status)
