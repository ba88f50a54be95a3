"""What only a process of its own can show: signals, terminals, limits and imports."""

import importlib
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from voxbayes.compilation import on_compilation

pty = pytest.importorskip("pty")
resource = pytest.importorskip("resource")
MAIN = [sys.executable, "-c", "from voxbayes_app.cli import main; main()"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_terminal_shows_progress_and_an_interruption_leaves_nothing(command, stop):
    command("boundaries ball.nrrd -o warm --samples 4")
    before = set(Path().iterdir())
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        [*MAIN, "boundaries", "ball.nrrd", "-o", "out", "--samples", "100000"],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        os.close(terminal)
        shown = b""
        while not re.search(rb"[1-9]\d%", shown):
            shown += os.read(screen, 4096)
        process.send_signal(stop)
        while b"Interrupted" not in shown:
            shown += os.read(screen, 4096)
    os.close(screen)
    assert process.returncode == 130 and b"Traceback" not in shown
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize("line", ["convert ball.nrrd -o out.nii", "boundaries ball.nrrd -o out"])
def test_a_full_disk_is_one_message_and_leaves_nothing(command, line):
    command("boundaries ball.nrrd -o warm --samples 4")
    before = set(Path().iterdir())
    done = subprocess.run(
        [*MAIN, *line.split()],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)),
    )
    assert done.returncode == 1
    assert re.fullmatch(r"Error: Cannot write out.*\n", done.stderr)
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(("line", "allowed"), [("--help", set()), ("info ball.nrrd", {"numpy"})])
def test_quick_commands_import_no_heavy_library(command, line, allowed):
    script = "import sys; from voxbayes_app.cli import run; run(sys.argv[1:]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, *line.split()], text=True)
    heavy = {"numpy", "numba", "scipy", "vtkmodules", "SimpleITK", "pydicom", "qtpy", "rich"}
    assert heavy & set(loaded.splitlines()[-1].split()) == allowed


def test_compiling_is_noticed_and_loading_from_the_cache_is_not(tmp_path, monkeypatch):
    source = "from voxbayes.kernels import kernel\n@kernel\ndef twice(x):\n    return 2 * x\n"
    (tmp_path / "fresh_kernel.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    noticed = []
    on_compilation(lambda: noticed.append(True))
    module = importlib.import_module("fresh_kernel")
    assert module.twice(4) == 8 and len(noticed) == 1
    assert importlib.reload(module).twice(5) == 10 and len(noticed) == 1


def test_ctrl_c_inside_a_draw_is_an_ordinary_interruption(command):
    script = """
import signal
from voxbayes_app import cli
from voxbayes_app.render.caster import Caster
signal.signal(signal.SIGINT, signal.SIG_DFL)
observer = Caster._set_uniforms
Caster._set_uniforms = lambda *given: (signal.raise_signal(signal.SIGINT), observer(*given))
Caster._set_uniforms.CallDataType = observer.CallDataType
cli.main()
"""
    before = set(Path().iterdir())
    words = ["render", "ball.nrrd", "-o", "a.png", "--view", "mip", "--size", "64x64"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, text=True)
    assert done.returncode == 130 and "Traceback" not in done.stderr
    assert done.stderr.endswith("Interrupted. Nothing half-written was left.\n")
    assert set(Path().iterdir()) == before


@pytest.mark.parametrize(
    "moment",
    [
        "ffi.lib._lock.register(press, lambda: None); ffi.lib.LLVMPY_GetVersionInfo()",
        "type('Dying', (), {'__del__': lambda _: press()})()",
    ],
    ids=["in LLVM's lock", "in a destructor"],
)
def test_ctrl_c_at_an_awkward_moment_is_neither_lost_nor_leaves_a_lock_held(moment):
    script = f"""
import signal, threading, time
from llvmlite.binding import ffi
from voxbayes_app import terminal
signal.signal(signal.SIGINT, signal.SIG_DFL)
terminal.prepare_process()
presses = [signal.SIGINT]
press = lambda: presses and signal.raise_signal(presses.pop())
try:
    {moment}
    for _ in range(1000):
        time.sleep(0.01)
except KeyboardInterrupt:
    other = threading.Thread(target=ffi.lib.LLVMPY_GetVersionInfo, daemon=True)
    other.start()
    other.join(10)
    print("stuck" if other.is_alive() else "interrupted")
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("interrupted\n", "")
