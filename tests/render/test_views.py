"""Panes, cuts, picking and labels."""

from dataclasses import replace
from typing import get_args

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from render.phantoms import (
    BARE,
    CENTRE,
    FRONT,
    RADIUS,
    at,
    ball,
    draw,
    looking,
    oblique_grid,
    sphere,
    voxel_centres,
    with_rods,
)
from voxbayes import Grid, Volume
from voxbayes_app import render_image
from voxbayes_app.render import (
    Study,
    default_scene,
    facing_plane,
    fields,
    histogram,
    labels,
    meshes,
    orbit,
    prepare,
    standard_view,
)
from voxbayes_app.render.camera import project, unproject
from voxbayes_app.render.meshes import HIGHLIGHT
from voxbayes_app.scene import Cuts, Estimation, Labels, Plane, Scene, View


@pytest.fixture(scope="module")
def rods(study):
    return with_rods(study)


def showing(*panes, **changes):
    return replace(BARE, panes=panes, **changes)


def lit(stage, pixels, offset, pane=0):
    return at(stage, pixels, offset, pane).max() > 50


@pytest.mark.parametrize("view", get_args(View))
def test_every_view_draws_in_the_right_place(stage, rods, view):
    pixels = draw(stage, rods, showing(view))
    assert lit(stage, pixels, (0, 0, 0))
    assert pixels[:, :15].max() < 10


@pytest.mark.parametrize("count", [2, 3, 4])
def test_panes_share_the_camera(stage, study, count):
    stage.size = (402, 300)
    pixels = draw(stage, study, showing(*["posterior"] * count, camera=orbit(FRONT, 30, 10)))
    panes = [pixels[y : y + h, x : x + w] for x, y, w, h in stage.pane_rects]
    assert panes[0].max() > 200
    assert all(np.array_equal(pane, panes[0]) for pane in panes)
    assert [stage.pane_at(x + 3, y + 3) for x, y, _, _ in stage.pane_rects] == list(range(count))


def test_a_pane_shows_the_scan_until_its_result_comes(study):
    (pane,) = prepare(study.with_boundaries(None, None), BARE).panes
    assert (pane.view, pane.title) == ("intensity", "Intensity (no result yet)")


def test_the_projection_is_the_greatest_value_on_each_ray(stage):
    grid = oblique_grid()
    voxels = np.maximum(ball(grid, 5).voxels, 0.6 * ball(grid).voxels)
    pixels = draw(stage, Study(volume=Volume(voxels, grid)), showing("mip"))
    low, high = stage.picture.panes[0].content.cast.packed.field.limits
    shown = [low + (high - low) * at(stage, pixels, (x, 0, 0))[0] / 255 for x in (0, 10)]
    assert shown == pytest.approx([200, 120], abs=3)


def test_dark_vessels_are_projected_by_their_least_value(stage, rods):
    dark = replace(rods.vessels, polarity="dark")
    study = Study(volume=Volume(300 - rods.volume.voxels, rods.grid), vessels=dark)
    pixels = draw(stage, study, showing("mip"))
    assert (lit(stage, pixels, (0, 0, 0)), lit(stage, pixels, (17, 0, 0))) == (True, False)
    assert stage.picture.panes[0].title.startswith("Minimum")


def test_only_the_walls_of_bright_things_show_in_an_angiogram(stage, study):
    head = Volume(
        study.volume.voxels + 9 * ball(study.grid, 4).voxels, study.grid, modality="angiography"
    )
    for radius, shown in ((RADIUS, False), (4, True)):
        walls = Study(volume=head, boundaries=sphere(study.grid, radius))
        assert lit(stage, draw(stage, walls, looking(bright_only=True)), (0, 0, 0)) == shown


def test_the_edge_of_the_scanned_region_is_no_wall(stage):
    grid = oblique_grid()
    inside = ball(grid).voxels > 120
    fan = Volume(ball(grid, 5).voxels * inside, grid, scanned=inside)
    pixels = draw(stage, Study(volume=fan), showing("sobel"))
    assert lit(stage, pixels, (0, 0, 0))
    assert not lit(stage, pixels, (10, 0, 0))


def test_tubes_lie_at_their_true_depth_in_the_posterior(stage, rods):
    alone, inside = (draw(stage, rods, showing(view)) for view in ("tree", "tree_in_posterior"))
    veil = [np.abs(at(stage, inside - alone, (0, 0, z))).sum() for z in (8, 0, -8)]
    assert veil[0] <= 3  # in front of the sphere
    assert 20 < veil[1] < veil[2] - 20  # behind one wall, and behind two


def test_tubes_have_their_radius_and_the_chosen_one_stands_out(stage, rods):
    pixels = draw(stage, rods, showing("tree"), transparent=True)
    x, y = stage.project(CENTRE + np.array((0, 0, 8))).astype(int)
    assert pixels[y - 15 : y + 15, x, 3].sum() / 255 * 40 / 160 == pytest.approx(3, abs=0.15)
    chosen = draw(stage, rods, showing("tree", branch=1))
    assert np.corrcoef(at(stage, chosen, (0, 0, 0)), HIGHLIGHT)[0, 1] > 0.95
    assert np.array_equal(at(stage, chosen, (0, 0, 8)), at(stage, pixels, (0, 0, 8))[:3])


def test_features_are_rods_discs_and_balls(stage, rods):
    alpha = draw(stage, rods, showing("features"), transparent=True)[..., 3] > 128
    parts = [alpha[:, :70], alpha[:, 70:130], alpha[:, 130:]]
    (rod_h, rod_w), (disc_h, disc_w), (ball_h, ball_w) = [
        (part.any(axis=1).sum(), part.any(axis=0).sum()) for part in parts
    ]
    assert rod_h > 5 * rod_w
    assert (disc_h, disc_w, ball_h, ball_w) == pytest.approx((32, 32, 16, 16), abs=2)


def test_an_empty_tree_says_so(stage, study):
    assert draw(stage, with_rods(study, ()), showing("tree")).max() == 0
    assert stage.picture.notes == ("No vessels were found.",)
    assert stage.pick(100, 80) is None


@pytest.mark.parametrize("shape", [(9, 8, 7), (1, 30, 20), (30, 1, 1), (12, 11)])
def test_a_blank_scan_draws_as_nothing(stage, shape):
    study = Study(volume=Volume(np.zeros(shape)))
    empty = sphere(study.grid, radius=999)
    scene = showing("posterior", "sobel", "intensity", "mip", camera=None)
    assert draw(stage, study.with_boundaries(empty, Estimation()), scene).max() < 40
    assert "no boundary" in stage.picture.panes[0].title


@pytest.mark.parametrize("view", ["posterior", "sobel", "intensity", "mip", "tree"])
def test_cuts_act_in_every_view(stage, rods, view):
    def sides(cuts):
        pixels = draw(stage, rods, showing(view, cuts=cuts))
        return lit(stage, pixels, (-6, 0, 0)), lit(stage, pixels, (6, 0, 0))

    assert sides(Cuts()) == (True, True)
    assert sides(Cuts(plane=Plane(tuple(CENTRE), (1, 0, 0)))) == (True, False)
    outline = [(105, 20), (190, 20), (190, 140), (105, 140)]
    assert sides(Cuts(lassos=(stage.lasso(outline),))) == (True, False)
    assert sides(Cuts(lassos=(stage.lasso(outline, keep_inside=True),))) == (False, True)


def test_the_crop_box_counts_the_scans_voxels(stage, study):
    grid = study.grid
    camera = replace(FRONT, forward=tuple(grid.direction[:, 0]), up=tuple(grid.direction[:, 1]))
    cuts = Cuts(box=((0, 53), (0, 75), (20, 40)))
    alpha = draw(stage, study, showing("posterior", camera=camera, cuts=cuts), True)[..., 3]
    for column, kept in ((19, False), (20, True), (39, True), (40, False)):
        assert at(stage, alpha, grid.to_world((25, 37, column)) - CENTRE) == 255 * kept


@pytest.mark.parametrize(("view", "slack"), [("posterior", 0.3), ("sobel", 1.5)])
def test_picking_finds_the_surface_that_shows(stage, study, view, slack):
    stage.size = (401, 160)
    draw(stage, study, showing("mip", view))
    near = CENTRE + RADIUS * np.array((0.6, -0.8, 0))
    assert np.linalg.norm(stage.pick(*stage.project(near, 1)).point - near) < slack
    assert stage.pick(205, 5) is None
    cuts = Cuts(plane=facing_plane(study, FRONT, 0.5))
    draw(stage, study, showing("mip", view, cuts=cuts))
    assert stage.pick(*stage.project(near, 1)).point[1] == pytest.approx(
        CENTRE[1] + 11.2, abs=slack
    )


def test_picking_names_the_nearest_branch(stage, rods):
    draw(stage, rods, showing("tree"))
    hits = [stage.pick(*stage.project(CENTRE + np.array((2, 0, z)))) for z in (8, 0, -8, 4)]
    assert [hit and hit.branch for hit in hits] == [0, 1, 2, None]
    draw(stage, rods, showing("tree", camera=orbit(FRONT, 0, -np.degrees(np.arctan(8 / 17)))))
    assert stage.pick(100, 80).branch == 0  # all three are in line


def test_dragging_is_coarser_and_sharpens_on_release(stage, study):
    sharp = draw(stage, study)
    stage.dragging = True
    stage.drag(20, 0, "orbit")
    stage.pixels()
    stage.drag(-20, 0, "orbit")
    assert 0 < np.abs(stage.pixels() - sharp).mean() < 6
    stage.dragging = False
    assert np.abs(stage.pixels() - sharp).mean() < 0.1


def test_a_large_tree_is_dragged_as_a_sketch_in_the_same_place(stage, rods, monkeypatch):
    monkeypatch.setattr(meshes, "_QUICK_TRIANGLES", 0)
    stage.dragging = True
    sketch = draw(stage, rods, showing("tree")).any(axis=2)
    stage.dragging = False
    whole, (mesh,) = stage.pixels().any(axis=2), stage.picture.panes[0].content.meshes
    assert len(mesh.draft.triangles) < len(mesh.triangles) / 8
    assert (sketch & whole).sum() > 0.65 * (sketch | whole).sum()


def test_the_scene_follows_the_mouse(stage, study):
    draw(stage, study)
    near = CENTRE - (0, RADIUS, 0)
    before = stage.project(near)
    stage.drag(10, 6, "orbit")
    assert (stage.project(near) > before + 2).all()
    before = stage.project(near)
    stage.drag(10, -6, "pan")
    assert stage.project(near) - before == pytest.approx((10, -6))
    stage.zoom_at(*stage.project(near), 3)
    assert stage.project(near) - before == pytest.approx((10, -6))


@given(st.floats(-180, 180), st.floats(-180, 180), st.floats(0, 300), st.floats(0, 200))
def test_projecting_undoes_unprojecting(right, up, x, y):
    camera = orbit(FRONT, right, up)
    point = unproject(camera, (300, 200), (x, y)) + 5 * np.array(camera.forward)
    assert project(camera, (300, 200), point) == pytest.approx((x, y), abs=1e-6)


def test_the_camera_frames_the_scanned_region_and_not_the_empty_box():
    scanned = np.zeros((60, 70, 80), bool)
    scanned[5:25, 10:30, 50:75] = True
    study = Study(volume=Volume(scanned * 100.0, scanned=scanned, spacing=2.0))
    camera = prepare(study, Scene(panes=("mip",))).camera
    assert camera.focus == pytest.approx((124, 39, 29), abs=2)
    assert 48 <= camera.span[0] < 56
    front = standard_view(study, "front")
    left_and_above = project(front, (100, 100), np.add(front.focus, (5, 0, 5))) - 50
    assert np.sign(left_and_above).tolist() == [1, -1]


@pytest.mark.parametrize("factor", [2, 6])
def test_the_scale_bar_is_true_and_grows_with_the_picture(stage, study, factor):
    stage.size = (400 * factor, 320 * factor)
    pixels = draw(stage, study, replace(BARE, labels=Labels(False, False, True, False)))
    corner = pixels[280 * factor :, 300 * factor :].min(axis=2) > 200
    assert corner.sum(axis=1).max() == 10 * 8 * factor  # 10 mm at 8 pixels each
    assert np.ptp(np.flatnonzero(corner.any(axis=1))) == pytest.approx(9 * factor, rel=0.3)


@pytest.mark.parametrize("known", [True, False])
def test_labels_claim_only_what_the_scan_knows(stage, study, monkeypatch, known):
    written, text = [], labels._text
    monkeypatch.setattr(labels, "_text", lambda *args: written.append(args[0]) or text(*args))
    labels._marker.cache_clear()
    grid = replace(study.grid, oriented=known, spacing_source="header" if known else "none")
    ruler = (tuple(CENTRE), tuple(CENTRE + np.array((3, 0, 4))))
    draw(stage, Study(boundaries=sphere(grid)), replace(BARE, labels=Labels(), ruler=ruler))
    assert set(written) >= ({"L", "A", "S", "5 mm"} if known else {"x", "−y", "z", "5 voxels"})
    assert any(word.endswith("mm") or word == "L" for word in written) == known


def test_a_2d_image_is_drawn_upright_beside_its_posterior_and_sobel(stage):
    direction = np.array([[0, 1.0], [0, 0], [-1, 0]])
    grid = Grid((70, 100), np.array([0.6, 0.45]), CENTRE + np.array((-17, 0, 17)), direction)
    study = Study(volume=ball(grid), boundaries=sphere(grid), estimation=Estimation())
    scene = looking(replace(default_scene(study), labels=BARE.labels), background=(0, 0, 0))
    assert scene.panes == ("intensity", "posterior", "sobel")
    stage.size = (902, 300)
    pixels = draw(stage, study, scene)
    middle, rim = (0, 0, 0), (RADIUS, 0, 0)
    assert [lit(stage, pixels, middle, pane) for pane in range(3)] == [True, False, False]
    assert all(lit(stage, pixels, rim, pane) for pane in range(3))
    first, last = stage.project(grid.to_world([(0, 0), (69, 99)]))
    assert (first < last).all()
    assert stage.pick(*stage.project(CENTRE, 1)).point == pytest.approx(CENTRE)


def test_a_scan_too_long_for_a_texture_is_reduced_and_says_so(stage, study, monkeypatch):
    monkeypatch.setattr(fields, "LONGEST_SIDE", 60)
    scene = looking(showing("posterior", "sobel"), normals="sobel")
    stage.size = (401, 160)
    pixels = draw(stage, replace(study, _cache={}), scene)
    assert "2 times coarser" in stage.picture.notes[0]
    assert [lit(stage, pixels, (-x, 0, 0), p) for p in (0, 1) for x in (12, 18)] == [
        True,
        False,
    ] * 2


def test_only_what_a_change_touches_is_packed_again(study):
    def parts(scene):
        cast = prepare(study, scene).panes[0].content.cast
        return cast.packed, cast.occluders

    packed, occluders = parts(BARE)
    assert parts(looking(fuzziness=2, colour_by="depth", opacity=0.5)) == (packed, occluders)
    clipped = parts(replace(BARE, cuts=Cuts(plane=Plane(tuple(CENTRE), (1, 0, 0)))))
    assert (clipped[0] is packed, clipped[1] is occluders) == (True, False)
    assert histogram(study, "posterior")[-1] == len(study.boundaries.sites)


@pytest.mark.parametrize("mirrored", [False, True])
def test_layers_of_echoes_are_not_seen_edge_on(mirrored):
    grid = oblique_grid(mirrored)
    square = prepare(Study(volume=ball(grid)), Scene(panes=("mip",))).camera
    heights = (voxel_centres(grid) @ square.up).reshape(grid.shape)
    layers = Volume(100 + 50 * np.sin(heights), grid, modality="ultrasound")
    tilted = prepare(Study(volume=layers), Scene(panes=("mip",))).camera
    assert np.abs(square.forward @ grid.direction).max() == pytest.approx(1)
    assert np.dot(tilted.forward, square.up) == pytest.approx(-(0.5**0.5), abs=0.03)


def test_a_2d_figure_leaves_out_blank_margins_and_keeps_its_lines():
    direction = np.array([[0, 1.0], [0, 0], [-1, 0]])
    grid = Grid((900, 1000), np.array([0.04, 0.04]), CENTRE + np.array((-20.01, 0, 18)), direction)
    voxels = np.zeros(grid.shape)
    voxels[300:600, 100:900] = 100
    study = Study(volume=Volume(voxels, grid), boundaries=sphere(grid))
    picture = prepare(study, Scene(panes=("intensity", "posterior")))
    image, lines = (pane.content.flat for pane in picture.panes)
    assert (image.pixels > 0).mean() > 0.75 and picture.camera.span[1] < 18
    found = np.argwhere(lines.pixels.max(axis=2)[None] > 100)
    apart = np.linalg.norm(lines.grid.to_world(found) - CENTRE, axis=1)
    assert apart.mean() == pytest.approx(RADIUS, abs=0.01) and np.ptp(apart) > 3 * 0.04
    assert render_image(study.volume, view="intensity").shape[0] < 850
