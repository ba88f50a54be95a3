"""An off-screen OpenGL window that draws one pane's content at a time, at any size."""

import signal
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import product
from threading import current_thread, main_thread

import numpy as np
from PIL import Image
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkFloatArray, vtkUnsignedCharArray
from vtkmodules.vtkRenderingCore import vtkActor, vtkLight, vtkRenderer

from voxbayes.errors import VoxbayesError
from voxbayes_app.render.camera import Lens, Size, axes, light_direction, pixel_size, unproject
from voxbayes_app.render.caster import Caster, Textures, cast_arrays, switches
from voxbayes_app.render.layers import Cast, Flat
from voxbayes_app.render.meshes import Mesh
from voxbayes_app.render.patches import PATCH
from voxbayes_app.render.picture import Content
from voxbayes_app.render.probe import open_window
from voxbayes_app.render.shapes import shape_actor
from voxbayes_app.render.study import box_corners
from voxbayes_app.scene import Camera, Vector

_TILE = 1280  # pixels; bounds the memory and the time of one draw, which drivers limit


class Canvas:
    """Use it from one thread only."""

    def __init__(self) -> None:
        self._window = open_window()
        self._renderer = vtkRenderer()
        self._renderer.GetActiveCamera().ParallelProjectionOn()
        self._renderer.AutomaticLightCreationOff()
        self._renderer.GetCullers().RemoveAllItems()  # patches are not in the world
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
        meshes = [mesh for content in contents for mesh in content.meshes]
        shapes = {*meshes, *(mesh.draft for mesh in meshes), *(c.flat for c in contents)}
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
        directions, pixel = axes(camera), pixel_size(camera, size)
        self._key.SetPosition(*light_direction(content.light) @ directions)
        near, far = _depth_range(content, camera)
        background = None if transparent else content.background
        whole = Image.new("RGBa" if transparent else "RGB", size, None)
        tiles = list(product(range(0, size[0], _TILE), range(0, size[1], _TILE)))
        for number, (left, top) in enumerate(tiles):
            if each_tile is not None:
                each_tile(number / len(tiles))
            width, height = (
                min(_TILE, -(-rest // PATCH) * PATCH) for rest in (size[0] - left, size[1] - top)
            )
            corner = unproject(camera, size, (left, top + height)) + near * directions[2]
            lens = Lens(corner, directions, (width, height), pixel, far - near)
            tile = self._tile(content, lens, background, draft)
            if tile.size == size:
                return tile
            whole.paste(tile, (left, top))
        return whole

    def close(self) -> None:
        self.keep_only(())
        for caster in self._casters.values():
            caster.actor.GetMapper().RemoveAllObservers()
        self._window.Finalize()

    def _tile(
        self, content: Content, lens: Lens, background: Vector | None, draft: bool
    ) -> Image.Image:
        cast = content.cast
        if cast is None:
            return self._draw_shapes(content, lens, background, draft)
        if not content.meshes:
            return self._draw_cast(cast, lens, background, draft)
        if cast.kind == "projection":  # it has no depth, so it stays behind
            below = self._draw_cast(cast, lens, background, draft)
            above = self._draw_shapes(content, lens, None, draft)
        else:
            below = self._draw_shapes(content, lens, background, draft)
            above = self._draw_cast(cast, lens, None, draft, self._read_depth())
        return Image.alpha_composite(below.convert("RGBA"), above.convert("RGBA")).convert(
            below.mode
        )

    def _draw_shapes(
        self, content: Content, lens: Lens, background: Vector | None, draft: bool
    ) -> Image.Image:
        meshes = [mesh.draft if draft else mesh for mesh in content.meshes]
        shapes: list[Mesh | Flat] = [*filter(None, [content.flat]), *meshes]
        for shape in shapes:
            if shape not in self._actors:
                self._renderer.AddActor(self._actors.setdefault(shape, shape_actor(shape)))
        camera, (width, height) = self._renderer.GetActiveCamera(), lens.size
        middle = lens.corner + np.array([width, height]) @ lens.axes[:2] * lens.pixel / 2
        camera.SetPosition(*middle - lens.depth * lens.axes[2])
        camera.SetFocalPoint(*middle)
        camera.SetViewUp(*lens.axes[1])
        camera.SetParallelScale(height * lens.pixel / 2)
        camera.SetClippingRange(lens.depth, 2 * lens.depth)
        fine = 2 if content.meshes and not draft else 1  # triangles have hard edges
        actors = [self._actors[shape] for shape in shapes]
        return self._render(actors, (fine * width, fine * height), background).reduce(fine)

    def _draw_cast(
        self,
        cast: Cast,
        lens: Lens,
        background: Vector | None,
        draft: bool,
        mesh_depth: np.ndarray | None = None,
    ) -> Image.Image:
        macros = switches(cast, mesh_depth is not None)
        if macros not in self._casters:
            self._casters[macros] = Caster(macros, self._textures)
            self._renderer.AddActor(self._casters[macros].actor)
        caster = self._casters[macros]
        caster.aim(cast, lens, draft, mesh_depth)
        image = self._render([caster.actor], lens.size, background)
        caster.release()
        self._textures.keep_only(self._arrays)
        if caster.failed:
            raise VoxbayesError(
                "This OpenGL driver could not compile the ray caster. Run `voxbayes doctor`."
            )
        return image

    def _render(self, actors: list[vtkActor], size: Size, background: Vector | None) -> Image.Image:
        """Actors are only hidden, and the window only grows, as buffers are slow to make."""
        for actor in (*self._actors.values(), *(c.actor for c in self._casters.values())):
            actor.SetVisibility(actor in actors)
        held = np.maximum(self._window.GetSize(), size)
        self._window.SetSize(*held.tolist())
        self._renderer.SetViewport(0, 0, *np.divide(size, held))
        self._renderer.SetBackground(background or (0, 0, 0))
        with _signals_held():
            self._window.Render()
        data = vtkUnsignedCharArray()
        self._window.GetRGBACharPixelData(0, 0, size[0] - 1, size[1] - 1, 0, data, 0)
        mode, layout = ("RGB", "RGBX") if background else ("RGBa", "RGBa")
        return Image.frombytes(mode, size, vtk_to_numpy(data).data, "raw", layout, 0, -1)

    def _read_depth(self) -> np.ndarray:
        """Of the last draw, from 0 to 1 through its lens, with the bottom row first."""
        (width, height), data = self._renderer.GetSize(), vtkFloatArray()
        self._window.GetZbufferData(0, 0, width - 1, height - 1, data)
        return vtk_to_numpy(data).reshape(height, width)


def _depth_range(content: Content, camera: Camera) -> tuple[float, float]:
    grids = [content.cast and content.cast.packed.field.grid, content.flat and content.flat.grid]
    clouds = [box_corners(grid, None) for grid in grids if grid]
    clouds += [mesh.corners for mesh in content.meshes]
    points = np.vstack(clouds)
    depths = (points - camera.focus) @ camera.forward if len(points) else np.zeros(1)
    margin = 0.05 * np.ptp(points, axis=0).max() if len(points) else 1.0
    return depths.min() - margin, depths.max() + margin


@contextmanager
def _signals_held() -> Iterator[None]:
    """VTK ends the whole process if Ctrl-C reaches an observer, so it waits for the draw."""
    arrived: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _frame: arrived.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
        if callable(signal.getsignal(number)) and current_thread() is main_thread()
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if arrived:
            signal.raise_signal(arrived[0])
