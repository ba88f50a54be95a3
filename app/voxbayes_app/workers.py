"""Where a batch's calls run: in child processes, under local threads or a Dask cluster's.

A child is kept for the next call, which saves loading Numba again.
"""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from queue import Empty, SimpleQueue
from threading import Event
from typing import TypeVar

from voxbayes.errors import VoxbayesError
from voxbayes.progress import Progress
from voxbayes_app import terminal
from voxbayes_app.child import Child

Result = TypeVar("Result")

_CONNECT_SECONDS = 10
_children: set[Child] = set()
_idle: SimpleQueue[Child] = SimpleQueue()


def isolated(threads: int, function: Callable[[], Result]) -> Result:
    """`function()` in a child process that uses `threads` cores.

    Raises:
        VoxbayesError: With the message of whatever the function raised, or of the child's death.
    """
    child = _take_child()
    try:
        call = partial(_in_child, threads, function)
        return child.call(call, lambda *_: terminal.announce_compilation())
    finally:
        _idle.put(child)


@contextmanager
def local_executor(workers: int) -> Iterator[Executor]:
    """Threads from which to call `isolated`. On leaving, unfinished calls are stopped."""
    executor = ThreadPoolExecutor(workers)
    try:
        yield executor
    finally:
        executor.shutdown(wait=False, cancel_futures=True)
        for child in list(_children):
            child.close()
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


def _take_child() -> Child:
    with suppress(Empty):
        while not (child := _idle.get_nowait()).alive:
            _dismiss(child)
        return child
    _children.add(child := Child())
    return child


def _dismiss(child: Child) -> None:
    child.close()
    _children.discard(child)


def _dismiss_idle() -> None:
    with suppress(Empty):
        while True:
            _dismiss(_idle.get_nowait())


def _in_child(
    threads: int, call: Callable[[], Result], progress: Progress, cancel: Event
) -> Result:
    """The only progress that it reports is that it has to compile."""
    os.environ["NUMBA_NUM_THREADS"] = str(threads)
    try:
        from voxbayes.compilation import on_compilation

        on_compilation(partial(progress, "Compiling", 0.0))
        return call()
    except Exception as error:
        raise VoxbayesError(terminal.explain(error)) from None
