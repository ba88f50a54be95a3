"""One watertight surface around the union of the tubes, as STL."""

from pathlib import Path

import numpy as np

from voxbayes.threads import over_slabs
from voxbayes.vessels.centerlines import stacked
from voxbayes.vessels.result import Vessels

_FINE_CELLS = 2**22  # a tree in a box this small gets cells finer than its voxels
_THINNEST = 0.87  # cells; a thinner tube could fall between the grid's points and break up
_TRIANGLE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("spare", "<u2")])


def surface(result: Vessels) -> tuple[np.ndarray, np.ndarray]:
    """LPS vertices (n, 3) and triangles (m, 3) that face outward."""
    if not result.branches:
        return np.empty((0, 3), np.float32), np.empty((0, 3), int)
    from voxbayes.vessels.tubes import voxels_near

    points, radii, _, stops = stacked(result)
    axes = np.linalg.qr(result.grid.direction, "complete")[0]
    axes *= -np.linalg.det(axes)  # (z, y, x) of a right-handed frame
    points = points @ axes
    low, high = (points - radii[:, None]).min(axis=0), (points + radii[:, None]).max(axis=0)
    voxel = np.sort(result.grid.spacing)[-2]
    cell = np.clip(np.cbrt(np.prod(high - low) / _FINE_CELLS), voxel / 2, voxel)
    low -= 3 * cell
    shape = tuple(((high - low) / cell + 4).astype(int).tolist())
    tubes = np.column_stack(
        [(points - low) / cell, np.maximum(radii / cell, _THINNEST), np.ones(len(radii))]
    )
    continues = np.ones(len(tubes), bool)
    continues[stops - 1] = False

    depths = np.zeros(shape, np.uint8)
    for voxels, _, outside in voxels_near(tubes, continues, shape, np.ones(3)):
        depths.put(voxels, np.clip(128 - 127 * outside, 0, 255))
    vertices, triangles = _contour(depths, 127.5)
    return (np.einsum("ik,nk->ni", axes, low + cell * vertices[:, ::-1])).astype(
        np.float32
    ), triangles


def _contour(values: np.ndarray, level: float) -> tuple[np.ndarray, np.ndarray]:
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

    image = vtkImageData(dimensions=values.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(values.ravel()))
    contour = vtkFlyingEdges3D(compute_normals=False, compute_scalars=False)
    contour.SetInputData(image)
    contour.SetValue(0, level)
    contour.Update()
    mesh = contour.GetOutput()
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return vtk_to_numpy(mesh.GetPoints().GetData()), triangles


def write_stl(path: Path, result: Vessels) -> None:
    vertices, triangles = surface(result)

    def records(start: int, stop: int) -> np.ndarray:
        rows = np.zeros(stop - start, _TRIANGLE)
        rows["corners"] = corners = vertices.take(triangles[start:stop], axis=0)
        normals = np.cross(corners[:, 1] - corners[:, 0], corners[:, 2] - corners[:, 0])
        rows["normal"] = normals / (np.linalg.norm(normals, axis=1, keepdims=True) + 1e-30)
        return rows

    with path.open("wb") as file:
        file.write(f"voxbayes vessel surface SPACE=LPS UNIT={result.grid.unit}".ljust(80).encode())
        file.write(len(triangles).to_bytes(4, "little"))
        file.writelines(rows.data for rows in over_slabs(records, len(triangles), 2**15))
