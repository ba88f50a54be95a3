"""Each command, as a user types it."""

import csv
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import voxbayes
from cli.scans import BALL_RADIUS, CENTRE, SHAPE, TUBE_RADIUS, ball, oblique
from voxbayes import memory
from voxbayes_app import jobs


def record(folder):
    return json.loads(Path(folder, "run.json").read_text())


def test_boundaries_finds_a_ball_in_its_place(command):
    answer = command("boundaries ball.nrrd -o out")
    assert answer.status == 0 and "Wrote out" in answer.out
    names = {"boundary_mean", "boundary_std", "normal_mean", "normal_std"}
    assert names <= {path.stem for path in Path("out").glob("*.nrrd")}
    mean = voxbayes.load("out/boundary_mean.nrrd")
    points = mean.grid.to_world(np.argwhere(mean.voxels >= 0.5))
    assert f"{len(points):,} voxels" in answer.out and len(points) > 1000
    radii = np.linalg.norm(points - oblique(ball()).grid.to_world(CENTRE), axis=1)
    assert np.median(radii) == pytest.approx(BALL_RADIUS, abs=0.7)
    assert json.loads(command("info out").out)["job"] == "boundaries"


def test_boundaries_options_give_what_python_gives(command):
    command("boundaries ball.nrrd -o out --samples 9 --seed 4 --sensitivity 0.8 --threads 1")
    scan = voxbayes.load("ball.nrrd")
    expected = voxbayes.estimate_boundaries(scan, samples=9, seed=4, sensitivity=0.8)
    assert np.array_equal(voxbayes.load("out/boundary_mean.nrrd").voxels, expected.boundary_mean)


def test_vessels_measures_a_tube(command):
    assert "bright vessels" in command("vessels tube.nrrd -o out").out
    with Path("out/branches.csv").open() as file:
        (branch,) = csv.DictReader(file)
    assert float(branch["mean_radius_mm"]) == pytest.approx(TUBE_RADIUS, rel=0.15)


def test_a_mask_is_cropped_with_the_scan_and_limits_the_search(command):
    mask = np.zeros(SHAPE, np.uint8)
    mask[..., :26] = 1
    voxbayes.save(oblique(mask), "mask.nrrd")
    assert command("vessels tube.nrrd -o out --mask mask.nrrd --crop 6: : :").status == 0
    found = voxbayes.load("out/mask.nrrd").voxels
    assert found.shape == (36, 44, 42)
    assert found[..., :18].any() and not found[..., 20:].any()


def test_polarity_and_block_size_reach_the_fit(command):
    command("vessels tube.nrrd -o dark --polarity dark")
    assert not voxbayes.load("dark/mask.nrrd").voxels[CENTRE]
    command("vessels tube.nrrd -o coarse --block-size 1000")
    fit = voxbayes.fit_vessels(voxbayes.load("tube.nrrd"))
    size = fit.features.block_sizes.max()
    assert record("coarse")["model"]["reconstruction_block_size"] == pytest.approx(size)
    expected = voxbayes.vessels.reconstruct(fit.features, fit.grid, size)
    assert np.allclose(voxbayes.load("coarse/reconstruction.nrrd").voxels, expected)


@pytest.mark.parametrize("job", ["boundaries", "vessels"])
def test_an_empty_result_and_a_missing_spacing_are_said(command, job):
    answer = command(f"{job} flat.nrrd -o out")
    assert answer.status == 0
    assert f"No {job} were found." in answer.out
    assert "lengths are in voxels" in answer.err


def test_convert_crops_and_downsamples_in_x_y_z_order_without_moving_anything(command):
    assert command("convert ball.nrrd -o part.nii.gz --crop 4:24 10: :8 --downsample 2").status == 0
    whole, part = voxbayes.load("ball.nrrd"), voxbayes.load("part.nii.gz")
    assert part.shape == (4, 17, 10)
    assert np.allclose(part.grid.to_world([1, 2, 3]), whole.grid.to_world([2.5, 14.5, 10.5]))
    assert part.voxels[1, 2, 3] == pytest.approx(whole.voxels[2:4, 14:16, 10:12].mean(), abs=0.5)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ball.nrrd --spacing 0.1 0.2 3e-1", "0.1 x 0.2 x 0.3 mm"),
        ("--spacing 0.1 0.2 0.3 ball.nrrd", "0.1 x 0.2 x 0.3 mm"),
        ("ball.nrrd --spacing=0.1,0.2,0.3", "0.1 x 0.2 x 0.3 mm"),
        ("ball.nrrd --spacing 2", "2 x 2 x 2 mm"),
        ("--spacing 0.1 0.2 slice.png", "0.1 x 0.2 mm"),
        ("slice.png --spacing 0.1 0.2 5", "0.1 x 0.2 mm"),
    ],
)
def test_spacing_takes_one_two_or_three_numbers(command, line, expected):
    Image.fromarray(ball()[17]).save("slice.png")
    assert f"Spacing:     {expected}" in command(f"info {line}").out


def test_raw_frames_are_read_with_their_type_header_and_byte_order(command):
    frames = np.arange(2 * 3 * 4 * 5).reshape(2, 3, 4, 5) - 50
    Path("a.bin").write_bytes(b"header!" + frames.astype(">i2").tobytes())
    layout = "--raw 5 4 3 2 --raw-type int16 --raw-header 7 --raw-big-endian"
    assert command(f"convert a.bin -o a.mha --frame 1 {layout}").status == 0
    assert np.array_equal(voxbayes.load("a.mha").voxels, frames[1])


def test_render_passes_its_options_on(command):
    options = "--view posterior --size 200x120 --transparent --side top --colour-map viridis"
    assert command(f"render ball.nrrd -o a.png {options} --samples 20").status == 0
    picture = np.asarray(Image.open("a.png"))
    assert picture.shape == (120, 200, 4)
    assert picture[60, 100, 3] > 200 and picture[60, 2, 3] == 0
    assert picture[60, 100, 0] != picture[60, 100, 2]


def test_render_draws_only_the_labels_that_are_named(command):
    lit = {}
    for name, labels in ("none", "--labels"), ("one", "--labels titles"), ("all", ""):
        assert (
            command(f"render ball.nrrd -o {name}.png --view mip --size 300x200 {labels}").status
            == 0
        )
        picture = np.asarray(Image.open(f"{name}.png"))
        lit[name] = np.any(picture != np.asarray(Image.open("none.png")), axis=-1)
    assert lit["one"][:40].any() and not lit["one"][40:].any()
    assert lit["all"][160:].any()


def test_with_no_display_the_comparison_is_written_beside_earlier_ones(command, monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    Path("voxbayes-comparison.png").write_text("mine")
    answer = command("--downsample 2 ball.nrrd")
    assert answer.status == 0
    assert "no display" in answer.out and "voxbayes-comparison-2.png" in answer.out
    assert Path("voxbayes-comparison.png").read_text() == "mine"
    assert np.asarray(Image.open("voxbayes-comparison-2.png")).std() > 10


def test_doctor_reports_opengl(command):
    answer = command("doctor")
    assert answer.status == 0
    assert any(line.startswith("ok") and "OpenGL" in line for line in answer.out.splitlines())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("boundaries missing.nii -o out", ["missing.nii", "no such file"]),
        ("missing.nii", ["missing.nii", "no such file"]),
        ("vessels empty.nii -o out", ["empty.nii", "empty"]),
        ("render cut.nrrd -o out.png", ["cut.nrrd"]),
        ("boundaries sample:cat -o out", ["sample:fetus"]),
        ("boundaries ball.nrrd -o out --frame 3", ["no frame 3"]),
        ("vessels tube.nrrd -o out --mask flat.nrrd", ["mask"]),
        ("bondaries ball.nrrd -o out", ["bondaries", "boundaries"]),
        ("boundaries ball.nrrd", ["-o", "voxbayes boundaries --help"]),
        ("boundaries ball.nrrd -o out --samples 0", ["--samples", "from 1"]),
        ("boundaries ball.nrrd -o out --sensitivity nan", ["--sensitivity", "0 to 1"]),
        ("info ball.nrrd --spacing 1 -2 3", ["--spacing"]),
        ("info ball.nrrd --spacing 1 0 3", ["spacing", "positive"]),
        ("info ball.nrrd --spacing 1 2", ["3 axes"]),
        ("info ball.nrrd --crop 1-5", ["--crop", "20:200"]),
        ("info ball.nrrd --raw-type int16", ["--raw 256"]),
        ("render ball.nrrd -o out.png --size 9000x100", ["--size", "8000"]),
        ("render ball.nrrd -o out.doc", [".png"]),
        ("convert ball.nrrd -o out.png", [".nrrd"]),
        ("convert ball.nrrd -o ball.nrrd --overwrite", ["never overwritten"]),
        ("convert ball.nrrd -o tube.nrrd", ["--overwrite"]),
    ],
)
def test_a_refusal_is_one_line_and_changes_nothing(command, monkeypatch, line, words):
    monkeypatch.delenv("DISPLAY", raising=False)
    Path("empty.nii").touch()
    Path("cut.nrrd").write_bytes(Path("ball.nrrd").read_bytes()[:5000])
    before = {path: path.read_bytes() for path in Path().iterdir()}
    command(line).refused(*words)
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("job", ["boundaries", "vessels"])
def test_a_bad_target_or_too_little_memory_is_refused_before_reading(command, monkeypatch, job):
    monkeypatch.setattr(jobs.Input, "volume", property(lambda _: pytest.fail("It was read.")))
    command(f"{job} ball.nrrd -o tube.nrrd/out").refused("tube.nrrd", "not a folder")
    command(f"{job} ball.nrrd -o .").refused("--overwrite")
    monkeypatch.setattr(memory, "available_bytes", lambda: 2**28)
    with Path("large.raw").open("wb") as file:
        file.truncate(400**3)
    command(f"{job} large.raw --raw 400 400 400 -o out").refused("GiB", "--crop", "--downsample")


def test_overwrite_replaces_a_result_and_keeps_the_users_files(command):
    command("boundaries flat.nrrd -o out")
    first = record("out")["input"]
    Path("out/notes.txt").write_text("mine")
    command("boundaries ball.nrrd -o out").refused("--overwrite")
    assert command("boundaries ball.nrrd -o out --overwrite --samples 8").status == 0
    assert record("out")["input"] != first
    assert Path("out/notes.txt").read_text() == "mine"


@given(
    st.lists(
        st.sampled_from(["--spacing", "--crop", "--raw", "--frame", "--downsample", "--series"])
        | st.text("0123456789.:,-xe", min_size=1, max_size=4),
        max_size=7,
    )
)
def test_any_reading_options_give_a_description_or_a_refusal(command, words):
    answer = command("info ball.nrrd", *words)
    if answer.status:
        answer.refused()
    else:
        assert "Spacing:" in answer.out
