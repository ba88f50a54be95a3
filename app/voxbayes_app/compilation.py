"""Learn that Numba is compiling, which makes the first run after installing slow."""

from collections.abc import Callable

from numba.core import event


class _Listener(event.Listener):
    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback = callback

    def on_start(self, _event: event.Event) -> None:
        self._callback()

    def on_end(self, _event: event.Event) -> None:
        pass


def on_compilation(callback: Callable[[], None]) -> None:
    """From now on, call `callback` for each kernel that is not in the cache, on its thread."""
    event.register("numba:compile", _Listener(callback))
