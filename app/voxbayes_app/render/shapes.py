"""Meshes and 2D images as VTK objects."""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
from vtkmodules.vtkCommonCore import vtkPoints
from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkImageData, vtkPolyData
from vtkmodules.vtkRenderingCore import vtkActor, vtkPolyDataMapper, vtkTexture

from voxbayes_app.render.layers import Flat
from voxbayes_app.render.meshes import Mesh
from voxbayes_app.render.study import box_corners


def point_array(rows: np.ndarray) -> vtkPoints:
    points = vtkPoints()
    points.SetData(numpy_to_vtk(np.ascontiguousarray(rows, np.float32), True))
    return points


def cell_array(rows: np.ndarray) -> vtkCellArray:
    cells = vtkCellArray()
    cells.SetData(rows.shape[1], numpy_to_vtkIdTypeArray(rows.ravel().astype(np.int64), True))
    return cells


def poly_data(points: np.ndarray, polygons: np.ndarray) -> vtkPolyData:
    data = vtkPolyData()
    data.SetPoints(point_array(points))
    data.SetPolys(cell_array(polygons))
    return data


def shape_actor(shape: Mesh | Flat) -> vtkActor:
    return _flat_actor(shape) if isinstance(shape, Flat) else _mesh_actor(shape)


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
    image.SetDimensions(flat.grid.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(flat.pixels.reshape(-1, 3), True))
    texture.SetInputData(image)
    texture.InterpolateOn()
    texture.MipmapOn()
    texture.SetWrap(vtkTexture.ClampToEdge)
    actor = _actor(data)
    actor.SetTexture(texture)
    actor.GetProperty().LightingOff()
    return actor
