"""A second job that fills the cores while the first is in one of its serial stretches."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from voxbayes.threads import thread_count

First = TypeVar("First")
Second = TypeVar("Second")


def together(first: Callable[[], First], second: Callable[[], Second]) -> tuple[First, Second]:
    """Call both, `first` on this thread. Either may use the thread pool."""
    if thread_count() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as side:
        other = side.submit(second)
        return first(), other.result()
