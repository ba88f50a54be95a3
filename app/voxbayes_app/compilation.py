"""Learn that Numba is compiling, which makes the first run after installing slow."""

from collections.abc import Callable

from numba.core import event


class _Listener(event.Listener):
    callback: Callable[[], None] | None = None

    def on_start(self, _event: event.Event) -> None:
        if self.callback is not None:
            self.callback()

    def on_end(self, _event: event.Event) -> None:
        pass


_LISTENER = _Listener()
event.register("numba:compile", _LISTENER)


def on_compilation(callback: Callable[[], None]) -> None:
    """Call `callback`, in place of any earlier one, for each kernel that is not in the cache."""
    _LISTENER.callback = callback
