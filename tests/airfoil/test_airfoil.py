import json
import shutil
import sys
from contextlib import nullcontext
from importlib.util import find_spec
from types import SimpleNamespace

import numpy as np
import pytest
from airfoil.flows import as_vectors, ring

import locum
from locum.airfoil.case.laws import LAWS
from locum.airfoil.case.plots import describe, plots
from locum.airfoil.collect import at_stations, forces
from locum.airfoil.naca import outline
from locum.benchmark import find_use_case
from locum.command.cases import cases_in
from locum.command.results import RUN_LOG, CaseFiles, Failed
from locum.contracts import Evidence
from locum.geometry import mesh_inputs
from locum.mesh_files import read_mesh
from locum.ragged import Ragged

SHAPE = {"thickness": 0.12, "camber": 0.0, "position": 0.4}


def program():
    plan = locum.load_benchmark("airfoil")
    return find_use_case(plan.use_case).program(plan)


def evidence(mesh, design, predicted, truth):
    """Of one row, in a benchmark whose shape is fixed."""
    system = SimpleNamespace(parameters={name: SimpleNamespace(value=value) for name, value in design.items()})
    inputs = mesh_inputs([mesh]) | {name: np.array([design[name]]) for name in ("angle", "speed")}
    rows = (
        {name: Ragged.of([own]) if name in ("U", "p", "nut") else np.array([own]) for name, own in fields.items()}
        for fields in (predicted, truth)
    )
    return Evidence(system, inputs, *rows)


def errors(evidence):
    return {name: law.check(evidence, 0).residual for name, law in LAWS.items()}


def test_the_digits_give_the_thickness_and_the_camber():
    points = outline(0.12, 0.04, 0.4, 200)
    upper, lower = points[200::-1], points[200:]
    mean_line = (upper + lower) / 2

    assert points[[0, 200, -1]] == pytest.approx([1, 0, 1])
    assert abs(upper - lower).max() == pytest.approx(0.12, rel=1e-3)
    assert mean_line[abs(upper - lower).argmax()].real == pytest.approx(0.3, abs=0.01)
    assert mean_line[mean_line.imag.argmax()] == pytest.approx(0.4 + 0.04j, abs=0.004)


def test_the_sides_of_a_thin_bent_airfoil_are_kept_apart():
    shape = 0.08, 0.06, 0.6
    wall, stations = np.random.default_rng(0).permutation(outline(*shape, 83)[:-1]), outline(*shape, 50)

    np.testing.assert_allclose(at_stations(wall, wall.imag, *shape), stations.imag, atol=1e-4)


@pytest.mark.parametrize(
    ("swing", "residual", "failure"),
    [(0, 1e-6, None), (0.01, 1e-6, "lift_drift"), (2e-4, 1e-6, "drag_drift"), (0, 1e-3, "Initial residual")],
)
def test_a_run_that_ends_without_settling_fails(tmp_path, swing, residual, failure):
    rows = [f"{time} {0.01 + swing * (time == 660)} {1 + swing * (time == 660)}" for time in range(600, 701, 10)]
    (tmp_path / "table").write_text("\n".join(["# Force coefficients", "# Time Cd Cl", "10 5 5", *rows]))
    (tmp_path / "forces.json").write_text(json.dumps(forces(tmp_path / "table")))
    lines = [f"Solving for {name}, Initial residual = {residual}, Final" for name in ("Ux", "Uy", "p", "nuTilda")]
    (tmp_path / RUN_LOG).write_text("\n".join([*lines, "End"]))

    with pytest.raises(Failed, match=failure) if failure else nullcontext():
        CaseFiles(tmp_path).check(locum.load_benchmark("airfoil").system.solver.converged)


def still_air(**changes):
    """Around NACA 0012, in a wind of 2 m/s. The pressure falls with height, which lifts it by its area of 0.0817."""
    wall = outline(*SHAPE.values(), 50)
    mesh = ring(np.array([wall[:-1], 3 * wall[:-1] - 0.6]))
    is_outer = np.arange(200) >= 100
    truth = {"U": np.outer(is_outer, [1e-9, 0]), "p": -2 * mesh.points[:, 1], "nut": np.ones(200)}
    truth |= {"surface_pressure": -wall.imag, "lift": 0.0817, "drag": 0.01}
    changes = {name: own(mesh.points) if callable(own) else own for name, own in changes.items()}
    predicted = truth | {name: truth[name] + own for name, own in changes.items()}
    return evidence(mesh, SHAPE | {"angle": 0.0, "speed": 2.0}, predicted, truth)


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {}),
        ({"U": [0.3, 0.4]}, {"no_slip": 0.25}),
        ({"p": 3, "surface_pressure": 1.5}, {"total_pressure": 0.5}),
        ({"nut": -1.2}, {"viscosity_positive": 0.2}),
        ({"surface_pressure": 0.1}, {"wall_pressure": 0.1}),
        ({"lift": 0.05}, {"lift_balance": 0.05}),
    ],
)
def test_each_law_sees_its_own_fault(changes, expected):
    assert errors(still_air(**changes)) == pytest.approx(dict.fromkeys(LAWS, 0) | expected, abs=2e-4)


def test_a_source_breaks_the_mass_balance_and_a_whirl_does_not():
    source, whirl = still_air(U=lambda points: points), still_air(U=lambda points: as_vectors(points @ [1j, -1]))

    assert errors(source)["mass_balance"] > 0.005
    assert errors(whirl)["mass_balance"] < 1e-8


def test_a_value_that_is_not_finite_breaks_every_law():
    broken = still_air(**dict.fromkeys(["U", "p", "nut", "surface_pressure", "lift"], np.nan))

    assert all(law.check(broken, 1).violations == 1 for law in LAWS.values())


def test_the_report_shows_the_surface_pressure_and_the_polar():
    described = describe(*still_air(drag=0.002))

    assert described["polar"] == {"true": [[0.01], [0.0817]], "predicted": [[0.012], [0.0817]]}
    assert len(plots([{"model": {"name": "$pod$"}, "system": described}])) == 2


@pytest.mark.parametrize(("gmsh", "advice"), [(None, r"pip install .*airfoil"), (object(), "conda-forge openfoam")])
def test_what_is_missing_gives_its_install_command(monkeypatch, tmp_path, gmsh, advice):
    monkeypatch.setitem(sys.modules, "gmsh", gmsh)
    monkeypatch.setenv("PATH", str(tmp_path))

    with pytest.raises(locum.LocumError, match=advice):
        program()


@pytest.mark.skipif(not (shutil.which("simpleFoam") and find_spec("gmsh")), reason="OpenFOAM or Gmsh is not installed")
def test_openfoam_gives_the_lift_that_ladson_measured(tmp_path):
    design = SHAPE | {"angle": 4.04, "speed": 93.6, "fineness": 0.6}
    with cases_in(tmp_path, program()) as cases:
        outcome = cases(design)
        case = cases.read(outcome)
    fields = dict(case.numbers) | dict(case.mesh.point_data)

    assert fields["lift"] == pytest.approx(0.4316, rel=0.05)
    assert 0.00823 < fields["drag"] < 0.014  # a coarse mesh adds to the measured drag
    assert fields["surface_pressure"].max() == pytest.approx(1, abs=0.1)
    assert max(errors(evidence(case.mesh.geometry, design, fields, fields)).values()) < 0.01
    np.testing.assert_equal(read_mesh(outcome.folder / "mesh.vtu").geometry.points, case.mesh.geometry.points)
