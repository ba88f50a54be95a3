"""Scenes, presets, result folders and exports."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from threading import Event

import imageio_ffmpeg
import nibabel
import numpy as np
import pytest
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOGeometry import vtkSTLReader
from vtkmodules.vtkIOLegacy import vtkPolyDataReader
from vtkmodules.vtkIOPLY import vtkPLYReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

import voxbayes
from render.phantoms import BARE, CENTRE, FRONT, RADIUS, looking, sphere, sphere_study, with_rods
from voxbayes import CancelledError, VoxbayesError
from voxbayes.boundaries.store import save_boundaries
from voxbayes.vessels.store import save_vessels
from voxbayes_app import render, render_image
from voxbayes_app.scene import Cuts, Estimation, Export, Lasso, Light, Look, Plane

SMALL = replace(BARE, export=Export((160, 120)))


@pytest.fixture
def no_computing(monkeypatch):
    def refuse(*_, **__):
        raise AssertionError("computed again")

    for name in ("estimate_boundaries", "fit_vessels"):
        monkeypatch.setitem(vars(voxbayes), name, refuse)


@pytest.fixture
def saved(tmp_path, study):
    """A folder with a scan and a scene that changes most settings; the scene; its study."""
    folder = tmp_path / "Zoë's case"
    voxbayes.save(study.volume, folder / "scan.nrrd")
    opened, fresh = render.open_input(folder / "scan.nrrd")
    full = with_rods(fresh.with_boundaries(sphere(fresh.grid, mean=0.8), Estimation(seed=3)))
    scene = replace(
        opened,
        estimation=full.estimation,
        panes=("posterior", "tree"),
        camera=render.orbit(FRONT, 20, 10),
        look=Look(colour_map="amber", light=Light(10, 20), probability=((0, 0), (1, 0.9))),
        cuts=Cuts(
            ((2, 50), (0, 75), (3, 60)),
            Plane(tuple(CENTRE + 5), (1, 0, 1)),
            (Lasso(((0, 0, 20), (9, 0, 20), (9, 0, 30)), (0, 1, 0)),),
        ),
        export=Export((300, 150)),
        branch=1,
        ruler=(tuple(CENTRE), tuple(CENTRE + 6)),
    )
    render.save_scene(folder / "a.voxscene", scene, [full])
    return folder, scene, full


def test_a_moved_scene_gives_the_same_picture_with_no_computing(saved, tmp_path, no_computing):
    folder, scene, study = saved
    moved = folder.rename(tmp_path / "elsewhere")
    reopened, _ = render.open_input(moved / "a.voxscene")
    assert replace(reopened, source=scene.source) == scene
    pixels = render_image(moved / "a.voxscene")
    assert pixels.std() > 20
    assert np.array_equal(pixels, render.draw_image(study, scene))


def test_a_scene_finds_a_scan_that_stayed_behind_or_names_one_that_is_gone(saved, tmp_path):
    folder, scene, study = saved
    render.save_scene(tmp_path / "one" / "b.voxscene", scene, [study])
    path = shutil.move(tmp_path / "one", tmp_path / "deep" / "two") / "b.voxscene"
    assert render.open_input(path)[1].missing(scene) == ()
    (folder / "scan.nrrd").unlink()
    with pytest.raises(VoxbayesError, match=r"no longer at .*scan\.nrrd"):
        render.open_input(path)


def test_results_of_another_scan_are_never_shown(saved):
    folder, scene, study = saved
    assert render.open_input(folder / "a.voxscene", spacing=(1, 1, 1))[1].boundaries is None
    other = replace(study.volume, voxels=study.volume.voxels[::-1])
    voxbayes.save(other, folder / "scan.nrrd", overwrite=True)
    _, reopened = render.open_input(folder / "a.voxscene")
    assert reopened.missing(scene) == ("boundaries", "vessels")
    assert "computed again" in reopened.notes[-1]


def test_saving_again_drops_only_outdated_results(saved):
    folder, scene, _ = saved
    (folder / "a.voxscene.results" / "mine.txt").touch()
    with pytest.raises(VoxbayesError, match="already exists"):
        render.save_scene(folder / "a.voxscene", scene, [])
    render.save_scene(
        folder / "a.voxscene", replace(scene, estimation=Estimation()), [], overwrite=True
    )
    names = sorted(path.name[:7] for path in (folder / "a.voxscene.results").iterdir())
    assert names == ["mine.tx", "vessels"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:200], "cut off"),
        (lambda text: "[]", "not a voxbayes scene"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "newer"),
        (lambda text: text.replace('"amber"', '"beige"'), "look.colour_map"),
        (lambda text: text.replace('"opacity": 1.0', '"opacity": NaN'), "opacity must be"),
        (lambda text: text.replace('"cursor": null', '"cursor": [0, NaN, 0]'), "finite"),
    ],
)
def test_a_bad_scene_file_is_refused_by_name(saved, change, message):
    path = saved[0] / "a.voxscene"
    path.write_text(change(path.read_text()))
    with pytest.raises(VoxbayesError, match=message):
        render.open_input(path)


def test_the_first_format_opens_with_defaults_for_what_it_lacks(saved):
    path = saved[0] / "old.voxscene"
    scene = {"source": {"path": "scan.nrrd"}, "panes": ["mip"], "look": {"fuzziness": 2}}
    path.write_text(json.dumps({"format": "voxbayes scene", "format_version": 1, "scene": scene}))
    opened, _ = render.open_input(path)
    assert (opened.panes, opened.look) == (("mip",), Look(fuzziness=2))


def test_result_folders_draw_what_they_hold(study, tmp_path, no_computing):
    save_boundaries(study.boundaries, tmp_path / "b")
    save_vessels(with_rods(study).vessels, tmp_path / "v")
    assert render.open_input(tmp_path / "v")[0].panes == ("reconstruction", "tree")
    for name in "bv":
        assert render_image(tmp_path / name, size=(200, 120), transparent=True)[..., 3].mean() > 30
    with pytest.raises(VoxbayesError, match="does not hold what the sobel view"):
        render_image(tmp_path / "b", view="sobel")


def test_presets_keep_any_name_and_never_replace_a_built_in_one():
    name, look = "../my/look: é", Look(fuzziness=2.5, light=Light(5, 6))
    render.save_preset(name, look)
    assert render.presets()[name] == look
    render.delete_preset(name)
    assert tuple(render.presets()) == render.BUILT_IN_PRESETS
    with pytest.raises(VoxbayesError, match="built-in"):
        render.save_preset("glass", look)


@pytest.mark.parametrize("suffix", [".png", ".TIF", ".jpg"])
def test_pictures_are_written_as_drawn(study, tmp_path, suffix):
    pixels = render.save_image(study, SMALL, tmp_path / f"f{suffix}")
    with Image.open(tmp_path / f"f{suffix}") as image:
        assert image.size == (160, 120)
        assert np.abs(np.asarray(image, int) - pixels).mean() <= (1 if suffix == ".jpg" else 0)
    with pytest.raises(VoxbayesError, match="already exists"):
        render.save_image(study, SMALL, tmp_path / f"f{suffix}")


@pytest.mark.parametrize("view", ["posterior", "tree", "tree_in_posterior"])
def test_a_transparent_picture_has_no_halo_on_any_page(stage, view):
    study, scene = with_rods(sphere_study(mean=0.5)), replace(BARE, panes=(view,))
    stage.show(render.prepare(study, looking(scene, background=(0, 0.2, 0))))
    clear = stage.pixels(transparent=True) / 255
    stage.show(render.prepare(study, looking(scene, background=(1, 1, 1))))
    on_white = clear[..., :3] * clear[..., 3:] + 1 - clear[..., 3:]
    assert ((clear[..., 3] > 0) & (clear[..., 3] < 1)).sum() > 40
    assert np.abs(on_white - stage.pixels() / 255).max() < 0.02


def test_the_longest_picture_and_one_pane_of_several(study):
    scene = replace(BARE, panes=("mip", "posterior"), export=Export((8000, 100), pane=1))
    pixels = render.draw_image(study, scene)
    assert pixels.shape == (100, 8000, 3)
    assert np.flatnonzero(pixels.any(axis=(0, 2)))[[0, -1]] == pytest.approx((3963, 4037), abs=2)


def test_an_array_needs_no_file():
    distance = np.linalg.norm(
        np.indices((30, 40, 50)) - np.reshape((15, 20, 25), (3, 1, 1, 1)), axis=0
    )
    pixels = render_image(
        np.exp(-((distance / 9) ** 4)), spacing=(2, 1, 1), view="mip", size=(99, 99)
    )
    bright = pixels[15:80, 15:80].min(axis=2) > 128
    assert bright.any(axis=1).sum() / bright.any(axis=0).sum() == pytest.approx(2, abs=0.25)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("f.bmp", {}, "must end in"),
        ("f.jpg", {"transparent": True}, "cannot be transparent"),
        ("f.png", {"size": (8001, 100)}, "from 16 to 8000"),
        ("f.png", {"view": "xray"}, "must be one of compare"),
        ("f.png", {"pane": 2}, "from 0 to 1"),
        ("f.png", {"preset": "nope"}, "no preset"),
        ("f.png", {"look": {"colour": "red"}}, "no setting colour"),
        ("f.png", {"side": "up"}, "must be one of front"),
        ("f.png", {"movie": "time"}, "must end in .mp4"),
        ("f.mp4", {"movie": "time"}, "only one frame"),
    ],
)
def test_refusals_come_before_any_work(study, tmp_path, no_computing, name, options, message):
    with pytest.raises(VoxbayesError, match=message):
        render_image(study.volume, tmp_path / name, **options)
    assert not any(tmp_path.iterdir())


def movie_frames(path):
    frames = imageio_ffmpeg.read_frames(str(path))
    width, height = next(frames)["size"]
    return np.array([np.frombuffer(frame, np.uint8).reshape(height, width, 3) for frame in frames])


@pytest.mark.parametrize("suffix", [".mp4", ".gif"])
def test_a_turntable_goes_once_around(tmp_path, suffix):
    half = sphere_study(mean=lambda normals: normals[:, 0] > 0)
    scene = replace(BARE, export=Export((121, 91)))
    render.save_turntable(half, scene, tmp_path / f"m{suffix}", frames=4, fps=10)
    frames = movie_frames(tmp_path / f"m{suffix}").max(axis=3) > 40
    assert [(bool(f[45, 40]), bool(f[45, 80])) for f in frames] == [
        (False, True),
        (True, True),
        (True, False),
        (True, True),
    ]


def test_a_4d_movie_shows_each_frame_under_one_camera(tmp_path):
    distance = np.linalg.norm(np.indices((32, 32, 32)) - 16, axis=0)
    beats = np.stack([np.exp(-((distance / radius) ** 4)) for radius in (5, 8, 11)], axis=-1)
    nibabel.save(nibabel.Nifti1Image(np.float32(beats), np.eye(4)), tmp_path / "beat.nii")
    render_image(
        tmp_path / "beat.nii", tmp_path / "m.gif", movie="time", view="mip", size=(128, 128)
    )
    widths = (movie_frames(tmp_path / "m.gif")[:, 64].min(axis=2) > 128).sum(axis=1)
    assert widths / widths[0] == pytest.approx((1, 8 / 5, 11 / 5), rel=0.12)


def test_an_export_apart_gives_the_same_pixels_and_cancels_cleanly(study, tmp_path):
    assert np.array_equal(
        render.apart(render.draw_image, study, SMALL), render.draw_image(study, SMALL)
    )
    cancel = Event()
    hooks = {"progress": lambda _stage, done: done > 0 and cancel.set(), "cancel": cancel}
    with pytest.raises(CancelledError):
        render.apart(render.save_turntable, study, SMALL, tmp_path / "m.mp4", frames=9999, **hooks)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("suffix", "reader"),
    [
        (".vtp", vtkXMLPolyDataReader),
        (".vtk", vtkPolyDataReader),
        (".ply", vtkPLYReader),
        (".stl", vtkSTLReader),
    ],
)
def test_the_mesh_is_one_closed_layer_that_carries_its_uncertainty(tmp_path, suffix, reader):
    study = sphere_study(mean=lambda normals: 0.8 + 0.2 * normals[:, 0], spread=7.0)
    render.save_boundary_mesh(study, BARE, tmp_path / f"m{suffix}")
    reading = reader()
    reading.SetFileName(str(tmp_path / f"m{suffix}"))
    reading.Update()
    mesh = reading.GetOutput()
    points = vtk_to_numpy(mesh.GetPoints().GetData()) - CENTRE
    assert np.linalg.norm(points, axis=1) == pytest.approx(RADIUS, abs=0.05)
    corners = points[vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)]
    volume = abs(np.linalg.det(corners).sum()) / 6  # right only if closed and wound one way
    assert volume == pytest.approx(4 / 3 * np.pi * RADIUS**3, rel=0.01)
    assert b"LPS" in (tmp_path / f"m{suffix}").read_bytes() or mesh.GetFieldData().HasArray("SPACE")
    if suffix in (".vtp", ".vtk"):
        mean = vtk_to_numpy(mesh.GetPointData().GetArray("boundary_mean"))
        assert mean == pytest.approx(0.8 + 0.2 * points[:, 0] / RADIUS, abs=0.02)
        assert set(vtk_to_numpy(mesh.GetPointData().GetArray("normal_std_degrees"))) == {7}


@pytest.mark.skipif(sys.platform != "linux", reason="hides Mesa from the loader")
def test_no_opengl_gives_one_message_and_no_file(tmp_path):
    for name in ("libEGL.so.1", "libEGL.so", "libOSMesa.so.8", "libOSMesa.so.6", "libOSMesa.so"):
        (tmp_path / name).touch()
    environment = {**os.environ, "LD_LIBRARY_PATH": str(tmp_path), "DISPLAY": ""}
    code = "from voxbayes_app.cli import main; main()"
    command = [sys.executable, "-c", code, "render", "sample:organ", "-o", tmp_path / "f.png"]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert done.returncode == 1
    (message,) = done.stderr.strip().splitlines()
    assert "OpenGL" in message and "libosmesa6" in message
    assert not (tmp_path / "f.png").exists()


def test_the_doctor_passes_a_machine_that_draws():
    checks = {check.name: check for check in render.diagnose()}
    assert all(check.ok for check in checks.values() if check.essential)
    assert checks["Ray caster"].detail == "drew a ball"


def test_a_style_keeps_an_angiograms_head_hidden(study):
    assert not render.presets()["Print"].bright_only
    assert all(render.presets("angiography")[name].bright_only for name in ("Print", "Glass"))


def test_labels_are_chosen_with_no_window(study):
    def drawn(labels):
        return render_image(study.volume, view="mip", size=(200, 160), labels=labels)

    rows = np.flatnonzero((drawn(["scale_bar"]) != drawn([])).any(axis=(1, 2)))
    assert len(rows) and rows.min() > 120
    assert (drawn(None) != drawn([]))[:30].any()
    with pytest.raises(VoxbayesError, match="titles, legend"):
        drawn(["title"])


def test_a_run_record_opens_its_result_folder(study, tmp_path):
    save_boundaries(study.boundaries, tmp_path / "result")
    scene, opened = render.open_input(tmp_path / "result" / "run.json")
    assert scene.source.path == str(tmp_path / "result")
    assert np.array_equal(opened.boundaries.sites, study.boundaries.sites)
