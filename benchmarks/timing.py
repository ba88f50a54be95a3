"""Time rivals in turns, with their peak memory, and lay the figures out as Markdown."""

import json
import re
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter

MOST_ROUNDS = 5
SECONDS_FOR_EACH_RIVAL = 0.4
"""A race ends after the round in which it has taken this long for each rival in it."""

# A process inherits its parent's memory peak, so commands are started from a small one.
_LAUNCHER = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
done = subprocess.run(sys.argv[1:], stdout=subprocess.PIPE, text=True)
seconds = time.perf_counter() - started
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
print(json.dumps([seconds, peak / (2**20 if sys.platform == "darwin" else 2**10), done.stdout]))
sys.exit(done.returncode)
"""


@dataclass(frozen=True)
class Cost:
    """Wall seconds and MiB: a process's peak, or how far a call raised this process's."""

    seconds: float
    memory: float | None = None
    printed: str = ""

    def __str__(self) -> str:
        time = f"{self.seconds * 1000:.3g} ms" if self.seconds < 0.9995 else f"{self.seconds:.3g} s"
        return f"{time}, {self.memory:,.0f} MiB" if self.memory and self.memory >= 1 else time


def process(*words: object, env: Mapping[str, str] | None = None) -> Cost:
    """Run a command to its end."""
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, words)]
    done = subprocess.run(launch, capture_output=True, text=True, env=env)
    if done.returncode:
        raise RuntimeError(f"{' '.join(launch[4:])}: {done.stderr.strip()}")
    return Cost(*json.loads(done.stdout))


def call(function: Callable[[], object]) -> Cost:
    """Time a function. One that measures itself, by returning a `Cost`, is believed."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, started = _peak_mib(), perf_counter()
    result = function()
    cost = Cost(perf_counter() - started, _peak_mib() - before)
    return result if isinstance(result, Cost) else cost


def race(rivals: Mapping[str, Callable[[], object]], least_rounds: int = 1) -> dict[str, Cost]:
    """Each rival's median time and greatest memory. They take turns, to share any disturbance."""
    costs: dict[str, list[Cost]] = {name: [] for name in rivals}
    end = perf_counter() + SECONDS_FOR_EACH_RIVAL * len(rivals)
    for done in range(MOST_ROUNDS):
        if done >= least_rounds and perf_counter() > end:
            break
        for name, function in rivals.items():
            costs[name].append(call(function))
    return {
        name: Cost(statistics.median(c.seconds for c in runs), max(c.memory or 0 for c in runs))
        for name, runs in costs.items()
    }


def ratio(slower: Cost, faster: Cost) -> str:
    return f"**{slower.seconds / faster.seconds:.2f}×**"


def markdown(title: str, columns: Mapping[str, Mapping[str, object]]) -> str:
    """A table from `{column: {row: cell}}`."""
    names = dict.fromkeys(name for column in columns.values() for name in column)
    rows = [[title, *columns], ["---", *["--:"] * len(columns)]]
    rows += [[name, *(str(column.get(name, "")) for column in columns.values())] for name in names]
    return "".join(f"| {' | '.join(row)} |\n" for row in rows)


def _peak_mib() -> float:
    try:
        return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024
    except OSError:  # not Linux
        return 0.0
