"""The boundary as one layer of triangles, whose points carry its uncertainty."""

from pathlib import Path
from threading import Event
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.spatial import KDTree
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkStringArray
from vtkmodules.vtkCommonDataModel import vtkPolyData
from vtkmodules.vtkFiltersCore import vtkOrientPolyData
from vtkmodules.vtkIOGeometry import vtkSTLWriter
from vtkmodules.vtkIOLegacy import vtkPolyDataWriter
from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

from voxbayes.errors import VoxbayesError
from voxbayes.io.output import AnyPath
from voxbayes.progress import Progress, Reporter
from voxbayes.threads import thread_count
from voxbayes_app.render import MESH_SUFFIXES
from voxbayes_app.render.colours import colour_table, least_visible, surface_shares
from voxbayes_app.render.cuts import is_kept
from voxbayes_app.render.layers import shown_sites
from voxbayes_app.render.shapes import poly_data
from voxbayes_app.render.study import Study, complete, part_of
from voxbayes_app.render.targets import staged_export
from voxbayes_app.scene import Scene

if TYPE_CHECKING:
    from voxbayes import Boundaries

_NEIGHBOURS = 6
_REACH = 0.95  # voxels from a site within which the surface may pass


def save_boundary_mesh(
    study: Study,
    scene: Scene,
    path: AnyPath,
    *,
    overwrite: bool = False,
    progress: Progress | None = None,
    cancel: Event | None = None,
) -> None:
    """Write the sheets that the scene's transfer function and cuts leave, in LPS.

    A .vtp, .vtk or .ply file holds the posterior at each point; an .stl file only the shape.
    """
    if study.grid.ndim == 2:
        raise VoxbayesError("A 2D image has boundary lines but no surface to write as a mesh.")
    with staged_export(path, MESH_SUFFIXES, scene, overwrite) as new:
        done = complete(
            study, scene, jobs=["boundaries"], progress=part_of(progress, 0, 0.6), cancel=cancel
        )
        if (result := done.boundaries) is None:
            raise VoxbayesError("This result folder holds no boundaries. Open the scan itself.")
        report = Reporter(progress, cancel)
        report("Meshing", 0.6)
        least = (least_visible(scene.look.probability) - 1) / 255
        chosen = np.flatnonzero(shown_sites(done, scene, least))
        points, triangles, sites = boundary_mesh(result, chosen)
        triangles = triangles[is_kept(points, scene.cuts, study.grid)[triangles].all(axis=1)]
        if not len(triangles):
            raise VoxbayesError(
                "No boundary is visible in this scene, so there is no mesh to write."
            )
        used, renumbered = np.unique(triangles, return_inverse=True)
        values = {
            "boundary_mean": result.site_mean[sites[used]],
            "boundary_std": result.site_std[sites[used]],
            "normal_std_degrees": result.site_normal_std[sites[used]],
            "disagreement": result.site_disagreement[sites[used]],
        }
        mean, _, spread, disagreement = values.values()
        shares = surface_shares(scene.look, mean, spread, disagreement)
        colours = colour_table(scene.look.colour_map)[shares]
        report("Writing", 0.9)
        mesh = _oriented(points[used], renumbered.reshape(-1, 3))
        _write(new, mesh, values, colours, f"SPACE=LPS UNIT={study.grid.unit}")


def boundary_mesh(
    result: "Boundaries", chosen: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """LPS points, triangles, and the nearest site to each point, for the `chosen` rows of sites.

    Surface nets over the signed distance to the sites' planes. A sheet has no inside, so the sign
    is only compared between neighbours, after turning their normals to agree.
    """
    grid = result.grid
    if len(chosen) < _NEIGHBOURS:
        return np.empty((0, 3)), np.empty((0, 3), int), np.empty(0, int)
    index = np.column_stack(np.unravel_index(result.sites[chosen], grid.shape))
    normals = result.site_normal[chosen] @ grid.direction
    centres = index + normals * result.site_offset[chosen, None] / grid.spacing
    slopes = normals * grid.spacing
    slopes /= np.linalg.norm(slopes, axis=1, keepdims=True)
    tree = KDTree(centres)

    padded = np.array(grid.shape) + 4  # so that no neighbour wraps around
    strides = np.array([padded[1] * padded[2], padded[2], 1])
    band = np.ravel_multi_index((index + 2).T, tuple(padded))
    for stride in strides:
        band = np.sort(band[:, None] + (-stride, 0, stride), axis=None)
        band = band[np.diff(band, prepend=-1) > 0]  # np.unique hashes, which is far slower
    voxels = np.column_stack(np.unravel_index(band, tuple(padded))) - 2
    apart, nearest = tree.query(voxels, _NEIGHBOURS, workers=thread_count())
    facing, heights, total = slopes[nearest[:, 0]], np.zeros(len(band)), np.zeros(len(band))
    for column, distance in zip(nearest.T, apart.T, strict=True):
        weight = np.exp(apart[:, 0] ** 2 - distance**2)
        sign = np.sign(np.einsum("ij,ij->i", slopes[column], facing))
        heights += weight * sign * np.einsum("ij,ij->i", voxels - centres[column], slopes[column])
        total += weight
    heights /= total

    crossings, quads = [], []
    for axis, stride in enumerate(strides):
        there = np.minimum(np.searchsorted(band, band + stride), len(band) - 1)
        beyond = heights[there] * np.sign(np.einsum("ij,ij->i", facing, facing[there]))
        crossed = (band[there] == band + stride) & ((heights > 0) != (beyond > 0))
        here = np.flatnonzero(crossed & (np.abs(heights - beyond) < 1.5))
        points = voxels[here].astype(float)
        points[:, axis] += heights[here] / (heights[here] - beyond[here])
        close = tree.query(points, workers=thread_count())[0] < _REACH
        a, b = np.delete(strides, axis)
        crossings.append(points[close])
        quads.append(band[here[close], None] - (0, a, a + b, b))  # the four cells around the edge

    cells, corners = np.unique(np.concatenate(quads).ravel(), return_inverse=True)
    shared = np.repeat(np.concatenate(crossings), 4, axis=0)
    sums = [np.bincount(corners, shared[:, axis], len(cells)) for axis in range(3)]
    points = np.column_stack(sums) / np.bincount(corners, minlength=len(cells))[:, None]
    triangles = corners.reshape(-1, 4)[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
    return grid.to_world(points), triangles, chosen[tree.query(points, workers=thread_count())[1]]


def _oriented(points: np.ndarray, triangles: np.ndarray) -> vtkPolyData:
    """Wind neighbouring triangles alike, so that other programs shade them smoothly."""
    orient = vtkOrientPolyData()
    orient.SetInputData(poly_data(points, triangles))
    orient.ConsistencyOn()
    orient.Update()
    return orient.GetOutput()


def _write(
    path: Path, mesh: vtkPolyData, values: dict[str, np.ndarray], colours: np.ndarray, header: str
) -> None:
    suffix = path.suffix.lower()
    if suffix == ".ply":  # VTK's writer would drop the values
        _write_ply(path, mesh, values, colours, header)
        return
    for name, array in {**values, "colour": colours}.items():
        column = numpy_to_vtk(array, True)
        column.SetName(name)
        mesh.GetPointData().AddArray(column)
    mesh.GetPointData().SetActiveScalars("boundary_mean")
    for name, value in (setting.split("=") for setting in header.split()):
        text = vtkStringArray()
        text.SetName(name)
        text.InsertNextValue(value)
        mesh.GetFieldData().AddArray(text)
    writer: Any = {".vtp": vtkXMLPolyDataWriter, ".vtk": vtkPolyDataWriter, ".stl": vtkSTLWriter}[
        suffix
    ]()
    if suffix == ".vtp":
        writer.SetCompressionLevel(1)
    else:
        writer.SetHeader(f"voxbayes boundary {header}")
        writer.SetFileTypeToBinary()
    writer.SetInputData(mesh)
    writer.SetFileName(str(path))
    if not writer.Write() or writer.GetErrorCode():
        raise OSError("the disk refused the mesh")


def _write_ply(
    path: Path, mesh: vtkPolyData, values: dict[str, np.ndarray], colours: np.ndarray, header: str
) -> None:
    points = vtk_to_numpy(mesh.GetPoints().GetData())
    floats = dict(zip("xyz", points.T, strict=True)) | values
    channels = dict(zip(("red", "green", "blue"), colours.T, strict=True))
    vertices = np.rec.fromarrays([*(a.astype("<f4") for a in floats.values()), *channels.values()])
    faces = np.empty(mesh.GetNumberOfPolys(), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"] = 3
    faces["corners"] = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    lines = [
        "ply",
        "format binary_little_endian 1.0",
        f"comment {header}",
        f"element vertex {len(vertices)}",
        *(f"property float {name}" for name in floats),
        *(f"property uchar {name}" for name in channels),
        f"element face {len(faces)}",
        "property list uchar int vertex_indices",
        "end_header\n",
    ]
    path.write_bytes("\n".join(lines).encode() + vertices.tobytes() + faces.tobytes())
