"""Run an export in a process of its own.

An OpenGL context belongs to one thread, and on macOS to the main one, so a window cannot draw an
export on a worker thread. It calls `apart` from one instead.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from threading import Event, Thread
from typing import Any, TypeVar

from voxbayes.errors import CancelledError, VoxbayesError
from voxbayes.progress import Progress

Result = TypeVar("Result")
_POLL_SECONDS = 0.05


def apart(
    function: Callable[..., Result],
    *args: Any,
    progress: Progress | None = None,
    cancel: Event | None = None,
    **kwargs: Any,
) -> Result:
    """Return `function(*args, progress=, cancel=, **kwargs)`, or raise what it raises.

    The child stops and clears up when its input closes, so it also ends if this process does.
    """
    command = [sys.executable, "-P", "-m", __name__]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        requests, replies, finished = child.stdin, child.stdout, Event()
        assert requests is not None and replies is not None

        def send() -> None:
            with suppress(OSError), requests:
                pickle.dump((function, args, kwargs), requests, protocol=5)
                requests.flush()
                while not (finished.wait(_POLL_SECONDS) or (cancel and cancel.is_set())):
                    pass

        sender = Thread(target=send, name="voxbayes-export", daemon=True)
        sender.start()
        try:
            while True:
                kind, value = pickle.load(replies)
                if kind == "result":
                    return value
                if kind == "error":
                    raise value
                if progress is not None:
                    progress(*value)
        except (EOFError, pickle.UnpicklingError):
            if cancel is not None and cancel.is_set():
                raise CancelledError from None
            raise VoxbayesError(
                "The export stopped unexpectedly, perhaps for lack of memory. Try a smaller size."
            ) from None
        finally:
            finished.set()
            sender.join()


def _serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a library prints must not mix with the replies
    cancel = Event()

    def reply(kind: str, value: object) -> None:
        with suppress(OSError):  # the parent has gone, and `cancel` is about to say so
            pickle.dump((kind, value), replies, protocol=5)
            replies.flush()

    def watch() -> None:
        os.read(0, 1)
        cancel.set()

    try:
        function, args, kwargs = pickle.load(sys.stdin.buffer)
        Thread(target=watch, daemon=True).start()
        hooks = {"progress": lambda *state: reply("progress", state), "cancel": cancel}
        reply("result", function(*args, **hooks, **kwargs))
    except Exception as error:
        reply("error", error)


if __name__ == "__main__":
    _serve()
