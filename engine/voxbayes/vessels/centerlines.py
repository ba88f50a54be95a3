"""The centrelines as SWC and as VTK PolyData."""

from base64 import b64encode
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from voxbayes.vessels.result import Vessels
from voxbayes.vessels.tables import Table, as_text


def stacked(result: Vessels) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The points, radii and fit of all branches, and the row after each branch's last."""
    branches = result.branches
    return (
        np.concatenate([np.empty((0, 3)), *(branch.points for branch in branches)]),
        np.concatenate([[], *(branch.radii for branch in branches)]),
        np.concatenate([[], *(branch.fit for branch in branches)]),
        np.cumsum([len(branch.points) for branch in branches], dtype=np.int64),
    )


def write_swc(path: Path, result: Vessels) -> None:
    """SWC holds only trees, so each loop is cut at the link with the worst fit."""
    points, radii, fit, stops = stacked(result)
    count = len(points)
    end_rows = np.column_stack([stops - np.diff(stops, prepend=0), stops - 1])
    ends = np.array([(branch.start, branch.end) for branch in result.branches], int).reshape(-1, 2)
    # A node is written once, as the first row that reaches it.
    vertices = np.arange(count)
    vertices[end_rows] = end_rows.ravel()[np.unique(ends, return_index=True)[1]][ends]
    rows = np.setdiff1d(np.arange(count), stops - 1)
    at_fork = np.isin(rows, end_rows) | np.isin(
        rows + 1, end_rows
    )  # a cut there would lose the fork
    costs = np.where(at_fork, 0.5, 3 - fit[rows] - fit[rows + 1])
    # An extra vertex, at a cost that only each piece's first row pays, makes the forest one tree.
    nodes = np.unique(vertices[end_rows])
    links = (np.r_[vertices[rows], nodes], np.r_[vertices[rows + 1], np.full(len(nodes), count)])
    graph = sparse.csr_matrix((np.r_[costs, 10 + nodes], links), shape=(count + 1, count + 1))
    order, parents = csgraph.depth_first_order(csgraph.minimum_spanning_tree(graph), count, False)
    order, numbers = order[1:], np.full(count + 1, -1)
    numbers[order] = np.arange(len(order)) + 1
    table = {
        "id": numbers[order],
        "type": np.zeros(len(order), int),
        **dict(zip("xyz", points[order].T, strict=True)),
        "radius": radii[order],
        "parent": numbers[parents[order]],
    }
    header = f"# voxbayes vessel tree\n# SPACE=LPS UNIT={result.grid.unit}\n# {' '.join(table)}\n"
    path.write_text(header + as_text(table, " "), encoding="utf-8")


def write_vtp(path: Path, result: Vessels, branches: Table) -> None:
    """One polyline for each branch, with vmtk's array names. 3D Slicer reads the SPACE field."""
    points, radii, fit, stops = stacked(result)
    numbers = np.arange(len(stops), dtype=np.int32)
    unit = result.grid.unit
    sections = {
        "PointData": {"MaximumInscribedSphereRadius": radii, "GoodnessOfFit": fit},
        "CellData": {
            "CenterlineIds": numbers,
            "GroupIds": numbers,
            "TractIds": 0 * numbers,
            "Blanking": 0 * numbers,
            "Branch": numbers + 1,
            "Length": branches[f"length_{unit}"],
            "Tortuosity": branches["tortuosity"] - 1,  # vmtk counts from 0 for a straight line
        },
        "Points": {"Points": points},
        "Lines": {"connectivity": np.arange(len(points)), "offsets": stops},
    }
    body = "".join(
        f"<{section}>\n{''.join(_array(*item) for item in arrays.items())}</{section}>\n"
        for section, arrays in sections.items()
    )
    fields = "".join(
        f'<Array type="String" Name="{name}" NumberOfTuples="1" format="ascii">'
        f"{' '.join(map(str, text.encode()))} 0</Array>\n"
        for name, text in (("SPACE", "LPS"), ("UNIT", unit))
    )
    path.write_text(
        '<?xml version="1.0"?>\n<VTKFile type="PolyData" version="0.1" byte_order="LittleEndian">\n'
        f"<PolyData>\n<FieldData>\n{fields}</FieldData>\n"
        f'<Piece NumberOfPoints="{len(points)}" NumberOfLines="{len(stops)}">\n{body}</Piece>\n'
        "</PolyData>\n</VTKFile>\n",
        encoding="utf-8",
    )


def _array(name: str, values: np.ndarray) -> str:
    kind, code = ("Float64", "<f8") if values.dtype.kind == "f" else ("Int32", "<i4")
    data = values.astype(code).tobytes()
    text = b64encode(len(data).to_bytes(4, "little") + data).decode()
    layout = f'NumberOfComponents="{3 if values.ndim > 1 else 1}" format="binary"'
    return f'<DataArray type="{kind}" Name="{name}" {layout}>{text}</DataArray>\n'
