"""What the user of a terminal sees: progress, notes, and one plain line for any failure."""

import gc
import io
import os
import signal
import sys
from _thread import interrupt_main
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from threading import Timer
from traceback import print_exception, walk_stack
from types import FrameType
from typing import Any

from voxbayes.errors import VoxbayesError
from voxbayes.progress import Progress

DEBUG_VARIABLE = "VOXBAYES_DEBUG"
_RETRY_SECONDS = 0.02


def say(message: str) -> None:
    """Tell the user something that is not the command's result."""
    print(message, file=sys.stderr, flush=True)


def note(message: str) -> None:
    say(f"Note: {message}")


def explain(error: Exception) -> str:
    """One message for any failure."""
    if os.environ.get(DEBUG_VARIABLE):
        print_exception(error)
    if isinstance(error, VoxbayesError):
        return str(error)
    if isinstance(error, MemoryError):
        return "The memory ran out. Crop the scan (--crop) or downsample it (--downsample)."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}." if error.filename else f"{error.strerror}."
    if isinstance(error, ImportError):
        return f"A library cannot be loaded ({error}). `voxbayes doctor` names the remedy."
    detail = " ".join(str(error).split())[:300]
    return (
        f"This is a fault in voxbayes ({type(error).__name__}: {detail}). "
        f"Set {DEBUG_VARIABLE}=1 to see where it happened."
    )


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    """A bar that vanishes at the end. A log file or a pipe gets none."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich import progress
    from rich.console import Console

    with progress.Progress(
        progress.TextColumn("{task.description:<32}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=5,
    ) as bar:
        task = bar.add_task("Reading", total=1.0)
        yield lambda stage, done: bar.update(
            task, description=stage[:1].upper() + stage[1:], completed=done
        )


@cache
def announce_compilation() -> None:
    note("compiling the numerical code for this machine. Only the first run waits for that.")


def prepare_process() -> None:
    """Settings for a process that is voxbayes's own, before it imports NumPy."""
    # The engine has its own threads; idle BLAS threads would spin on their cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(200_000)  # importing Numba makes about that many objects, and no garbage
    for stream in sys.stdout, sys.stderr:
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")  # for any file name in any locale
    _handle_stop_signals(_interrupt)
    sys.unraisablehook = _recover_interruption


def restore_signals() -> None:
    _handle_stop_signals(signal.SIG_DFL)


def _interrupt(number: int, frame: FrameType | None) -> None:
    """A kill is treated like Ctrl-C, so that half-written files are removed in both cases."""
    callers = (caller.f_globals.get("__name__", "") for caller, _ in walk_stack(frame))
    if any(name.startswith(("numba", "llvmlite")) for name in callers):
        _interrupt_soon(number)  # an exception there can leave a lock held that other threads need
        return
    _handle_stop_signals(lambda *_: None)  # a second Ctrl-C must not cut the cleaning short
    raise KeyboardInterrupt


def _interrupt_soon(number: int) -> None:
    timer = Timer(_RETRY_SECONDS, interrupt_main, [number])
    timer.daemon = True
    timer.start()


def _recover_interruption(dropped: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that is raised in a destructor."""
    if dropped.exc_type is KeyboardInterrupt:
        _handle_stop_signals(_interrupt)
        _interrupt_soon(signal.SIGTERM)
    else:
        sys.__unraisablehook__(dropped)


def _handle_stop_signals(handler: Any) -> None:
    for name in "SIGINT", "SIGTERM", "SIGHUP":
        number = getattr(signal, name, None)
        if number and signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
            signal.signal(number, handler)
