"""Learn that kernels are being compiled, which makes the first run after installing slow."""

from collections.abc import Callable

_listeners: list[Callable[[], None]] = []


def on_compilation(callback: Callable[[], None]) -> None:
    """Call `callback`, in place of any earlier one, for each kernel that is not in the cache."""
    _listeners[:] = [callback]


def announce() -> None:
    for listener in _listeners:
        listener()
