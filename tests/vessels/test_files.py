"""The result folder, read with other programs' readers."""

import csv
import json
from dataclasses import asdict, replace

import numpy as np
import pytest
import SimpleITK as sitk
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkIOGeometry import vtkSTLReader
from vtkmodules.vtkIOXML import vtkXMLPolyDataReader

from vessels import tube_phantoms as phantoms
from voxbayes import Volume, VoxbayesError, fit_vessels
from voxbayes.vessels.store import load_vessels, save_vessels

GRID = phantoms.oblique_grid()
FLAT = phantoms.oblique_grid((120, 150), (0.25, 0.2))
MIRRORED = replace(GRID, direction=GRID.direction * (1, 1, -1))


def ring_with_tail(grid):
    ring = phantoms.circle(grid, 7)
    tail = np.linspace(ring[150], 2 * ring[150] - ring.mean(axis=0), 100)
    return phantoms.tubes_scan(grid, (ring, 1.1), (tail, 0.7))


@pytest.fixture(scope="module", params=[GRID, MIRRORED, FLAT], ids=["3D", "mirrored", "2D"])
def saved(request, tmp_path_factory):
    result, folder = fit_vessels(ring_with_tail(request.param)), tmp_path_factory.mktemp("tree")
    save_vessels(result, folder)
    assert (len(result.branches), result.loops) == (2, 1)
    return result, folder


def read(reader, path):
    reader.SetFileName(str(path))
    reader.Update()
    return reader.GetOutput()


def test_a_result_comes_back_exactly(saved):
    result, folder = saved
    loaded = load_vessels(folder)
    assert loaded.polarity == result.polarity and loaded.run["model"] == result.run["model"]
    pairs = [(loaded.grid, result.grid), (loaded.features, result.features)]
    for got, expected in (*pairs, *zip(loaded.branches, result.branches, strict=True)):
        np.testing.assert_equal(asdict(got), asdict(expected))
    for name in ("mask", "reconstruction", "nodes"):
        np.testing.assert_array_equal(getattr(loaded, name), getattr(result, name))


def test_the_mask_lies_on_the_centreline_for_itk(tmp_path):
    result = fit_vessels(ring_with_tail(GRID))
    save_vessels(result, tmp_path)
    mask = sitk.ReadImage(tmp_path / "mask.nrrd")
    for point in np.loadtxt(tmp_path / "tree.swc")[:, 2:5]:
        assert mask[mask.TransformPhysicalPointToIndex(point.tolist())] == 1


def test_the_swc_is_one_tree_with_the_loop_cut_once(saved):
    result, folder = saved
    table = np.loadtxt(folder / "tree.swc")
    numbers, parents = table[:, 0], table[:, 6].astype(int)
    assert (numbers == np.arange(len(table)) + 1).all() and (parents < numbers).all()
    assert (parents == -1).sum() == 1
    steps = np.linalg.norm(table[1:, 2:5] - table[parents[1:] - 1, 2:5], axis=1)
    assert 0 < result.length - steps.sum() < 1
    assert np.bincount(np.r_[parents[1:], numbers[1:].astype(int)]).max() == 3


def test_vtk_reads_the_centrelines(saved):
    result, folder = saved
    lines = read(vtkXMLPolyDataReader(), folder / "centerlines.vtp")
    assert lines.GetFieldData().GetAbstractArray("SPACE").GetValue(0) == "LPS"
    radii = vtk_to_numpy(lines.GetPointData().GetArray("MaximumInscribedSphereRadius"))
    assert (radii == np.concatenate([branch.radii for branch in result.branches])).all()
    assert vtk_to_numpy(lines.GetCellData().GetArray("CenterlineIds")).tolist() == [0, 1]
    for number, branch in enumerate(result.branches):
        assert (vtk_to_numpy(lines.GetCell(number).GetPoints().GetData()) == branch.points).all()


def test_the_surface_is_watertight_and_encloses_the_tubes(saved):
    result, folder = saved
    mesh = read(vtkSTLReader(), folder / "surface.stl")
    points = vtk_to_numpy(mesh.GetPoints().GetData()).astype(float)
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    edges = np.stack([triangles, np.roll(triangles, 1, axis=1)], axis=-1).reshape(-1, 2)
    forward, backward = (np.sort(edges @ key) for key in ((len(points), 1), (1, len(points))))
    assert (np.diff(forward) > 0).all() and (forward == backward).all()
    assert len(points) - len(edges) // 2 + len(triangles) == 0  # a torus
    volume = np.linalg.det(points[triangles]).sum() / 6  # positive if the triangles face outward
    assert volume == pytest.approx(sum(branch.volume for branch in result.branches), rel=0.05)
    ring = max(result.branches, key=lambda branch: branch.length)
    assert np.median(phantoms.distances(points, ring.points)) == pytest.approx(1.1, abs=0.08)


def test_the_tables_hold_the_true_measures(saved):
    result, folder = saved
    with (folder / "branches.csv").open() as file:
        tail, ring = sorted(csv.DictReader(file), key=lambda row: float(row["length_mm"]))
    assert float(ring["length_mm"]) == pytest.approx(14 * np.pi, rel=0.02)
    assert float(ring["volume_mm3"]) == pytest.approx(14 * np.pi**2 * 1.1**2, rel=0.1)
    assert ring["tortuosity"] == "" and ring["start_node"] == ring["end_node"]
    assert float(tail["tortuosity"]) == pytest.approx(1, abs=0.01)
    assert (
        float(tail["min_radius_mm"])
        <= float(tail["mean_radius_mm"])
        <= float(tail["max_radius_mm"])
    )
    assert float(ring["goodness_of_fit"]) > 0.9
    with (folder / "features.csv").open() as file:
        classes = [row["class"] for row in csv.DictReader(file)]
    assert len(classes) == result.run["model"]["kept"] and classes.count("line") > len(classes) / 2


def test_an_empty_result_has_every_file_and_says_so(tmp_path):
    save_vessels(fit_vessels(Volume(np.zeros((9, 10, 11)))), tmp_path)
    assert json.loads((tmp_path / "run.json").read_text())["summary"] == "No vessels were found."
    assert "length_voxel" in (tmp_path / "branches.csv").read_text()
    assert (tmp_path / "surface.stl").stat().st_size == 84
    assert read(vtkXMLPolyDataReader(), tmp_path / "centerlines.vtp").GetNumberOfCells() == 0
    assert not load_vessels(tmp_path).branches


@pytest.mark.parametrize("name", ["model.npz", "mask.nrrd"])
def test_a_damaged_folder_is_refused(saved, tmp_path, name):
    save_vessels(saved[0], tmp_path)
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:300])
    with pytest.raises(VoxbayesError, match="damaged"):
        load_vessels(tmp_path)
