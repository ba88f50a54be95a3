"""The `voxbayes` command: thin commands over the engine and the renderer."""

import gc
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from itertools import count
from pathlib import Path
from typing import Annotated, Literal, NoReturn

import typer
from typer import Argument, Option

from voxbayes import __version__
from voxbayes.errors import VoxbayesError
from voxbayes_app import terminal
from voxbayes_app.jobs import BoundariesJob, Input, Job, RenderJob, VesselsJob, absolute
from voxbayes_app.options import (
    Drawing,
    Estimating,
    Fitting,
    Overwrite,
    Reading,
    Sharing,
    Threads,
    grouped,
    join_lists,
)

DEFAULT_INPUT = "sample:fetus"
INTERRUPTED = 130
_INPUT_HELP = "A scan file, a DICOM folder, sample:fetus, sample:organ or sample:angiogram."
_SHOWN_HELP = f"{_INPUT_HELP} Or a saved scene or result folder."

Scan = Annotated[str, Argument(metavar="INPUT", help=_INPUT_HELP)]
Shown = Annotated[str, Argument(metavar="INPUT", help=_SHOWN_HELP)]
Scans = Annotated[list[str], Argument(metavar="INPUT...", help="Scan files or DICOM folders.")]
Folder = Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to make.")]
File = Annotated[Path, Option("--output", "-o", metavar="FILE", help="The file to write.")]

# Rich's help and tracebacks would treble the start-up time.
app = typer.Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
batch_app = typer.Typer(
    help="Run one job over many scans, or all frames of a 4D scan.\n\n"
    "Every frame is done unless --frame picks one. DIR/summary.csv says which output is whose, "
    "and the same command again does only what is missing.",
    subcommand_metavar="JOB INPUT... -o DIR",
)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"voxbayes {__version__}")
        raise typer.Exit


@app.callback()
def _voxbayes(
    _version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Bayesian boundary rendering and vessel trees for 3D ultrasound and MR angiography.

    `voxbayes [INPUT]` opens the window; with no input, on a simulated fetus. For research use only.
    """


@app.command("open")
@grouped
def open_window(
    source: Shown = DEFAULT_INPUT, *, reading: Reading, threads: Threads = None
) -> None:
    """Open the window (the default command).

    With no display, write the comparison picture into the current folder.
    """
    if sys.platform == "linux" and not any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY"))):
        names = ("voxbayes-comparison" + (f"-{n}" if n > 1 else "") + ".png" for n in count(1))
        target = Path(next(name for name in names if not os.path.lexists(name)))
        _run(RenderJob(Drawing(), Estimating()), Input(source, reading), target, False, threads)
        print("There is no display, so the window's comparison was written as that picture.")
        return
    from voxbayes_app.gui import launch

    _limit_threads(threads)
    terminal.restore_signals()  # an exception raised inside a Qt slot aborts the process
    raise typer.Exit(launch(source, **reading.keywords()))


@app.command()
@grouped
def render(
    source: Shown,
    output: File,
    drawing: Drawing,
    estimating: Estimating,
    reading: Reading,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """Draw a picture, movie or mesh, with no display.

    The output's ending chooses: .png, .tif or .jpg; .mp4 or .gif; .vtp, .ply, .vtk or .stl.
    """
    _run(RenderJob(drawing, estimating), Input(source, reading), output, overwrite, threads)


@app.command()
@grouped
def boundaries(
    source: Scan,
    output: Folder,
    estimating: Estimating,
    reading: Reading,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """Estimate the boundary and its normal, with their deviations."""
    _run(BoundariesJob(estimating), Input(source, reading), output, overwrite, threads)


@app.command()
@grouped
def vessels(
    source: Scan,
    output: Folder,
    fitting: Fitting,
    reading: Reading,
    overwrite: Overwrite = False,
    threads: Threads = None,
) -> None:
    """Trace and measure the vessel tree."""
    _run(VesselsJob(fitting), Input(source, reading), output, overwrite, threads)


@app.command()
@grouped
def info(source: Scan, reading: Reading) -> None:
    """Show a scan's size, spacing, orientation, frames and series.

    For a result folder, show the record of its run.
    """
    scan = Input(source, reading)
    if scan.saved and scan.saved.name == "run.json":
        from voxbayes.io.run_record import read_run

        print(json.dumps(read_run(scan.saved.parent), indent=2))
    else:
        print("\n".join(scan.description.lines()))


@app.command()
@grouped
def convert(source: Scan, output: File, reading: Reading, overwrite: Overwrite = False) -> None:
    """Write one frame as NRRD, NIfTI or MetaImage, geometry intact.

    The output's ending chooses: .nrrd or .nhdr; .nii or .nii.gz; .mha or .mhd.
    """
    from voxbayes.io import check_save, save

    check_save(output, overwrite=overwrite, inputs=[source])
    scan = Input(source, reading)
    save(scan.volume, output, overwrite=overwrite, inputs=[source])
    for note in scan.notes:
        terminal.note(note)
    print(f"Wrote {output}")


@app.command()
def doctor() -> None:
    """Check OpenGL, the display and the libraries."""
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


app.add_typer(batch_app, name="batch")


@batch_app.command("boundaries")
@grouped
def batch_boundaries(
    sources: Scans, output: Folder, estimating: Estimating, reading: Reading, sharing: Sharing
) -> None:
    """A folder of boundary maps for each scan and frame."""
    _run_batch(BoundariesJob(estimating), sources, output, reading, sharing)


@batch_app.command("vessels")
@grouped
def batch_vessels(
    sources: Scans, output: Folder, fitting: Fitting, reading: Reading, sharing: Sharing
) -> None:
    """A folder of vessel files for each scan and frame."""
    fitting = replace(fitting, mask=fitting.mask and absolute(fitting.mask))
    _run_batch(VesselsJob(fitting), sources, output, reading, sharing)


@batch_app.command("pictures", hidden=True)
@batch_app.command("render")
@grouped
def batch_render(
    sources: Scans,
    output: Folder,
    *,
    file_type: Annotated[
        Literal["png", "tif", "jpg", "mp4", "gif", "vtp", "ply", "vtk", "stl"],
        Option("--format", help="What to write."),
    ] = "png",
    drawing: Drawing,
    estimating: Estimating,
    reading: Reading,
    sharing: Sharing,
) -> None:
    """A picture for each scan and frame, scene or result folder."""
    _run_batch(RenderJob(drawing, estimating, f".{file_type}"), sources, output, reading, sharing)


def _limit_threads(threads: int | None) -> None:
    if threads is not None:
        os.environ["NUMBA_NUM_THREADS"] = str(threads)


def _run(job: Job, scan: Input, target: Path, overwrite: bool, threads: int | None) -> None:
    _limit_threads(threads)
    with terminal.progress_bar() as progress:
        from voxbayes_app.compilation import on_compilation

        on_compilation(terminal.announce_compilation)
        outcome = job.run(scan, target, overwrite, progress)
    for note in outcome.notes:
        terminal.note(note)
    print(f"{outcome.sentence}\nWrote {target}".strip())


def _run_batch(
    job: Job, sources: list[str], folder: Path, reading: Reading, sharing: Sharing
) -> None:
    from voxbayes_app.batch import run_batch

    with terminal.progress_bar() as progress:
        tally = run_batch(job, sources, folder, reading, sharing, progress, terminal.say)
    if tally.failed:
        raise VoxbayesError(str(tally))
    print(tally)


def _with_command(words: list[str]) -> list[str]:
    """`voxbayes scan.nii` means `voxbayes open scan.nii`; a mistyped command stays an error."""
    commands = [c.name or getattr(c.callback, "__name__", "") for c in app.registered_commands]
    commands += ["batch", "-h", "--help", "--version"]
    first = words[0] if words else ""
    mistyped = first.isalpha() and not Path(first).exists() and get_close_matches(first, commands)
    return words if first in commands or mistyped else ["open", *words]


def run(words: Sequence[str]) -> int:
    """Carry out one command line, and return its exit status."""
    try:
        words = _with_command(join_lists(words))
        status = app(words, prog_name="voxbayes", standalone_mode=False) or 0
        sys.stdout.flush()
    except KeyboardInterrupt:
        status = INTERRUPTED
    except typer.TyperException as error:
        command = getattr(getattr(error, "ctx", None), "command_path", "voxbayes")
        terminal.say(f"Error: {error.format_message()} See `{command} --help`.")
        return error.exit_code
    except Exception as error:
        terminal.say(f"Error: {terminal.explain(error)}")
        return 1
    if status == INTERRUPTED:
        terminal.say("Interrupted. Nothing half-written was left.")
    return status


def main() -> NoReturn:
    terminal.prepare_process()
    status = run(sys.argv[1:])
    gc.freeze()  # collecting Numba's and VTK's objects at exit would take 0.2 s
    sys.exit(status)
