import json
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from locum.errors import LocumError
from locum.grid.readers import read_network, read_series
from locum.grid.readers.sources import locate

ENVIRONMENTS = ["l2rpn_case14_sandbox", "l2rpn_neurips_2020_track1", "l2rpn_idf_2023"]


@pytest.mark.parametrize("name", ENVIRONMENTS)
def test_an_environment_agrees_with_its_published_description(reference, name):
    known = json.loads((reference / "grid" / name / "grid_description.json").read_text())
    network = read_network(name)
    lines, generators, loads, layout = network.lines, network.generators, network.loads, network.layout

    exact = {
        "sn_mva": network.base_mva,
        "sub_vn_kv": network.buses.kv,
        "sub_info": np.bincount(layout.substation),
        "slack_gen": np.flatnonzero(generators.is_slack),
        "thermal_limit_a": lines.limit_a_or,
        **{"name_line": lines.names, "name_gen": generators.names, "name_load": loads.names},
        **{"line_or_to_subid": lines.origin, "line_or_pos_topo_vect": layout.line_or},
        **{"line_ex_to_subid": lines.end, "line_ex_pos_topo_vect": layout.line_ex},
        **{"gen_to_subid": generators.bus, "gen_pos_topo_vect": layout.generator},
        **{"load_to_subid": loads.bus, "load_pos_topo_vect": layout.load},
    }
    for key, ours in exact.items():
        np.testing.assert_array_equal(ours, known[key], err_msg=key)
    charging = np.array(known["h_pu_real"]) + 1j * np.array(known["h_pu_imag"])
    np.testing.assert_allclose([lines.r, lines.x], [known["r_pu"], known["x_pu"]], rtol=1e-9, atol=1e-15)
    np.testing.assert_allclose([lines.shunt_or, lines.shunt_ex], [0.5j * charging] * 2, rtol=1e-9)
    np.testing.assert_allclose(lines.tap, np.array(known["ratio"]) ** np.where(known["tap_on_origin"], 1, -1))
    for area, members in enumerate(known.get("lines_by_area") or []):
        assert np.flatnonzero(lines.area == area).tolist() == members


def test_storage_is_idle_and_a_missing_table_means_the_grids_own_set_points():
    network = read_network("l2rpn_idf_2023")
    series = read_series("l2rpn_idf_2023", network)

    assert len(network.layout.substation) == 2 * 186 + 62 + 99 + 7
    assert np.isfinite(network.buses.position).all()
    assert series.scenarios == ("2035-01-15_0", "2035-08-20_0")
    assert series.values["load_q"].shape == (series.starts[-1], 99)
    assert (series.values["prod_v"] == network.generators.v_kv.astype(np.float32)).all()


def test_renamed_columns_give_what_grid2op_observes():
    import grid2op
    from grid2op.Backend import PandaPowerBackend

    name = "rte_case14_test"  # its config.py maps every column's name, and its slack is an external grid
    series = read_series(name, read_network(name))
    with pytest.warns(UserWarning), grid2op.make(name, test=True, backend=PandaPowerBackend(with_numba=False)) as env:
        observed = env.reset(options={"time serie id": 1})

    step = series.starts[1]
    np.testing.assert_allclose(series.values["load_p"][step], observed.load_p)
    np.testing.assert_allclose(series.values["prod_v"][step], observed.gen_v, rtol=1e-6)


def test_a_second_read_imports_none_of_the_slow_libraries():
    read_series(ENVIRONMENTS[0], read_network(ENVIRONMENTS[0]))
    code = f"""
import sys
from locum.grid.readers import read_network, read_series
assert read_series({ENVIRONMENTS[0]!r}, read_network({ENVIRONMENTS[0]!r})).values["load_p"].any()
assert not {{"grid2op", "pandapower", "pandas"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.fixture(scope="module")
def own_environment(tmp_path_factory):
    folder = tmp_path_factory.mktemp("environments") / "mine"
    return shutil.copytree(locate(ENVIRONMENTS[0]), folder, ignore=shutil.ignore_patterns("0001", "0002"))


@pytest.fixture
def extra_scenario(own_environment):
    """An empty scenario, added once grid2op has seen the folder."""
    read_network(own_environment)
    folder = own_environment / "chronics" / "extra"
    folder.mkdir()
    yield folder
    shutil.rmtree(folder)


@pytest.fixture
def loads(extra_scenario, own_environment):
    return pd.DataFrame(np.arange(22.0).reshape(2, 11), columns=read_network(own_environment).loads.names)


@pytest.mark.parametrize(
    ("suffix", "packing"), [(".csv", None), (".zip", "zip"), (".csv.gzip", "gzip"), (".csv.xz", "xz")]
)
def test_columns_are_matched_by_name_in_any_packing(own_environment, extra_scenario, loads, suffix, packing):
    loads.iloc[:, ::-1].to_csv(extra_scenario / f"load_p{suffix}", sep=";", index=False, compression=packing)

    series = read_series(own_environment, read_network(own_environment))

    assert series.starts.tolist() == [0, 576, 578]
    assert series.values["load_p"][576:].tolist() == loads.to_numpy().tolist()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.drop(columns="load_2_1"), "no column for load_2_1"),
        (lambda table: table.assign(stray=1), "the grid lacks: stray"),
        (lambda table: table.assign(load_2_1=[1, None]), "line 3: load_2_1 has no finite value"),
        (lambda table: table.assign(load_2_1="1,5"), "should hold numbers"),
        (lambda table: table[:1], "same number of steps"),
    ],
)
def test_faulty_chronics_are_refused(own_environment, extra_scenario, loads, spoil, message):
    loads.to_csv(extra_scenario / "load_p.csv", sep=";", index=False)
    spoil(loads).to_csv(extra_scenario / "load_q.csv", sep=";", index=False)

    with pytest.raises(LocumError, match=f"extra.*{message}"):
        read_series(own_environment, read_network(own_environment))


def test_an_environment_that_grid2op_rejects_is_refused(own_environment, tmp_path):
    shutil.copy(own_environment / "grid.json", tmp_path)
    (tmp_path / "config.py").write_text("config = (")

    with pytest.raises(LocumError, match="grid2op cannot open"):
        read_network(tmp_path)
