"""Serial kernels spread over a thread pool.

Numba's own `parallel=True` aborts the process when two threads enter it on the `workqueue`
layer, which the window's background jobs would do.
"""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """`NUMBA_NUM_THREADS` where it is set, else the cores that this process may use."""
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return max(1, int(os.environ.get("NUMBA_NUM_THREADS") or usable or 1))


@cache
def _pool(threads: int, _process: int) -> ThreadPoolExecutor:
    """Keyed by process too, because a forked child inherits the pool but not its threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix="voxbayes")


def thread_map(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply `work` to every item, in order. `work` must not itself call `thread_map`."""
    return list(_pool(thread_count(), os.getpid()).map(work, items))


def over_slabs(work: Callable[[int, int], Result], length: int, thickness: int = 0) -> list[Result]:
    """Call `work(start, stop)` over `range(length)`.

    The cuts do not depend on the number of threads, so neither can the results.
    """
    thickness = thickness or max(1, -(-length // 32))
    starts = range(0, length, thickness)
    return thread_map(lambda start: work(start, min(start + thickness, length)), starts)


def together(first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
    """Call both, so that each fills the cores while the other is in a serial stretch.

    `first` runs on this thread. Either may use the thread pool.
    """
    if thread_count() == 1:
        return first(), second()
    with ThreadPoolExecutor(1) as side:
        other = side.submit(second)
        return first(), other.result()
