"""An off-screen OpenGL window that draws one pane's content at a time, at any size."""

from collections.abc import Callable, Iterable
from itertools import product

import numpy as np
import vtkmodules.vtkRenderingOpenGL2  # noqa: F401  (registers the OpenGL classes)
from PIL import Image
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkUnsignedCharArray
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPolyData
from vtkmodules.vtkRenderingCore import (
    vtkActor,
    vtkLight,
    vtkPolyDataMapper,
    vtkRenderer,
    vtkTexture,
)

from voxbayes.errors import VoxbayesError
from voxbayes_app.render.camera import Lens, Size, axes, light_direction, pixel_size, unproject
from voxbayes_app.render.caster import Caster, Textures, cast_arrays, switches
from voxbayes_app.render.layers import Flat
from voxbayes_app.render.meshes import Mesh
from voxbayes_app.render.picture import Content
from voxbayes_app.render.probe import open_window
from voxbayes_app.render.study import box_corners
from voxbayes_app.scene import Camera

_TILE = 1536  # pixels; bounds the memory and the time of one draw, which drivers limit


class Canvas:
    """Use it from one thread only."""

    def __init__(self) -> None:
        self._window = open_window()
        self._renderer = vtkRenderer()
        self._renderer.GetActiveCamera().ParallelProjectionOn()
        self._renderer.AutomaticLightCreationOff()
        self._key, fill = vtkLight(), vtkLight()
        self._key.SetIntensity(0.7)
        fill.SetLightTypeToHeadlight()
        fill.SetIntensity(0.3)
        self._renderer.AddLight(self._key)
        self._renderer.AddLight(fill)
        self._window.AddRenderer(self._renderer)
        self._textures = Textures(self._window)
        self._casters: dict[tuple[str, ...], Caster] = {}
        self._actors: dict[Mesh | Flat, vtkActor] = {}
        self._arrays: list[np.ndarray] = []

    def keep_only(self, contents: Iterable[Content]) -> None:
        """Free what OpenGL holds for any other content."""
        contents = tuple(contents)
        self._window.MakeCurrent()
        casts = [content.cast for content in contents if content.cast]
        self._arrays = [array for cast in casts for array in cast_arrays(cast).values()]
        self._textures.keep_only(self._arrays)
        shapes = {shape for content in contents for shape in (content.flat, *content.meshes)}
        for shape in self._actors.keys() - shapes:
            self._renderer.RemoveActor(self._actors.pop(shape))

    def draw(
        self,
        content: Content,
        camera: Camera,
        size: Size,
        *,
        transparent: bool = False,
        draft: bool = False,
        each_tile: Callable[[float], None] | None = None,
    ) -> Image.Image:
        """An "RGB" image, or if `transparent` an "RGBa" one, whose colours are times alpha."""
        self._window.MakeCurrent()
        caster = self._arrange(content)
        self._renderer.SetBackground((0, 0, 0) if transparent else content.background)
        self._key.SetPosition(*light_direction(content.light) @ axes(camera))
        near, far = _depth_range(content, camera)
        scale = pixel_size(camera, size)
        whole = Image.new("RGBa" if transparent else "RGB", size)
        tiles = list(product(range(0, size[0], _TILE), range(0, size[1], _TILE)))
        for number, (left, top) in enumerate(tiles):
            if each_tile is not None:
                each_tile(number / len(tiles))
            width, height = min(_TILE, size[0] - left), min(_TILE, size[1] - top)
            centre = unproject(camera, size, (left + width / 2, top + height / 2))
            lens = Lens(centre, axes(camera), (width * scale, height * scale), near, far)
            self._fit((width, height), lens)
            if caster and content.cast:
                caster.aim(content.cast, lens, content.cast.step * (2 if draft else 1))
            self._window.Render()
            if caster and caster.errors:
                raise VoxbayesError(
                    "This OpenGL driver could not run the ray caster. Run `voxbayes doctor`. "
                    f"VTK said: {caster.errors.pop().strip().splitlines()[-1]}"
                )
            whole.paste(self._read((width, height), whole.mode), (left, top))
            self._textures.keep_only(self._arrays)
        return whole

    def close(self) -> None:
        self.keep_only(())
        for caster in self._casters.values():
            caster.close()
        self._window.Finalize()

    def _arrange(self, content: Content) -> Caster | None:
        """Show only this content's props. The others stay, as removing one frees its buffers."""
        shapes: list[Mesh | Flat] = [*filter(None, [content.flat]), *content.meshes]
        for shape in shapes:
            if shape not in self._actors:
                actor = _flat_actor(shape) if isinstance(shape, Flat) else _mesh_actor(shape)
                self._renderer.AddActor(self._actors.setdefault(shape, actor))
        macros = switches(content.cast) if content.cast else ()
        if macros and macros not in self._casters:
            self._casters[macros] = Caster(macros, self._textures)
            self._renderer.AddVolume(self._casters[macros].prop)
        for shape, actor in self._actors.items():
            actor.SetVisibility(shape in shapes)
        for variant, caster in self._casters.items():
            caster.prop.SetVisibility(variant == macros)
        return self._casters.get(macros)

    def _fit(self, size: Size, lens: Lens) -> None:
        """The window only grows, since each resize makes new buffers."""
        held = np.maximum(self._window.GetSize(), size)
        self._window.SetSize(*held.tolist())
        self._renderer.SetViewport(0, 0, *np.divide(size, held))
        camera, (_, up, forward) = self._renderer.GetActiveCamera(), lens.axes
        depth = lens.far - lens.near
        camera.SetPosition(*lens.centre + (lens.near - depth) * forward)
        camera.SetFocalPoint(*lens.centre + lens.far * forward)
        camera.SetViewUp(*up)
        camera.SetParallelScale(lens.extent[1] / 2)
        camera.SetClippingRange(depth, 2 * depth)

    def _read(self, size: Size, mode: str) -> Image.Image:
        data = vtkUnsignedCharArray()
        self._window.GetRGBACharPixelData(0, 0, size[0] - 1, size[1] - 1, 0, data, 0)
        layout = "RGBX" if mode == "RGB" else mode
        return Image.frombytes(mode, size, memoryview(data), "raw", layout, 0, -1)


def _depth_range(content: Content, camera: Camera) -> tuple[float, float]:
    grids = [content.cast and content.cast.packed.field.grid, content.flat and content.flat.grid]
    clouds = [box_corners(grid, None) for grid in grids if grid]
    clouds += [mesh.corners for mesh in content.meshes]
    depths = (np.vstack([*clouds, camera.focus]) - camera.focus) @ camera.forward
    margin = 0.05 * (np.ptp(depths) + max(camera.span))
    return depths.min() - margin, depths.max() + margin


def poly_data(points: np.ndarray, polygons: np.ndarray) -> vtkPolyData:
    data, cells = vtkPolyData(), vtkCellArray()
    cells.SetData(
        polygons.shape[1], numpy_to_vtkIdTypeArray(polygons.ravel().astype(np.int64), True)
    )
    data.points = np.ascontiguousarray(points, np.float32)
    data.SetPolys(cells)
    return data


def _actor(data: vtkPolyData) -> vtkActor:
    mapper, actor = vtkPolyDataMapper(), vtkActor()
    mapper.SetInputData(data)
    actor.SetMapper(mapper)
    return actor


def _mesh_actor(mesh: Mesh) -> vtkActor:
    data = poly_data(mesh.points, mesh.triangles)
    data.GetPointData().SetNormals(numpy_to_vtk(mesh.normals.astype(np.float32), True))
    data.GetPointData().SetScalars(numpy_to_vtk(mesh.colours, True))
    actor = _actor(data)
    surface = actor.GetProperty()
    surface.SetAmbient(0.22)
    surface.SetDiffuse(0.85)
    surface.SetSpecular(0.35)
    surface.SetSpecularPower(25)
    return actor


def _flat_actor(flat: Flat) -> vtkActor:
    data = poly_data(box_corners(flat.grid, None)[4:], np.array([[0, 1, 3, 2]]))
    places = np.array([[0, 0], [1, 0], [0, 1], [1, 1]], np.float32)
    data.GetPointData().SetTCoords(numpy_to_vtk(places, True))
    image, texture = vtkImageData(), vtkTexture()
    image.SetDimensions(*flat.pixels.shape[1::-1], 1)
    image.GetPointData().SetScalars(numpy_to_vtk(flat.pixels.reshape(-1, 3), True))
    texture.SetInputData(image)
    texture.InterpolateOn()
    texture.MipmapOn()
    texture.SetWrap(vtkTexture.ClampToEdge)
    actor = _actor(data)
    actor.SetTexture(texture)
    actor.GetProperty().LightingOff()
    return actor
