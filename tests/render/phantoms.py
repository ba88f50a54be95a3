"""Results with exact answers, on grids that expose swapped, stretched and mirrored axes."""

from dataclasses import replace

import numpy as np
from scipy.spatial.transform import Rotation

from voxbayes import Boundaries, Grid, Vessels, Volume
from voxbayes.vessels.result import Branch, Features
from voxbayes_app.render import Study, prepare
from voxbayes_app.render.camera import axes, unproject
from voxbayes_app.scene import Camera, Estimation, Labels, Look, Scene, Tracing

CENTRE = np.array([12.0, -7.0, 31.0])
RADIUS = 14.0
FRONT = Camera(tuple(CENTRE.tolist()), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0), (40.0, 40.0))
BARE = Scene(
    panes=("posterior",),
    camera=FRONT,
    look=Look(background=(0, 0, 0), shadows=0),
    labels=Labels(False, False, False, False),
)


def oblique_grid(mirrored=False, shape=(53, 75, 66), spacing=(0.7, 0.5, 0.56)):
    direction = Rotation.from_rotvec([0.3, -0.5, 0.8]).as_matrix() * (-1 if mirrored else 1, 1, 1)
    origin = CENTRE - direction @ (np.multiply(shape, spacing) * (0.48, 0.5, 0.51))
    return Grid(shape, np.array(spacing), origin, direction, oriented=True)


def voxel_centres(grid):
    return grid.to_world(np.indices(grid.shape).reshape(grid.ndim, -1).T)


def sphere(grid, radius=RADIUS, mean=1.0, spread=0.0, disagreement=0.0, draws=2**32 - 1):
    """A one-voxel sheet whose normals have random signs. Values may be functions of the normal."""
    outward = voxel_centres(grid) - CENTRE
    distance = np.linalg.norm(outward, axis=1)
    normals = outward / distance[:, None]
    thickness = np.abs(normals @ grid.direction * grid.spacing).max(axis=1)
    sites = np.flatnonzero(np.abs(distance - radius) <= thickness / 2)
    signs = np.random.default_rng(0).choice([-1, 1], len(sites))

    def column(value, dtype=np.float32):
        values = value(normals[sites]) if callable(value) else np.full(len(sites), value)
        return values.astype(dtype)

    return Boundaries(
        grid,
        sites,
        column(mean),
        np.float32(normals[sites] * signs[:, None]),
        column(spread),
        column(disagreement),
        column(draws, np.uint32),
        np.float32((radius - distance[sites]) * signs),
    )


def ball(grid, radius=RADIUS):
    distance = np.linalg.norm(voxel_centres(grid) - CENTRE, axis=1).reshape(grid.shape)
    return Volume(120 - 80 * np.tanh((distance - radius) / 1.5), grid, modality="ultrasound")


def sphere_study(grid=None, **values):
    grid = grid or oblique_grid()
    return Study(volume=ball(grid), boundaries=sphere(grid, **values), estimation=Estimation())


def rod(start, stop, radius, ends):
    points = CENTRE + np.linspace(start, stop, 40)
    return Branch(points, np.full(40, radius), np.full(40, 0.9), *ends)


def with_rods(study, branches=None):
    """By default a wide rod in front of the sphere, a thin one inside it, and one behind it."""
    if branches is None:
        branches = (
            rod((-12, -17, 8), (12, -17, 8), 1.5, (0, 1)),
            rod((-9, 0, 0), (9, 0, 0), 1.0, (2, 3)),
            rod((-8, 17, -8), (8, 17, -8), 1.0, (4, 5)),
        )
    features = Features(
        centres=CENTRE + np.array([(-12.0, 0, 0), (0, 0, 0), (12, 0, 0)]),
        axes=np.array([[(0.0, 0, 1), (1, 0, 0), (0, 1, 0)]] * 3),
        sigmas=np.array([(6.0, 1.5, 1.5), (4, 4, 0.5), (2, 2, 2)]),
        amplitudes=np.ones(3),
        block_sizes=np.full(3, 24.0),
        chi2=np.zeros(3),
        indices=np.eye(3),
        selected=np.ones(3, bool),
        windowed=np.zeros((3, 8)),
    )
    nodes = np.array([branch.points[end] for branch in branches for end in (0, -1)]).reshape(-1, 3)
    model = np.float32(np.maximum(study.volume.voxels - 41, 0))
    vessels = Vessels(study.grid, "bright", model, model > 80, features, nodes, branches)
    return study.with_vessels(vessels, Tracing())


def looking(scene=BARE, **look):
    return replace(scene, look=replace(scene.look, **look))


def draw(stage, study, scene=BARE, transparent=False):
    stage.show(prepare(study, scene))
    return stage.pixels(transparent).astype(int)


def at(stage, pixels, offset, pane=0):
    """The pixel that shows the point `offset` from the centre."""
    x, y = stage.project(CENTRE + offset, pane).astype(int)
    return pixels[y, x]


def seen_sphere(stage):
    """Each pixel's distance from the sphere's centre, and the unit LPS normal that it shows."""
    places = np.stack(np.meshgrid(*map(np.arange, stage.size)), axis=-1) + 0.5
    level = unproject(stage.camera, stage.size, places) - CENTRE
    apart = np.linalg.norm(level, axis=-1)
    depth = np.sqrt(np.maximum(RADIUS**2 - apart**2, 0))
    return apart, (level - depth[..., None] * axes(stage.camera)[2]) / RADIUS
