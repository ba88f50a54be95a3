"""From a scene to pixels, with no Qt.

    open_input -> complete -> prepare -> Stage
    Scene, Study  Study       Picture    pixels

Only `Stage` touches OpenGL. The steps before it are slow and belong on a worker thread.
"""

from typing import TYPE_CHECKING

from voxbayes.lazy import exports
from voxbayes_app.child import apart as apart

if TYPE_CHECKING:
    from voxbayes_app.render.camera import facing_plane as facing_plane
    from voxbayes_app.render.camera import orbit as orbit
    from voxbayes_app.render.camera import standard_view as standard_view
    from voxbayes_app.render.camera import zoom as zoom
    from voxbayes_app.render.colours import colour_table as colour_table
    from voxbayes_app.render.command import render_image as render_image
    from voxbayes_app.render.doctor import Check as Check
    from voxbayes_app.render.doctor import diagnose as diagnose
    from voxbayes_app.render.export import draw_image as draw_image
    from voxbayes_app.render.export import save_image as save_image
    from voxbayes_app.render.export import save_time_movie as save_time_movie
    from voxbayes_app.render.export import save_turntable as save_turntable
    from voxbayes_app.render.export import write_image as write_image
    from voxbayes_app.render.inputs import default_scene as default_scene
    from voxbayes_app.render.inputs import is_scene_file as is_scene_file
    from voxbayes_app.render.inputs import open_frame as open_frame
    from voxbayes_app.render.inputs import open_input as open_input
    from voxbayes_app.render.looks import BUILT_IN_PRESETS as BUILT_IN_PRESETS
    from voxbayes_app.render.looks import delete_preset as delete_preset
    from voxbayes_app.render.looks import presets as presets
    from voxbayes_app.render.looks import save_preset as save_preset
    from voxbayes_app.render.opengl import require_opengl as require_opengl
    from voxbayes_app.render.picking import Hit as Hit
    from voxbayes_app.render.picture import Picture as Picture
    from voxbayes_app.render.picture import histogram as histogram
    from voxbayes_app.render.picture import prepare as prepare
    from voxbayes_app.render.scene_file import save_scene as save_scene
    from voxbayes_app.render.stage import Stage as Stage
    from voxbayes_app.render.study import Study as Study
    from voxbayes_app.render.study import complete as complete
    from voxbayes_app.render.surface import save_boundary_mesh as save_boundary_mesh

IMAGE_SUFFIXES = (".png", ".tif", ".tiff", ".jpg", ".jpeg")
MOVIE_SUFFIXES = (".mp4", ".gif")
MESH_SUFFIXES = (".vtp", ".vtk", ".ply", ".stl")

# Names load on first use, so that opening a scan does not wait for VTK.
__getattr__ = exports(
    __name__,
    camera=("facing_plane", "orbit", "standard_view", "zoom"),
    colours=("colour_table",),
    command=("render_image",),
    doctor=("Check", "diagnose"),
    export=("draw_image", "save_image", "save_time_movie", "save_turntable", "write_image"),
    inputs=("default_scene", "is_scene_file", "open_frame", "open_input"),
    looks=("BUILT_IN_PRESETS", "delete_preset", "presets", "save_preset"),
    opengl=("require_opengl",),
    picking=("Hit",),
    picture=("Picture", "histogram", "prepare"),
    scene_file=("save_scene",),
    stage=("Stage",),
    study=("Study", "complete"),
    surface=("save_boundary_mesh",),
)
