"""raycast.frag as a VTK actor, drawn over only the patches of the screen that need it.

VTK's own volume mappers can shade only by central differences of the opacity, so they can use
neither the posterior's normals nor Sobel's.
"""

from importlib.resources import files
from typing import Any

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk
from vtkmodules.vtkCommonCore import VTK_FLOAT, VTK_OBJECT, VTK_UNSIGNED_CHAR
from vtkmodules.vtkCommonDataModel import vtkDataObject, vtkPolyData
from vtkmodules.vtkRenderingCore import vtkActor
from vtkmodules.vtkRenderingOpenGL2 import (
    vtkOpenGLPolyDataMapper,
    vtkOpenGLRenderWindow,
    vtkShaderProgram,
    vtkTextureObject,
)

from voxbayes.errors import VoxbayesError
from voxbayes_app.render.camera import Lens, light_direction
from voxbayes_app.render.colours import (
    GREATEST_NORMAL_DEVIATION,
    GREATEST_SPREAD,
    as_bytes,
    colour_table,
    opacity_table,
)
from voxbayes_app.render.layers import Cast
from voxbayes_app.render.patches import PATCH, patches
from voxbayes_app.render.shapes import cell_array, point_array

VERTEX_SHADER = files(__package__).joinpath("raycast.vert").read_text(encoding="utf-8")
SHADER = files(__package__).joinpath("raycast.frag").read_text(encoding="utf-8")
_UNPACK_ALIGNMENT = 0x0CF5
_MIXED = {
    "deviation": 1.0,
    "normal_deviation": GREATEST_SPREAD / GREATEST_NORMAL_DEVIATION,
    "disagreement": 1.0,
    "depth": 1.0,
}
_SMOOTH = ("values", "disagreement", "occluders")


def switches(cast: Cast, behind_meshes: bool) -> tuple[str, ...]:
    """The macros that choose the parts of the shader that a cast needs."""
    field = cast.packed.field
    wanted = {
        cast.kind.upper(): True,
        "NORMALS": field.attributes is not None,
        "DISAGREEMENT": field.disagreement is not None,
        "SHADOWS": cast.occluders is not None and cast.look.shadows > 0,
        "MESHES": behind_meshes,
    }
    return tuple(name for name, on in wanted.items() if on)


def shader_source(macros: tuple[str, ...]) -> str:
    defined = "".join(f"#define {macro}\n" for macro in macros)
    return SHADER.replace("//VTK::Output::Dec\n", f"//VTK::Output::Dec\n{defined}")


class Textures:
    """Copies of arrays in one OpenGL context, each uploaded once."""

    def __init__(self, window: vtkOpenGLRenderWindow) -> None:
        self._window = window
        self._held: dict[int, tuple[np.ndarray, vtkTextureObject]] = {}

    def get(self, array: np.ndarray, smooth: bool) -> vtkTextureObject:
        if id(array) not in self._held:
            self._held[id(array)] = (array, self._upload(array, smooth))
        return self._held[id(array)][1]

    def keep_only(self, arrays: list[np.ndarray]) -> None:
        for key in self._held.keys() - set(map(id, arrays)):
            self._held.pop(key)[1].ReleaseGraphicsResources(self._window)

    def _upload(self, array: np.ndarray, smooth: bool) -> vtkTextureObject:
        texture: Any = vtkTextureObject()  # its stubs do not know that arrays pass as pointers
        texture.SetContext(self._window)
        for set_wrap in (texture.SetWrapS, texture.SetWrapT, texture.SetWrapR):
            set_wrap(vtkTextureObject.ClampToEdge)
        for set_filter in (texture.SetMinificationFilter, texture.SetMagnificationFilter):
            set_filter(vtkTextureObject.Linear if smooth else vtkTextureObject.Nearest)
        self._window.GetState().vtkglPixelStorei(_UNPACK_ALIGNMENT, 1)
        if array.dtype == np.float32:
            made = texture.Create2DFromRaw(*array.shape[::-1], 1, VTK_FLOAT, array)
        elif array.ndim == 2:
            made = texture.Create2DFromRaw(len(array), 1, 4, VTK_UNSIGNED_CHAR, array)
        else:
            channels = array.shape[3] if array.ndim == 4 else 1
            made = texture.Create3DFromRaw(*array.shape[2::-1], channels, VTK_UNSIGNED_CHAR, array)
        if not made:
            raise VoxbayesError(
                f"OpenGL cannot hold a texture of shape {array.shape}. Crop or downsample the scan."
            )
        return texture


class Caster:
    """One variant of the shader.

    Attributes:
        actor: What a renderer draws after `aim`.
        failed: Whether the shader was aimed and did not run. VTK only logs why.
    """

    def __init__(self, macros: tuple[str, ...], textures: Textures) -> None:
        self._textures = textures
        self._uniforms: dict[str, Any] = {}
        self._samplers: dict[str, vtkTextureObject] = {}
        self._patches = vtkPolyData()
        self.failed = False
        mapper: Any = vtkOpenGLPolyDataMapper()
        mapper.SetInputData(self._patches)
        mapper.SetVBOShiftScaleMethod(0)  # leave the coordinates as they are
        mapper.MapDataArrayToVertexAttribute(
            "finalStep", "end", vtkDataObject.FIELD_ASSOCIATION_POINTS
        )
        mapper.AddObserver("UpdateShaderEvent", self._set_uniforms)
        self.actor = vtkActor()
        self.actor.SetMapper(mapper)
        self.actor.UseBoundsOff()
        self.actor.GetProperty().SetPointSize(PATCH)
        self.actor.GetShaderProperty().SetVertexShaderCode(VERTEX_SHADER)
        self.actor.GetShaderProperty().SetFragmentShaderCode(shader_source(macros))

    def aim(self, cast: Cast, lens: Lens, draft: bool, mesh_depth: np.ndarray | None) -> None:
        """Set up the next frame, in the current context. A `draft` takes steps twice as long."""
        grid, step = cast.packed.field.grid, cast.step * (1 + draft)
        length = step / float(np.linalg.norm(lens.axes[2] @ grid.direction / grid.spacing))
        places, depths = patches(cast.packed.hull, lens)
        steps = (depths / length).astype(np.float32)
        self._patches.SetPoints(point_array(np.column_stack([places, steps[:, 0]])))
        self._patches.SetVerts(cell_array(np.arange(len(places))[:, None]))
        ends = numpy_to_vtk(steps[:, 1], True)
        ends.SetName("end")
        self._patches.GetPointData().AddArray(ends)
        self.failed = len(places) > 0

        self._uniforms = _geometry(cast, lens, length)
        voxel = grid.spacing.min() / lens.pixel
        self._uniforms["jitter"] = [voxel * (draft and cast.kind == "cloud" and voxel < 1.5)] * 2
        arrays = cast_arrays(cast)
        if cast.kind != "projection":
            self._uniforms |= _style(cast, lens, length, step)
            arrays["table"] = _table(cast, length)
        if mesh_depth is not None:
            arrays["meshDepth"] = mesh_depth
        self._samplers = {
            name: self._textures.get(a, name in _SMOOTH) for name, a in arrays.items()
        }

    def release(self) -> None:
        """Give back the texture units after a frame."""
        for texture in self._samplers.values():
            texture.Deactivate()
        self._samplers = {}

    def _set_uniforms(self, _mapper: object, _event: str, program: vtkShaderProgram) -> None:
        self.failed = False
        for name, texture in self._samplers.items():
            texture.Activate()
            program.SetUniformi(name, texture.GetTextureUnit())
        for name, value in self._uniforms.items():
            if np.ndim(value):
                getattr(program, f"SetUniform{len(value)}f")(name, list(map(float, value)))
            else:
                program.SetUniformf(name, value)

    _set_uniforms.CallDataType = VTK_OBJECT  # type: ignore[attr-defined]


def cast_arrays(cast: Cast) -> dict[str, np.ndarray]:
    """The 3D textures of a cast, by their names in the shader."""
    field = cast.packed.field
    shadows = cast.occluders if cast.look.shadows > 0 else None
    arrays = {
        "values": field.values,
        "blocks": cast.packed.blocks,
        "attributes": field.attributes,
        "disagreement": field.disagreement,
        "occluders": shadows and shadows.blurred,
    }
    return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}


def _geometry(cast: Cast, lens: Lens, length: float) -> dict[str, Any]:
    """The uniforms that place the rays, whose steps are `length` long in the world."""
    grid = cast.packed.field.grid
    to_voxels = (grid.direction / grid.spacing)[:, ::-1]

    def voxels(points: Any) -> np.ndarray:
        return grid.to_index(points)[..., ::-1] + 0.5

    right, up, forward = lens.axes @ to_voxels
    stride = forward * length
    stride[np.abs(stride) < 1e-6] = 1e-6  # the shader divides by it
    crop = np.array([np.zeros(3), grid.shape[::-1]])
    if cast.crop is not None:
        crop = np.clip(np.sort(voxels(cast.crop), axis=0), crop[0], crop[1])
    plane = np.array([0.0, 0.0, 0.0, -1.0])
    if cast.plane is not None:
        normal = (cast.plane.normal @ grid.direction * grid.spacing)[::-1]
        plane = np.append(normal, -normal @ voxels(cast.plane.point)) / np.linalg.norm(normal)
    return {
        "corner": voxels(lens.corner),
        "across": lens.pixel * right,
        "upward": lens.pixel * up,
        "stride": stride,
        "texel": 1 / np.array(grid.shape[::-1]),
        "blockTexel": 1 / np.array(cast.packed.blocks.shape[::-1]),
        "window": (1 / lens.size[0], 1 / lens.size[1], lens.depth / length),
        "cropLow": crop[0],
        "cropHigh": crop[1],
        "clipPlane": plane,
    }


def _style(cast: Cast, lens: Lens, length: float, step: float) -> dict[str, Any]:
    grid, look = cast.packed.field.grid, cast.look
    assert cast.occluders is not None
    turn = lens.axes @ grid.direction[:, ::-1]
    depths = (cast.occluders.points - lens.corner) @ lens.axes[2] / length
    nearest, furthest = np.percentile(depths, (1, 70)) if len(depths) else (0, 0)
    return {
        "toViewer": -turn[2],
        "toLight": light_direction(look.light) @ turn,
        "shadowReach": cast.occluders.sigma / grid.spacing[::-1],
        "colourMix": [gain * (look.colour_by == source) for source, gain in _MIXED.items()],
        "depthRange": (nearest, max(furthest, nearest + 1)),
        "fuzziness": look.fuzziness * (look.normals == "posterior"),
        "shadows": look.shadows,
        "opacity": look.opacity,
        "stepVoxels": step,
    }


def _table(cast: Cast, length: float) -> np.ndarray:
    """A cloud's transfer function is the opacity of one voxel, and its table that of one step."""
    opacity = opacity_table(cast.curve)
    if cast.kind == "cloud":
        crossed = length / np.prod(cast.packed.field.grid.spacing) ** (1 / 3)
        opacity = np.sqrt(1 - (1 - np.minimum(cast.look.opacity * opacity, 0.99)) ** crossed)
    return np.column_stack([colour_table(cast.look.colour_map), as_bytes(opacity)])
