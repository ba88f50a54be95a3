"""raycast.frag inside VTK's volume mapper.

The mapper draws a box, hands over the depth of the meshes and blends the result. The textures and
the whole fragment shader are ours, because VTK can shade only by its own central differences.
"""

from importlib.resources import files
from typing import Any

import numpy as np
from vtkmodules.vtkCommonCore import VTK_FLOAT, VTK_UNSIGNED_CHAR
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkRenderingCore import vtkVolume
from vtkmodules.vtkRenderingOpenGL2 import vtkOpenGLRenderWindow, vtkTextureObject
from vtkmodules.vtkRenderingVolumeOpenGL2 import vtkOpenGLGPUVolumeRayCastMapper

from voxbayes.errors import VoxbayesError
from voxbayes_app.render.camera import Lens, light_direction
from voxbayes_app.render.colours import colour_table, opacity_table
from voxbayes_app.render.layers import Cast

SHADER = files(__package__).joinpath("raycast.frag").read_text(encoding="utf-8")
_UNPACK_ALIGNMENT = 0x0CF5
_MIXED = ("deviation", "normal_deviation", "disagreement", "depth")
_CLOUD_DEPTH = 1.0  # the voxels of a cloud that have the transfer function's opacity


def switches(cast: Cast) -> tuple[str, ...]:
    """The macros that choose the parts of the shader that a cast needs."""
    field = cast.packed.field
    wanted = {
        cast.kind.upper(): True,
        "NORMALS": field.attributes is not None,
        "DISAGREEMENT": field.disagreement is not None,
        "SHADOWS": cast.occluders is not None and cast.look.shadows > 0,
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
        texture = vtkTextureObject()
        texture.SetContext(self._window)
        for set_wrap in (texture.SetWrapS, texture.SetWrapT, texture.SetWrapR):
            set_wrap(vtkTextureObject.ClampToEdge)
        for set_filter in (texture.SetMinificationFilter, texture.SetMagnificationFilter):
            set_filter(vtkTextureObject.Linear if smooth else vtkTextureObject.Nearest)
        self._window.GetState().vtkglPixelStorei(_UNPACK_ALIGNMENT, 1)
        if array.dtype == np.float32:
            made = texture.Create2DFromRaw(*array.shape[1::-1], 4, VTK_FLOAT, array)
        else:
            channels = array.shape[3] if array.ndim == 4 else 1
            made = texture.Create3DFromRaw(*array.shape[2::-1], channels, VTK_UNSIGNED_CHAR, array)
        if not made:
            raise VoxbayesError(
                f"OpenGL cannot hold a texture of shape {array.shape}. Crop or downsample the scan."
            )
        return texture


class Caster:
    """One variant of the shader, as a prop for a renderer."""

    def __init__(self, macros: tuple[str, ...], textures: Textures) -> None:
        self._textures = textures
        self._bound: list[vtkTextureObject] = []
        self.errors: list[str] = []
        cube = vtkImageData()
        cube.SetDimensions(2, 2, 2)
        cube.AllocateScalars(VTK_UNSIGNED_CHAR, 1)
        cube.GetPointData().GetScalars().Fill(0)
        mapper = vtkOpenGLGPUVolumeRayCastMapper()
        mapper.SetInputData(cube)
        mapper.AutoAdjustSampleDistancesOff()
        # Not UpdateShaderEvent, which is left out of a frame that rebuilds the shader.
        mapper.AddObserver("VolumeMapperRenderStartEvent", self._bind)
        mapper.AddObserver("VolumeMapperRenderEndEvent", self._unbind)
        mapper.AddObserver("ErrorEvent", self._note_error)
        self.prop = vtkVolume()
        self.prop.SetMapper(mapper)
        self.prop.GetShaderProperty().SetFragmentShaderCode(shader_source(macros))
        self._uniforms = self.prop.GetShaderProperty().GetFragmentCustomUniforms()
        self._samplers: dict[str, vtkTextureObject] = {}

    def aim(self, cast: Cast, lens: Lens, step: float) -> None:
        """Set up the next frame, with samples `step` voxels apart. The context must be current."""
        grid = cast.packed.field.grid
        edges = (grid.direction * grid.spacing * grid.shape).T
        start = grid.to_world([-0.5] * 3)
        if np.linalg.det(edges) < 0:  # VTK culls the faces of a mirrored box
            edges = edges[::-1]
        matrix = vtkMatrix4x4()
        matrix.DeepCopy(
            np.vstack([np.column_stack([*edges, start]), (0, 0, 0, 1)]).ravel().tolist()
        )
        self.prop.SetUserMatrix(matrix)

        uniforms, tables = _uniforms(cast, lens, step)
        for name, value in uniforms.items():
            numbers = np.atleast_1d(value).tolist()
            setter = getattr(
                self._uniforms, f"SetUniform{len(numbers) if len(numbers) > 1 else ''}f"
            )
            setter(name, numbers if len(numbers) > 1 else numbers[0])
        arrays = {**cast_arrays(cast), **({} if tables is None else {"tables": tables})}
        self._samplers = {
            name: self._textures.get(array, name not in ("blocks", "attributes", "tables"))
            for name, array in arrays.items()
        }

    def close(self) -> None:
        self.prop.GetMapper().RemoveAllObservers()
        self._samplers = {}

    def _bind(self, *_: object) -> None:
        for name, texture in self._samplers.items():
            texture.Activate()
            self._uniforms.SetUniformi(name, texture.GetTextureUnit())

    def _unbind(self, *_: object) -> None:
        for texture in self._samplers.values():
            texture.Deactivate()

    def _note_error(self, _caller: object, _event: str, message: str) -> None:
        self.errors.append(message)

    _note_error.CallDataType = "string0"  # type: ignore[attr-defined]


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


def _uniforms(cast: Cast, lens: Lens, step: float) -> tuple[dict[str, Any], np.ndarray | None]:
    grid, look = cast.packed.field.grid, cast.look
    turn, spacing = grid.direction[:, ::-1], grid.spacing[::-1]

    def voxels(points: Any) -> np.ndarray:
        return grid.to_index(points)[..., ::-1] + 0.5

    right, up, forward = lens.axes
    heading = forward @ turn / spacing
    length = step / np.linalg.norm(heading)
    stride = heading * length
    stride[np.abs(stride) < 1e-6] = 1e-6  # the shader divides by it
    width, height = lens.extent
    near = lens.centre + lens.near * forward
    crop = np.array([np.zeros(3), grid.shape[::-1]])
    if cast.crop is not None:
        crop = np.clip(np.sort(voxels(cast.crop), axis=0), *crop)
    plane = np.array([0.0, 0.0, 0.0, -1.0])
    if cast.plane is not None:
        normal = np.array(cast.plane.normal) @ turn * spacing
        plane = np.append(normal, -normal @ voxels(cast.plane.point)) / np.linalg.norm(normal)
    uniforms = {
        "corner": voxels(near - (width * right + height * up) / 2),
        "across": width * right @ turn / spacing,
        "upward": height * up @ turn / spacing,
        "stride": stride,
        "lastStep": (lens.far - lens.near) / length,
        "cropLow": crop[0],
        "cropHigh": crop[1],
        "clipPlane": plane,
    }
    if cast.occluders is None:
        return uniforms, None

    depths = (cast.occluders.points - near) @ forward / length
    nearest, furthest = np.percentile(depths, (1, 80)) if len(depths) else (0, 0)
    sheets = cast.kind == "sheets"
    uniforms |= {
        "toViewer": -forward @ turn,
        "toLight": light_direction(look.light) @ lens.axes @ turn,
        "colourMix": [float(look.colour_by == source) for source in _MIXED],
        "depthRange": (nearest, max(furthest, nearest + 1)),
        "style": (look.fuzziness * (look.normals == "posterior"), look.shadows, look.opacity, step),
    }
    if look.shadows > 0:
        uniforms["shadowReach"] = cast.occluders.sigma / spacing
    tables = np.zeros((2, 256, 4), np.float32)
    tables[1, :, :3] = colour_table(look.colour_map) / 255
    tables[0, :, 3] = opacity = opacity_table(cast.curve)
    if not sheets:
        crossed = length / np.prod(spacing) ** (1 / 3) / _CLOUD_DEPTH
        tables[0, :, 3] = 1 - (1 - np.minimum(look.opacity * opacity, 0.99)) ** crossed
    return uniforms, tables
