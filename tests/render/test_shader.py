"""The ray caster against an analytic sphere."""

import shutil
import subprocess
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import distance_transform_cdt

from render.phantoms import (
    BARE,
    CENTRE,
    FRONT,
    RADIUS,
    at,
    draw,
    looking,
    oblique_grid,
    seen_sphere,
    sphere,
    sphere_study,
    voxel_centres,
)
from voxbayes import Boundaries, Volume, VoxbayesError
from voxbayes_app.render import Stage, Study, aids, canvas, caster, colour_table, orbit, prepare
from voxbayes_app.scene import Light

LINEAR = ((0.0, 0.0), (1.0, 1.0))


@pytest.fixture
def normal_stage(monkeypatch):
    """A stage whose pixels are the shader's normals, along the grid's x, y and z.

    A byte is too coarse, so with shadows on it gives the next digits.
    """
    last_line = "return vec4(sqrt(min(colour, 1.0)), min(ray.alpha / OPAQUE, 1.0));"
    assert last_line in caster.SHADER
    digits = "return vec4(shadows == 0.0 ? 0.5 + 0.5 * normal : fract(8.0 * normal), 1.0);"
    changed = caster.SHADER.replace(last_line, digits)
    monkeypatch.setattr(caster, "SHADER", changed)
    with Stage((200, 160)) as stage:
        yield stage


def normal_errors(stage, study, scene):
    coarse, fine = (draw(stage, study, looking(scene, shadows=on)) / 255 for on in (0, 1))
    drawn = (np.rint(8 * (2 * coarse - 1) - fine) + fine)[..., ::-1] @ study.grid.direction.T
    apart, true = seen_sphere(stage)
    # A sheet is drawn with some thickness, so its outer face is a slightly larger sphere.
    larger = 1 + 0.82 * study.grid.spacing.mean() / RADIUS
    level = (true - (true @ scene.camera.forward)[..., None] * scene.camera.forward) / larger
    depth = np.sqrt(np.maximum(1 - (level**2).sum(axis=-1, keepdims=True), 0))
    cosine = ((level - depth * scene.camera.forward) * drawn).sum(axis=-1)
    cosine /= np.linalg.norm(drawn, axis=-1)
    return np.degrees(np.arccos(np.clip(cosine, -1, 1)))[apart < 0.9 * RADIUS]


@pytest.mark.parametrize("mirrored", [False, True])
def test_normals_are_within_a_degree_with_no_seam(normal_stage, mirrored):
    study = sphere_study(oblique_grid(mirrored, (85, 108, 98), (0.42, 0.33, 0.37)))
    for turn in ((0, 0), (100, 40), (-130, -60)):
        errors = normal_errors(normal_stage, study, replace(BARE, camera=orbit(FRONT, *turn)))
        assert errors.max() < 1


def test_sobel_normals_are_right_in_the_world(normal_stage):
    study = sphere_study(oblique_grid(mirrored=True))
    assert np.median(normal_errors(normal_stage, study, replace(BARE, panes=("sobel",)))) < 4
    # The switch must take the scan's normals, however wrong the posterior's are.
    assert np.median(normal_errors(normal_stage, study, looking(normals="sobel"))) < 1
    ramp = voxel_centres(study.grid) @ (0, 1, 0)
    flat = replace(study, volume=Volume(ramp.reshape(study.grid.shape), study.grid), _cache={})
    assert np.median(normal_errors(normal_stage, flat, looking(normals="sobel"))) > 25


def test_the_normals_switch_keeps_opacity(stage):
    study = sphere_study(mean=0.7)
    own, sobel = (draw(stage, study, looking(normals=n), True) for n in ("posterior", "sobel"))
    assert np.abs(own - sobel)[..., 3].mean() < 0.5


def test_the_highlight_fades_as_the_normal_deviation_grows(stage):
    scene = looking(light=Light(0, 0), colour_by="plain", colour_map="viridis")

    def highlight(spread, fuzziness=1.0):  # yellow has almost no blue but the highlight's
        pixels = draw(stage, sphere_study(spread=spread), looking(scene, fuzziness=fuzziness))
        return at(stage, pixels, (0, 0, 0))[2]

    shines = [highlight(spread) for spread in (0, 8, 16, 40)]
    assert np.diff(shines).max() < -10
    assert highlight(40, fuzziness=0) == shines[0]


@pytest.mark.parametrize("mean", [0.2, 0.5, 0.7])
def test_each_sheet_has_the_opacity_of_its_probability(stage, mean):
    pixels = draw(stage, sphere_study(mean=mean), looking(probability=LINEAR), transparent=True)
    apart, _ = seen_sphere(stage)
    front_and_back = 1 - (1 - mean) ** 2
    assert pixels[apart < 2, 3] / 255 == pytest.approx(front_and_back, abs=0.04)


def test_the_sheet_has_no_holes_and_a_round_outline(stage, study):
    alpha = draw(stage, study, transparent=True)[..., 3]
    apart, _ = seen_sphere(stage)
    assert alpha[apart < RADIUS].min() == 255
    assert alpha[apart > RADIUS + 0.85].max() == 0


@pytest.mark.parametrize(
    ("source", "values"),
    [
        ("deviation", {"mean": lambda n: np.where(n[:, 0] > 0, 0.5, 1)}),
        ("normal_deviation", {"spread": lambda n: 45.0 * (n[:, 0] > 0)}),
        ("disagreement", {"disagreement": lambda n: 0.25 * (n[:, 0] > 0)}),
    ],
)
def test_doubt_is_blue_and_certainty_warm(stage, source, values):
    opaque = ((0, 0), (0.3, 0), (0.4, 1))
    pixels = draw(stage, sphere_study(**values), looking(colour_by=source, probability=opaque))
    (warm, _, less), (cool, _, more) = at(stage, pixels, (-6, 0, 0)), at(stage, pixels, (6, 0, 0))
    assert warm > less + 40
    assert more > cool + 40


def test_depth_colours_the_near_wall_warm_and_the_far_one_blue(stage):
    opened = sphere_study(mean=lambda n: (n[:, 0] < 0) | (n[:, 1] > 0))
    pixels = draw(stage, opened, looking(colour_by="depth", colour_map="amber"))
    near, far = at(stage, pixels, (-5, 0, 0)), at(stage, pixels, (5, 0, 0))
    assert near[0] > near[2] + 40
    assert far[2] > far[0] + 40


def test_the_light_moves(stage, study):
    for light, bright in ((Light(60, 0), (9, 0, 0)), (Light(0, 60), (0, 0, 9))):
        pixels = draw(stage, study, looking(light=light))
        assert at(stage, pixels, bright)[0] > at(stage, pixels, np.negative(bright))[0] + 80


def test_a_neighbour_casts_a_shadow_but_a_lone_surface_does_not(stage, study):
    small = sphere(study.grid, 5.0)
    shift = np.rint(
        study.grid.to_index(CENTRE + np.array((-6, -12, 0))) - study.grid.to_index(CENTRE)
    )
    small = replace(small, sites=small.sites + int(shift @ (75 * 66, 66, 1)))
    names = [name for name in vars(small) if name.startswith("site")]
    parts = (sphere(study.grid, 9.0), small)
    both = Boundaries(study.grid, *(np.concatenate([getattr(p, n) for p in parts]) for n in names))

    def dimming(result):
        lit, shaded = (
            draw(stage, Study(boundaries=result), looking(light=Light(-60, 0), shadows=strength))
            for strength in (0, 1)
        )
        return at(stage, lit - shaded, (1, 0, 0))[0]

    assert dimming(parts[0]) < 8
    assert dimming(both) > 30


def test_a_draw_shows_only_the_sites_that_are_on_in_it(stage):
    study = sphere_study(mean=0.5, draws=lambda n: np.where(n[:, 0] > 0, 0b01, 0b10))
    for number, side in ((0, 7), (1, -7), (33, -7)):
        alpha = draw(stage, study, replace(BARE, draw=number), transparent=True)[..., 3]
        assert (at(stage, alpha, (side, 0, 0)), at(stage, alpha, (-side, 0, 0))) == (255, 0)


@pytest.mark.parametrize("view", ["posterior", "sobel", "mip"])
def test_tiles_and_leaps_change_no_pixel(stage, study, monkeypatch, view):
    scene = replace(BARE, panes=(view,), camera=orbit(FRONT, 25, 50))
    quick = draw(stage, study, scene)
    monkeypatch.setattr(canvas, "_TILE", 48)
    monkeypatch.setattr(aids, "gaps", lambda values, least: 0 * aids.halved(values))
    monkeypatch.setattr(aids, "maxima", lambda values: 0 * aids.halved(aids.halved(values)) + 255)
    plain = draw(stage, replace(study, _cache={}), scene)
    assert quick.max() > 200
    assert np.abs(quick - plain).mean() < 0.5
    assert (np.abs(quick - plain) > 25).mean() < 0.002


@settings(max_examples=25)
@given(st.tuples(*[st.integers(1, 70)] * 3), st.integers(0, 999))
def test_a_gap_never_reaches_past_anything(shape, seed):
    values = np.zeros(shape, np.uint8)
    values.flat[np.random.default_rng(seed).integers(values.size, size=2)] = 200
    true = distance_transform_cdt(aids.halved(values, overlap=True) == 0)
    gaps = aids.gaps(values, 200)
    assert (gaps <= true).all()
    assert (gaps >= np.minimum(true, 32) * 2 / 3).all()


def test_a_shader_that_does_not_compile_is_an_error(study, monkeypatch):
    monkeypatch.setattr(caster, "SHADER", caster.SHADER + "nonsense")
    with Stage((64, 64)) as stage, pytest.raises(VoxbayesError, match="could not compile"):
        stage.show(prepare(study, BARE))
        stage.pixels()


@pytest.mark.skipif(not shutil.which("glslangValidator"), reason="needs glslang-tools")
@pytest.mark.parametrize(
    "macros", ["PROJECTION", "CLOUD", "CLOUD NORMALS SHADOWS", "SHEETS DISAGREEMENT SHADOWS MESHES"]
)
def test_the_shader_is_strict_glsl(macros):
    source = caster.shader_source(macros.split()).replace("gl_FragData[0]", "result")
    source = source.replace("//VTK::System::Dec", "#version 150 core\nout vec4 result;")
    command = ["glslangValidator", "--stdin", "-S", "frag"]
    done = subprocess.run(command, input=source, text=True, capture_output=True)
    assert done.returncode == 0, done.stdout


@pytest.mark.parametrize("name", ["skin", "amber", "viridis", "cividis", "plasma", "grey"])
def test_colour_maps_fall_in_lightness_so_that_they_need_no_colour_vision(name):
    lightness = (colour_table(name) / 255) ** 2.2 @ (0.2126, 0.7152, 0.0722)
    assert (np.diff(lightness[::16]) < 0).all()


def test_a_crowd_of_sheets_is_not_all_in_shadow(study):
    parts = [sphere(study.grid, radius) for radius in (6.0, 8.0, 10.0, 12.0, 14.0)]
    names = [name for name in vars(parts[0]) if name.startswith("site")]
    onion = Boundaries(study.grid, *(np.concatenate([getattr(p, n) for p in parts]) for n in names))

    def deepest(result):
        cast = prepare(Study(boundaries=result), BARE).panes[0].content.cast
        return int(cast.occluders.blurred[..., 2].max())

    assert deepest(onion) < 1.3 * deepest(parts[-1])
