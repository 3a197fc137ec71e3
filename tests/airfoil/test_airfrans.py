import json

import meshio
import numpy as np
import pytest
from airfoil.flows import as_vectors, cylinder, ring
from typer.testing import CliRunner

import locum
from locum.airfoil.airfrans import VISCOSITY, parameters
from locum.cli import app

NAMES = [f"airFoil2D_SST_{31.5 + k}_{k - 4.25}_{'2.5_4.0' if k % 2 else '2.0_6.0_1.0'}_12.5" for k in range(8)]
LISTS = {"full_train": NAMES[:6], "full_test": NAMES[6:], "scarce_train": NAMES[:3]}
LISTS |= {"reynolds_train": NAMES[1:7], "reynolds_test": NAMES[::7], "aoa_train": NAMES[3:], "aoa_test": NAMES[:3]}


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "Dataset"
    for k, name in enumerate(NAMES):
        points, velocity, pressure = cylinder(31.5 + k, k - 4.25, 64 + k)
        mesh, vectors = ring(points), np.insert(as_vectors(velocity), 2, 0, axis=1)
        fields = {
            "U": vectors,
            "p": pressure.ravel(),
            "nut": abs(velocity).ravel(),
            "implicit_distance": -abs(points).ravel(),
        }
        flow = meshio.Mesh(np.insert(mesh.points, 2, 0.5, axis=1), {"quad": mesh.cell_nodes.reshape(-1, 4)}, fields)
        (root / name).mkdir(parents=True)
        flow.write(root / name / f"{name}_internal.vtu")
    (root / "manifest.json").write_text(json.dumps(LISTS))
    return root


def test_a_name_gives_the_wind_and_the_digits_of_either_series():
    four, five = parameters(NAMES[1]), parameters(NAMES[0])

    assert list(four.values()) == pytest.approx([32.5, -3.25, 0.125, 0.025, 0, 0.4, 0])
    assert list(five.values()) == pytest.approx([31.5, -4.25, 0.125, 0, 0.3, 0.3, 1])


@pytest.mark.filterwarnings("ignore::locum.errors.LocumWarning")
@pytest.mark.parametrize(
    ("task", "split", "held_out", "count"),
    [
        ("full", "test", [6, 7], 8),
        ("scarce", "test", [6, 7], 5),
        ("reynolds", "ood", [0, 7], 8),
        ("aoa", "ood", [0, 1, 2], 8),
    ],
)
def test_each_task_keeps_its_own_test_cases(folder, task, split, held_out, count):
    data = locum.import_airfrans(folder, folder.parent / "data", task)
    rows = data[split]

    assert list(rows["speed"][:] - 31.5) == held_out
    assert sum(map(len, data.manifest.provenance["cases"].values())) == count
    assert rows["points"][0].shape == (4 * (64 + held_out[0]), 2)
    np.testing.assert_allclose(rows["lift"], np.pi / 4, rtol=0.003)
    np.testing.assert_allclose(rows["drag"], np.pi / 40 + 200 * np.pi * VISCOSITY, rtol=0.003)


def test_faulty_cases_are_named_together_and_can_be_skipped(folder):
    out, (missing, damaged) = folder.parent / "data", (folder / name / f"{name}_internal.vtu" for name in NAMES[:2])
    missing.unlink()
    damaged.write_text("<VTK")
    with pytest.raises(locum.LocumError, match=f"(?s){NAMES[0]}.*{NAMES[1]}.*Nothing was written"):
        locum.import_airfrans(folder, out)
    result = CliRunner().invoke(app, ["import", str(folder), "--airfrans", "full", "--skip-faulty", "--out", str(out)])

    assert result.exit_code == 0, result.output
    assert locum.open_dataset(out)["train"].rows == 3


@pytest.mark.parametrize(
    ("manifest", "task", "message"),
    [
        (None, "full", "There is no .*manifest.json"),
        ("{", "full", "damaged"),
        ("{}", "aoa", "no cases under 'aoa_train'"),
        ('{"full_train": ["../a_b_1_2_3_4_5"]}', "full", "a case is named as in"),
        ("{}", "scarse", "scarce"),
    ],
)
def test_a_wrong_folder_or_task_is_refused(tmp_path, manifest, task, message):
    if manifest:
        (tmp_path / "manifest.json").write_text(manifest)

    with pytest.raises(locum.LocumError, match=message):
        locum.import_airfrans(tmp_path, tmp_path / "data", task)
