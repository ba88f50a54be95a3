"""Calls in a Python process of their own.

A batch uses one so that a crash costs a single scan. The window uses one for exports, because an
OpenGL context belongs to one thread, and on macOS to the main one. This is not `multiprocessing`,
which forbids a daemon process, such as a Dask worker, to have children.
"""

import _thread
import os
import pickle
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from threading import Event, Thread
from typing import Any, TypeVar

from voxbayes.errors import CancelledError, VoxbayesError
from voxbayes.progress import Progress
from voxbayes_app import terminal

Result = TypeVar("Result")

_POLL_SECONDS = 0.05
_GRACE_SECONDS = 20
"""How long a closed child may take to remove its half-written files."""


class CrashError(VoxbayesError):
    """The child process died."""


class Child:
    """It stops and clears up when its input closes, so it also ends if this process does."""

    def __init__(self) -> None:
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-c", f"import {__name__}; {__name__}._serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if os.environ.get(terminal.DEBUG_VARIABLE) else subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the parent to act on
        )
        assert process.stdin and process.stdout
        self._calls, self._replies = process.stdin, process.stdout

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def call(self, function: Callable[..., Result], progress: Progress | None = None) -> Result:
        """Return `function(progress=, cancel=)`, or raise what it raises."""
        try:
            pickle.dump(function, self._calls, protocol=5)
            self._calls.flush()
        except (OSError, ValueError):  # it has gone, which the missing reply will report
            self.close()
        while (reply := self._reply())[0] == "progress":
            if progress is not None:
                progress(*reply[1])
        if reply[0] == "error":
            raise reply[1]
        return reply[1]

    def close(self) -> None:
        """Stop any call, and wait for the process to end. Any thread may do this."""
        with suppress(OSError):
            self._calls.close()
        self._process.wait()
        self._replies.close()

    def _reply(self) -> tuple[str, Any]:
        try:
            return pickle.load(self._replies)
        except (EOFError, ValueError, pickle.UnpicklingError):
            self.close()
        status = self._process.returncode
        cause = signal.strsignal(-status) if status < 0 else f"exit status {status}"
        raise CrashError(f"The process doing the work died ({cause}), perhaps for lack of memory.")


def apart(
    function: Callable[..., Result],
    *args: Any,
    progress: Progress | None = None,
    cancel: Event | None = None,
    **kwargs: Any,
) -> Result:
    """Return `function(*args, progress=, cancel=, **kwargs)` from a child that serves only that."""
    child, finished = Child(), Event()

    def close_when_done() -> None:
        while not (finished.wait(_POLL_SECONDS) or (cancel and cancel.is_set())):
            pass
        child.close()

    closer = Thread(target=close_when_done, name="voxbayes-child", daemon=True)
    closer.start()
    try:
        return child.call(partial(function, *args, **kwargs), progress)
    except CrashError:
        if cancel is not None and cancel.is_set():
            raise CancelledError from None
        raise
    finally:
        finished.set()
        closer.join()


def _serve() -> None:
    """The child: answer calls on the main thread, until the parent closes the pipe or dies."""
    terminal.prepare_process()
    # Libraries keep the standard streams, so the pipes move out of their way.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    calls: SimpleQueue[Callable | None] = SimpleQueue()
    cancel = Event()

    def reply(kind: str, value: object) -> None:
        with suppress(OSError):  # the parent has gone, and `listen` is about to say so
            replies.write(pickle.dumps((kind, value), protocol=5))
            replies.flush()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        finally:
            # A library's callback may swallow the interruption, and compiling ignores the event.
            _thread.interrupt_main(signal.SIGTERM)
            cancel.set()
            calls.put(None)
            time.sleep(_GRACE_SECONDS)
            os._exit(1)

    try:
        Thread(target=listen, daemon=True).start()
        while function := calls.get():
            try:
                reply("result", function(progress=lambda *at: reply("progress", at), cancel=cancel))
            except Exception as error:
                reply("error", error)
    finally:
        os._exit(1)
