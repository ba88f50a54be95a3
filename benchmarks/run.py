"""Time every feature beside its peers, and print the tables of docs/performance.md."""

import argparse
import os
import platform
import sys
import tempfile
import traceback
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from pathlib import Path
from time import perf_counter

import psutil

import groups
from inputs import Bench
from timing import markdown
from voxbayes.io import READ_SUFFIXES
from voxbayes.threads import thread_count
from voxbayes_app.render.opengl import opengl_driver

GROUPS = {
    "jobs": ("Estimating and fitting", groups.jobs),
    "scaling": ("Threads and size", groups.scaling),
    "start": ("Starting", groups.start_up),
    "batch": ("Many frames", groups.batch),
    "reading": ("Reading", groups.reading),
    "views": ("Views", groups.views),
    "exports": ("Exports", groups.exports),
    "window": ("The window", groups.window),
}
SIZES = ("64", "256", "512x512x200")


def shape_of(size: str) -> tuple[int, ...]:
    sides = tuple(map(int, size.split("x")))[::-1]
    z, y, x = sides * 3 if len(sides) == 1 else sides
    return z, y, x


def machine() -> str:
    names = ("voxbayes", "numba", "vtk", "SimpleITK")
    graphics = (opengl_driver() or {}).get("renderer", "no OpenGL")
    cpu = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = cpu.partition("model name")[2].partition("\n")[0].strip("\t :") or platform.machine()
    return (
        f"{thread_count()} cores of {model}, {psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{graphics}; Python {platform.python_version()}, "
        f"{', '.join(f'{name} {version(name)}' for name in names)}."
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--groups", nargs="*", choices=GROUPS, default=list(GROUPS))
    parser.add_argument(
        "--sizes",
        nargs="+",
        type=shape_of,
        default=list(map(shape_of, SIZES)),
        metavar="SIZE",
        help=f"a side or XxYxZ, smallest first (default: {' '.join(SIZES)}); start and batch use "
        "only the first, and scaling only the middle one",
    )
    parser.add_argument(
        "--scans", nargs="+", type=Path, default=[], metavar="FOLDER", help="folders of real scans"
    )
    arguments = parser.parse_args()
    sizes = arguments.sizes
    only = {"start": sizes[0], "batch": sizes[0], "scaling": sizes[(len(sizes) - 1) // 2]}
    tables: dict[str, dict[str, groups.Column]] = defaultdict(dict)
    failures, started = 0, perf_counter()

    def measure(table: str, column: str, group: Callable[[], groups.Column]) -> None:
        """One broken feature must not cost the figures of all the others."""
        nonlocal failures
        print(f"{perf_counter() - started:4.0f} s  {table}: {column}", file=sys.stderr)
        try:
            tables[table][column] = group()
        except Exception:
            traceback.print_exc()
            tables[table][column] = {"Failed": "yes"}
            failures += 1

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ["XDG_CONFIG_HOME"] = temporary
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
        groups.warm_up(Bench((48, 48, 48), folder / "warm"))
        for shape in sizes:
            label = f"{shape[0]}³" if len(set(shape)) == 1 else "x".join(map(str, shape[::-1]))
            bench = Bench(shape, folder / "x".join(map(str, shape)))
            for name, (title, group) in GROUPS.items():
                if name in arguments.groups and only.get(name, shape) == shape:
                    measure(title, label, partial(group, bench))
        files = sorted(file for scans in arguments.scans for file in scans.iterdir())
        for number, file in enumerate(f for f in files if f.name.lower().endswith(READ_SUFFIXES)):
            measure("Real scans", file.name, partial(groups.real_scan, file, folder / str(number)))

    print(f"{machine()} The run took {(perf_counter() - started) / 60:.0f} minutes.\n")
    real = tables.pop("Real scans", {})
    for title, _ in GROUPS.values():
        if title in tables:
            print(markdown(title, tables[title]))
    if real:
        rows = dict.fromkeys(row for column in real.values() for row in column)
        turned = {row: {name: cells.get(row, "") for name, cells in real.items()} for row in rows}
        print(markdown("Real scans", turned))
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
