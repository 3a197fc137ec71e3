import shutil

import numpy as np
import pytest
from scipy.spatial import ConvexHull

import locum
from locum.benchmark import find_use_case
from locum.command.cases import cases_in
from locum.contracts import Evidence
from locum.geometry import Geometry, mesh_inputs
from locum.ragged import Ragged
from locum.tyre.solid.case.laws import LAWS, Row, contact, force_balance, penetration, symmetry
from locum.tyre.solid.case.plots import describe, plots
from locum.tyre.solid.collect import read_frd
from locum.tyre.solid.quarter import RIM_RADIUS, Part, mesh_quarter


def geometry(points, cells):
    return Geometry(points, np.full(len(cells), 12), np.full(len(cells), 8), cells.ravel())


@pytest.mark.parametrize(("width", "aspect", "deflection"), [(185, 45, 34), (205, 55, 22), (245, 72, 12)])
def test_a_tyre_has_the_size_on_its_sidewall(width, aspect, deflection):
    tyre = mesh_quarter(width, aspect, deflection)
    corner = tyre.points[tyre.cells]

    assert -tyre.points[:, 2].min() == pytest.approx(RIM_RADIUS + aspect / 100 * width, rel=1e-3)
    assert 2 * tyre.points[:, 1].max() == pytest.approx(width, rel=0.01)
    assert (np.linalg.det(corner[:, [1, 3, 4]] - corner[:, :1]) > 0).all()
    assert set(tyre.parts) == set(Part)
    np.testing.assert_equal(tyre.cells, mesh_quarter(200, 50, 20).cells)


def test_results_whose_columns_touch_are_read(tmp_path):
    lines = " -1         1 9.00000E+00", " -4  DISP        4    1", " -1         2-1.50000E+00-2.00000E-01 3.00000E+00"
    (tmp_path / "tyre.frd").write_text("\n".join(lines))

    assert read_frd(tmp_path / "tyre.frd", 2)["DISP"][0][:, :3].tolist() == [[0, 0, 0], [-1.5, -0.2, 3]]


def block(**changes):
    """A 10 mm cube that is squeezed by 2 mm, under 0.5 MPa. It is a quarter of the whole, which carries 200 N."""
    points = np.array([(x, y, z) for z in (0.0, -10) for x, y in [(0, 0), (0, 10), (10, 10), (10, 0)]])
    is_low = points[:, 2] < 0
    fields = {"displacement": np.outer(is_low, [0, 0, 2.0]), "contact_pressure": 0.5 * is_low, "load": 200.0}
    fields |= {"load_curve": np.array([100, 200.0])} | {name: fields[name] + own for name, own in changes.items()}
    inputs = mesh_inputs([geometry(points, np.arange(8)[None])]) | {"deflection": np.array([2.0])}
    return inputs, {name: Ragged.of([own]) if np.size(own) > 2 else np.array([own]) for name, own in fields.items()}


@pytest.mark.parametrize(
    ("changes", "errors"),
    [
        ({}, {}),
        ({"load": 20}, {"force_balance": 0.1}),
        ({"displacement": [0, 0, -0.5]}, {"penetration": 0.25}),
        ({"displacement": [0, 0, 1]}, {"contact": 1}),
        ({"contact_pressure": -0.6, "load": -240}, {"contact": 0.2}),
        ({"displacement": [0, 0.1, 0]}, {"symmetry": 0.05}),
    ],
)
def test_each_law_sees_its_own_fault(changes, errors):
    (inputs, truth), (_, predicted) = block(), block(**changes)
    found = {name: law.check(Evidence(None, inputs, predicted, truth), 0).residual for name, law in LAWS.items()}

    assert found == pytest.approx(dict.fromkeys(LAWS, 0) | errors)


def test_the_report_shows_the_footprint_and_the_curve():
    (inputs, truth), (_, predicted) = block(), block(contact_pressure=0.1)
    described = describe(inputs, predicted, truth)

    assert described["footprint"]["predicted"] == [0.6] * 4
    assert len(plots([{"model": {"name": "$pod$"}, "system": described}])) == 2


@pytest.mark.skipif(not shutil.which("ccx"), reason="CalculiX is not installed")
def test_calculix_carries_the_load_on_about_the_inflation_pressure(tmp_path):
    plan = locum.load_benchmark("tyre-3d")
    design = {"width": 205, "aspect": 55, "pressure": 0.22, "belt_modulus": 5000, "rubber_modulus": 4}
    with cases_in(tmp_path, find_use_case(plan.use_case).program(plan)) as cases:
        case = cases.read(cases(design | {"deflection": 22, "fineness": 0.6}))
    load = float(case.numbers["load"])
    row = Row(case.mesh.geometry, 22, case.mesh.point_data | {"load": load})
    footprint = 4 * ConvexHull(row.moved[row.fields["contact_pressure"] > 0, :2]).volume

    assert 150 < load / 22 < 260  # N/mm, as passenger tyres have
    assert load / footprint == pytest.approx(0.22, rel=0.3)
    assert max(law(row, load) for law in (force_balance, penetration, contact, symmetry)) < 0.01
