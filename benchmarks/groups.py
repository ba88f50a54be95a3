"""The measurements. Each group returns one column of a table, as `{row: cell}`."""

import json
import math
import os
import shutil
import sys
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import Path
from statistics import median

import nibabel
import numpy as np

import peers
import voxbayes
from inputs import ITK_FORMATS, Bench, Case, tiled, write_formats
from timing import Cost, call, process, race, ratio
from voxbayes.boundaries.store import load_boundaries, save_boundaries
from voxbayes.io import RawLayout
from voxbayes.modality import guess_modality
from voxbayes.threads import thread_count
from voxbayes.vessels.store import load_vessels, save_vessels
from voxbayes_app import render
from voxbayes_app.scene import Export

Column = dict[str, object]
COMMAND = Path(sys.executable).with_name("voxbayes")
PANE = (800, 800)
VIEWS = {
    "boundaries": ("posterior", "sobel", "smooth_sobel", "intensity"),
    "vessels": ("mip", "reconstruction", "features", "tree", "tree_on_mip"),
}
PEERS = {
    "boundaries": {
        "ITK Canny": peers.canny,
        "ITK diffusion + Canny": partial(peers.canny, diffuse=True),
    },
    "vessels": {"ITK Frangi": peers.frangi},
}
FUNCTIONS = {"boundaries": "estimate_boundaries", "vessels": "fit_vessels"}
WINDOW_ROWS = {
    "scan_shown_s": "start to the scan's slices",
    "first_posterior_s": "start to a first posterior",
    "result_s": "start to the final result",
    "sharpen_s": "sharpen after a drag",
    "longest_stall_s": "longest stall outside a redraw",
}


def command(*words: object, **settings: object) -> Cost:
    environment = os.environ | {name: str(value) for name, value in settings.items()}
    return process(COMMAND, *words, env=environment)


def job_command(case: Case, *options: object) -> Cost:
    return command(case.job, case.path, "-o", case.folder / "result", "--overwrite", *options)


def warm_up(bench: Bench) -> None:
    """Compile or load every kernel, so that only the first-run rows pay for that."""
    for case in bench.echo, bench.tree:
        job_command(case)
        for view in VIEWS[case.job]:
            render.prepare(case.finished(), replace(case.scene, panes=(view,)))


def reading(bench: Bench) -> Column:
    volume, column = bench.echo.study.volume, {}
    paths = write_formats(volume, bench.folder / "formats")
    for name, path in paths.items():
        raw = RawLayout(volume.shape, "uint16") if name == "raw" else None
        rivals = {name: partial(voxbayes.load, path, raw=raw)}
        if name in ITK_FORMATS:
            rivals[f"{name}, by SimpleITK"] = partial(peers.read, path)
        column |= race(rivals, least_rounds=3)
    series, copy = paths["DICOM series"], bench.folder / "formats" / "copy.nii.gz"
    commands = {
        "`voxbayes info`, DICOM series": partial(command, "info", series),
        "`voxbayes convert` to NIfTI": partial(
            command, "convert", series, "-o", copy, "--overwrite"
        ),
    }
    column |= race(commands)
    column["DICOM series: speed over SimpleITK's"] = ratio(
        column["DICOM series, by SimpleITK"], column["DICOM series"]
    )
    shutil.rmtree(bench.folder / "formats")
    return column


def job(case: Case) -> Column:
    whole = f"`voxbayes {case.job}`"
    rivals = {f"`{FUNCTIONS[case.job]}`": case.compute, whole: partial(job_command, case)}
    rivals |= {name: partial(peer, case.path) for name, peer in PEERS[case.job].items()}
    costs = race(rivals, least_rounds=2 if math.prod(case.study.grid.shape) <= 256**3 else 1)
    gains = {f"Command's speed over {n}": ratio(costs[n], costs[whole]) for n in PEERS[case.job]}
    return costs | gains


def jobs(bench: Bench) -> Column:
    return job(bench.echo) | job(bench.tree)


def ray_casters(case: Case) -> Column:
    """Both turn through the same cameras, since a stage never draws one picture twice."""
    picture = render.prepare(case.finished(), replace(case.scene, panes=("posterior",)))
    peer = peers.FixedPoint(picture.panes[0].content.cast, PANE)
    with render.Stage(PANE) as stage:
        stage.show(picture)
        cameras = (render.orbit(picture.camera, 25 * turn, 0) for turn in count())

        def ours() -> None:
            stage.look(next(cameras))
            stage.pixels()

        rivals = {"Posterior frame": ours, "VTK's FixedPoint": lambda: peer.pixels(stage.camera)}
        for draw in rivals.values():  # shaders, textures and VTK's gradients
            draw()
        costs = race(rivals, least_rounds=5)
    peer.close()
    return costs | {"Speed over FixedPoint": ratio(*reversed(costs.values()))}


def views(bench: Bench) -> Column:
    column = ray_casters(bench.echo)
    with render.Stage(PANE) as stage:
        for case in bench.echo, bench.tree:
            case.finished().release()
            for view in VIEWS[case.job]:
                scene = replace(case.scene, panes=(view,))
                column[f"{view}: pack"] = call(partial(render.prepare, case.study, scene))
                stage.show(render.prepare(case.study, scene))
                stage.pixels()
                rivals = {
                    f"{view}: frame": lambda: (stage.drag(30, 0, "orbit"), stage.pixels()),
                    f"{view}: pick": partial(stage.pick, PANE[0] / 2, PANE[1] / 2),
                }
                column |= race(rivals)
    return column


def exports(bench: Bench) -> Column:
    echo, tree, folder = bench.echo, bench.tree, bench.folder / "exports"
    study, scene, vessels = echo.finished(), echo.scene, tree.finished().vessels
    render.prepare(study, scene)
    small = replace(scene, export=Export((640, 360)))
    clear = replace(scene, export=Export(transparent=True))
    writers = {
        "PNG": (partial(render.save_image, study, scene), "a.png"),
        "Transparent TIFF": (partial(render.save_image, study, clear), "a.tif"),
        "JPEG": (partial(render.save_image, study, scene), "a.jpg"),
        "MP4, 8 frames": (partial(render.save_turntable, study, small, frames=8), "a.mp4"),
        "GIF, 8 frames": (partial(render.save_turntable, study, small, frames=8), "a.gif"),
        "Boundary mesh": (partial(render.save_boundary_mesh, study, scene), "a.vtp"),
        "Boundary maps": (partial(save_boundaries, study.boundaries), "maps"),
        "Vessel files": (partial(save_vessels, vessels), "vessels"),
        "Scene": (partial(render.save_scene, scene=scene, studies=[study]), "a.voxscene"),
        "Scan as NRRD": (partial(voxbayes.save, study.volume), "a.nrrd"),
        "Scan as NIfTI": (partial(voxbayes.save, study.volume), "a.nii.gz"),
        "Scan as MetaImage": (partial(voxbayes.save, study.volume), "a.mha"),
    }
    rivals = {row: partial(write, folder / name) for row, (write, name) in writers.items()}
    rivals |= {
        "Reopen the maps": partial(load_boundaries, folder / "maps"),
        "Reopen the vessels": partial(load_vessels, folder / "vessels"),
        "`voxbayes render` of the scene": partial(
            command, "render", folder / "a.voxscene", "-o", folder / "b.png"
        ),
    }
    return {row: call(function) for row, function in rivals.items()}


def tour(source: object, *options: str, rounds: int = 1) -> Column:
    """The window, on a virtual screen where there is one to be had."""
    screen = ("xvfb-run", "-a", "-s", "-screen 0 1920x1200x24") if shutil.which("xvfb-run") else ()
    script = Path(__file__).with_name("window.py")
    costs = [
        process(*screen, sys.executable, "-P", script, source, *options) for _ in range(rounds)
    ]
    runs = [json.loads(c.printed[c.printed.index("{") : c.printed.rindex("}") + 1]) for c in costs]
    seconds = [
        {row: run[name] for name, row in WINDOW_ROWS.items() if name in run} | run["features_s"]
        for run in runs
    ]
    return {
        "dragging": f"**{median(run['drag_fps'] for run in runs)} frames/s**",
        "peak memory": f"{max(cost.memory for cost in costs):,.0f} MiB",
        **{row: Cost(median(run[row] for run in seconds)) for row in seconds[0]},
    }


def window(bench: Bench) -> Column:
    rounds = 3 if math.prod(bench.echo.study.grid.shape) <= 256**3 else 1
    cases = {"Ultrasound": bench.echo, "Angiogram": bench.tree}
    tours = {name: tour(case.path, rounds=rounds) for name, case in cases.items()}
    return {f"{name}: {row}": cell for name, rows in tours.items() for row, cell in rows.items()}


def scaling(bench: Bench) -> Column:
    """The job on one thread, on all, and on eight times the voxels."""
    column: Column = {}
    for case in bench.echo, bench.tree:
        volume = case.study.volume
        doubled = case.folder / "doubled.nrrd"
        voxbayes.save(tiled(volume, tuple(2 * side for side in volume.shape)), doubled)
        large = partial(command, case.job, doubled, "-o", case.folder / "result", "--overwrite")
        rivals = {
            "1 thread": partial(job_command, case, "--threads", 1),
            f"{thread_count()} threads at once": partial(job_command, case),
            "each side doubled": large,
        }
        one, many, doubling = (costs := race(rivals, least_rounds=3)).values()
        costs |= {
            "gain from the threads": ratio(one, many),
            "cost of doubling": ratio(doubling, many),
        }
        column |= {f"`voxbayes {case.job}`: {row}": cell for row, cell in costs.items()}
    return column


def start_up(bench: Bench) -> Column:
    folder, scan = bench.folder / "start", bench.echo.path
    quick = {
        "`voxbayes --help`": partial(command, "--help"),
        "`voxbayes info`": partial(command, "info", scan),
    }
    column: Column = {**race(quick, least_rounds=5)}
    opening = tour("sample:fetus", "--no-features")
    column |= {f"`voxbayes`: {row}": cell for row, cell in opening.items()}
    column["`voxbayes doctor`"] = command("doctor")
    for number, words in enumerate(
        ("render sample:fetus -o a.png", "vessels sample:angiogram -o b")
    ):
        *options, output = words.split()
        caches = {"NUMBA_CACHE_DIR": folder / f"numba-{number}", "MESA_SHADER_CACHE_DIR": folder}
        for run in "first run", "second run":
            column[f"`voxbayes {' '.join(options[:2])}`, {run}"] = command(
                *options, folder / output, "--overwrite", **caches
            )
    return column


def batch(bench: Bench) -> Column:
    """Eight frames of a 4D scan."""
    volume, folder = bench.echo.study.volume, bench.folder / "batch"
    folder.mkdir()
    frames = np.stack([np.roll(volume.voxels.T, shift, 0) for shift in range(8)], axis=-1)
    scan = folder / "beat.nii"
    nibabel.save(nibabel.Nifti1Image(frames, np.diag([*volume.spacing[::-1], 1])), scan)
    every = ("batch", "boundaries", scan, "-o", folder / "out")
    movie = ("render", scan, "-o", folder / "a.mp4", "--movie", "time", "--size", "640x360")
    return {
        "`voxbayes batch boundaries`, 8 frames": command(*every),
        "The same again, with nothing left to do": command(*every),
        "`voxbayes render --movie time`, 8 frames": command(*movie),
    }


def real_scan(path: Path, folder: Path) -> Column:
    column: Column = {**race({"Read": partial(voxbayes.load, path)})}
    volume = voxbayes.load(path)
    name = "boundaries" if guess_modality(volume) == "ultrasound" else "vessels"
    case = Case(name, volume, folder)
    peer_name, peer = list(PEERS[name].items())[-1]
    ours, theirs = job_command(case), call(partial(peer, case.path))
    picture = command(
        "render",
        case.path,
        "-o",
        folder / "a.png",
        "--view",
        "compare" if name == "boundaries" else name,
    )
    return {
        "Size": "x".join(map(str, volume.shape[::-1])),
        **column,
        "Job": f"`{name}`",
        "Command": ours,
        "Peer": f"{peer_name}: {theirs}",
        "Speed over the peer": ratio(theirs, ours),
        "`voxbayes render`": picture,
        "Dragging": tour(case.path, "--no-features")["dragging"],
    }
