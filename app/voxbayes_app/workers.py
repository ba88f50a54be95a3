"""Calls in a child process, so that a crash costs one scan and neither a batch nor a cluster.

A child is kept for the next call, which saves loading Numba again.
"""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, TypeVar

from voxbayes.errors import VoxbayesError
from voxbayes_app import terminal

Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_GRACE_SECONDS = 5
"""How long a dismissed child may take to remove its half-written files."""
_COMPILING = None
"""What a child sends ahead of its answer when it starts to compile."""

_children: set[subprocess.Popen] = set()
_idle: SimpleQueue[subprocess.Popen] = SimpleQueue()


class CrashError(VoxbayesError):
    """The child process died."""


def isolated(threads: int, function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)` in a child process that uses `threads` cores.

    Raises:
        VoxbayesError: With the message of whatever the function raised.
    """
    child = _take_child()
    assert child.stdin and child.stdout
    try:
        pickle.dump((threads, function, arguments), child.stdin)
        child.stdin.flush()
        while (answer := pickle.load(child.stdout)) is _COMPILING:
            terminal.announce_compilation()
    except (EOFError, OSError, ValueError, pickle.UnpicklingError):
        raise CrashError(_cause_of_death(_dismiss(child))) from None
    _idle.put(child)
    message, result = answer
    if message is not None:
        raise VoxbayesError(message)
    return result


@contextmanager
def local_executor(workers: int) -> Iterator[Executor]:
    """Threads from which to call `isolated`. On leaving, unfinished calls are stopped."""
    executor = ThreadPoolExecutor(workers)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        for child in list(_children):
            _dismiss(child)
        executor.shutdown()
        _dismiss_idle()


@contextmanager
def cluster_executor(address: str) -> Iterator[Executor]:
    """An existing Dask cluster. It gives a lost worker's calls to the others."""
    try:
        from distributed import Client
    except ImportError:
        raise VoxbayesError('--scheduler needs Dask: pip install "dask[distributed]"') from None
    try:
        client = Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise VoxbayesError(f"Cannot reach a Dask scheduler at {address}: {error}.") from error
    with client:
        if not client.nthreads():
            terminal.note("The cluster has no workers yet; waiting for one.")
        try:
            yield client.get_executor(pure=False)
        finally:
            with suppress(Exception):  # the cluster may be gone by now
                client.run(_dismiss_idle, on_error="ignore", callback_timeout=_CONNECT_SECONDS)


def _take_child() -> subprocess.Popen:
    with suppress(Empty):
        while (child := _idle.get_nowait()).poll() is not None:
            _dismiss(child)
        return child
    # Not multiprocessing: a Dask worker is a daemon process, which it forbids to have children.
    child = subprocess.Popen(
        [sys.executable, "-P", "-c", f"import {__name__}; {__name__}._serve()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if os.environ.get(terminal.DEBUG_VARIABLE) else subprocess.DEVNULL,
        start_new_session=True,
    )
    _children.add(child)
    return child


def _dismiss(child: subprocess.Popen) -> int:
    """End a child by closing its input, and return its exit status."""
    assert child.stdin and child.stdout
    with suppress(OSError):
        child.stdin.close()
    status = child.wait()
    child.stdout.close()
    _children.discard(child)
    return status


def _dismiss_idle() -> None:
    with suppress(Empty):
        while True:
            _dismiss(_idle.get_nowait())


def _cause_of_death(status: int) -> str:
    cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
    hint = " The memory may have run out: try --workers 1." if status == -9 else ""
    return f"The process that worked on it died ({cause}).{hint}"


def _serve() -> None:
    """The child: answer calls on the main thread, until the parent closes the pipe or dies."""
    terminal.prepare_process()
    from voxbayes_app.compilation import on_compilation

    # Libraries keep the standard streams, so the pipes move out of their way.
    questions, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    calls: SimpleQueue[tuple] = SimpleQueue()

    def send(message: object) -> None:
        answers.write(pickle.dumps(message))
        answers.flush()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(questions))
        finally:
            calls.put(())  # wakes the main thread if it is idle
            _thread.interrupt_main(signal.SIGTERM)
            time.sleep(_GRACE_SECONDS)
            os._exit(1)

    try:
        threading.Thread(target=listen, daemon=True).start()
        on_compilation(lambda: send(_COMPILING))
        while call := calls.get():
            threads, function, arguments = call
            os.environ["NUMBA_NUM_THREADS"] = str(threads)
            try:
                send((None, function(*arguments)))
            except Exception as error:
                send((terminal.explain(error), None))
    finally:
        os._exit(1)
