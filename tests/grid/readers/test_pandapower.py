import copy
import json

import numpy as np
import pandapower as pp
import pandapower.networks
import pandas as pd
import pytest

import locum.grid
from locum.errors import LocumError
from locum.grid.readers import read_network

CABLE = "NA2XS2Y 1x240 RM/25 12/20 kV"


@pytest.fixture(scope="module")
def template():
    """One or more of every supported element, on buses that are numbered out of order."""
    net = pp.create_empty_network(sn_mva=10)
    for index, kv in {50: 110, 7: 110, 3: 20, 90: 20, 12: 20, 13: 20, 14: 20, 21: 10, 22: 20, 23: 20, 24: 20}.items():
        pp.create_bus(net, kv, index=index, geodata=(index, 1), min_vm_pu=(900 + index) / 1000)
    pp.create_ext_grid(net, 50, vm_pu=1.02, va_degree=7)
    pp.create_line(net, 50, 7, 12, "149-AL1/24-ST1A 110.0", parallel=2, df=0.8, index=4, name="feeder")
    for index, (origin, end) in enumerate([(3, 90), (12, 13), (13, 22), (3, 22), (3, 13), (14, 24)], start=10):
        pp.create_line(net, origin, end, 2, CABLE, index=index)
    net.line.loc[14, "in_service"] = False
    pp.create_transformer(net, 7, 3, "25 MVA 110/20 kV", tap_pos=2, parallel=2, index=8)
    pp.create_transformer3w(net, 7, 23, 21, "63/25/38 MVA 110/20/10 kV", tap_pos=-1)
    pp.create_impedance(net, 13, 14, 0.01, 0.02, sn_mva=5, bf_pu=0.01, bt_pu=0.03)
    pp.create_switch(net, 90, 12, "b")
    pp.create_switch(net, 22, 13, "l", closed=False)
    for bus in (90, 12, 14, 21, 22, 23):
        pp.create_load(net, bus, 1.5, 0.4, scaling=0.8, name="town")
    pp.create_load(net, 13, 9, 9, in_service=False)
    pp.create_gen(net, 23, 4, vm_pu=1.03, scaling=0.5)
    pp.create_sgen(net, 13, 1, 0.2, scaling=0.9)
    pp.create_storage(net, 14, 0.3, 2, q_mvar=0.1)
    pp.create_motor(net, 21, 0.5, 0.85, efficiency_percent=90, loading_percent=70)
    pp.create_shunt(net, 22, -0.4, 0.01, step=2, max_step=3, vn_kv=21)
    pp.create_ward(net, 13, 0.2, 0.1, 0.1, 0.05)
    pp.create_xward(net, 14, 0.1, 0.1, 0.1, 0.1, 2, 30, 1.01)
    return net


@pytest.fixture
def net(template):
    return copy.deepcopy(template)


def setting(table, index, **values):
    def change(net):
        for column, value in values.items():
            net[table].loc[index, column] = value

    return change


VARIANTS = {
    "as built": lambda net: None,
    "tap on the low side": setting("trafo", 8, tap_side="lv", vn_lv_kv=20.5),
    "tap with an angle": setting("trafo", 8, tap_step_degree=30.0),
    "ideal phase shifter": setting("trafo", 8, tap_changer_type="Ideal", tap_step_degree=2.0, tap_step_percent=0.0),
    "tap at the star point": setting("trafo3w", 0, tap_at_star_point=True, tap_side="mv", tap_step_degree=0.0),
    "uneven leakage": setting(
        "trafo", 8, leakage_resistance_ratio_hv=0.2, leakage_reactance_ratio_hv=0.3, i0_percent=3.0
    ),
    "negative magnetising current": setting("trafo", 8, i0_percent=-2.0),
    "pi transformers": lambda net: (
        setting("trafo", 8, i0_percent=3.0)(net),
        pp.set_user_pf_options(net, trafo_model="pi"),
    ),
    "switch with impedance": setting("switch", 0, z_ohm=0.5),
    "open bus coupler": setting("switch", 0, closed=False),
    "line open at both ends": lambda net: pp.create_switch(net, 3, 13, "l", closed=False),
    "open transformer": lambda net: pp.create_switch(net, 3, 8, "t", closed=False),
    "open winding": lambda net: pp.create_switch(net, 21, 0, "t3", closed=False),
    "line to a dead bus": setting("bus", 24, in_service=False),
    "dead bus with elements": setting("bus", 14, in_service=False),
    "dead transformer": setting("trafo3w", 0, in_service=False),
    "dead equivalent": setting("xward", 0, in_service=False),
    "two slacks": lambda net: pp.create_ext_grid(net, 7, vm_pu=1.02, va_degree=6.9),
    "generator as slack": lambda net: (
        setting("ext_grid", 0, in_service=False)(net),
        setting("gen", 0, slack=True)(net),
    ),
}


def assert_matches_runpp(net):
    flow = locum.grid.read(net).solve()
    pp.runpp(net, numba=False, lightsim2grid=False, tolerance_mva=1e-9)
    live = net.res_bus.vm_pu.notna().to_numpy()

    assert flow.converged.all()
    ours = flow["vm_pu"][0] * np.exp(1j * np.radians(flow["va_deg"][0]))
    theirs = net.res_bus.vm_pu * np.exp(1j * np.radians(net.res_bus.va_degree))
    np.testing.assert_allclose(ours[live], theirs[live], atol=1e-6)
    entering = np.nan_to_num(np.concatenate([net.res_line.p_from_mw, net.res_trafo.p_hv_mw]))
    np.testing.assert_allclose(flow["p_or"][0, : len(entering)], entering, rtol=1e-5, atol=1e-4)
    return flow


@pytest.mark.parametrize("variant", VARIANTS)
def test_every_kind_of_element_matches_runpp(net, variant):
    VARIANTS[variant](net)
    assert_matches_runpp(net)


@pytest.mark.parametrize("at_star_point", [False, True])
def test_tap_and_shunt_characteristic_tables_match_runpp_also_from_a_file(net, tmp_path, at_star_point):
    plain, steps = locum.grid.read(net).solve()["vm_pu"], np.arange(-2, 4)
    taps = {"step": steps, "voltage_ratio": 1 + 0.021 * steps, "angle_deg": 0.3 * steps}
    two = {"vk_percent": 12 + 0.9 * steps, "vkr_percent": 0.3 + 0.05 * steps}
    three = {f"{name[:-8]}_{side}_percent": values for name, values in two.items() for side in ("hv", "mv", "lv")}
    net["trafo_characteristic_table"] = pd.concat(
        [pd.DataFrame({"id_characteristic": k, **taps, **own}) for k, own in enumerate([two, three])], ignore_index=True
    )
    shunt = {"id_characteristic": 0, "step": [1, 2, 3], "q_mvar": [-0.2, -1.5, -2.0], "p_mw": [0.0, 0.03, 0.04]}
    net["shunt_characteristic_table"] = pd.DataFrame(shunt)
    setting("trafo", 8, tap_dependency_table=True, id_characteristic_table=0)(net)
    setting("trafo3w", 0, tap_dependency_table=True, id_characteristic_table=1, tap_step_degree=0.0)(net)
    setting("trafo3w", 0, tap_at_star_point=at_star_point)(net)
    setting("shunt", 0, step_dependency_table=True, id_characteristic_table=0)(net)
    pp.to_json(net, str(tmp_path / "net.json"))
    vm_pu = assert_matches_runpp(net)["vm_pu"]

    assert np.nanmax(abs(vm_pu - plain)) > 1e-3
    np.testing.assert_allclose(locum.grid.read(tmp_path / "net.json").solve()["vm_pu"], vm_pu, atol=1e-9)


@pytest.mark.parametrize("example", ["example_multivoltage", "mv_oberrhein", "case89pegase"])
@pytest.mark.filterwarnings("ignore")
def test_pandapowers_examples_match_runpp(example):
    assert_matches_runpp(getattr(pandapower.networks, example)())


def test_limits_give_pandapowers_loading(net):
    flow, lines = assert_matches_runpp(net), read_network(net).lines

    loading = 100 * np.maximum(flow["a_or"][0] / lines.limit_a_or, flow["a_ex"][0] / lines.limit_a_ex)

    theirs = [*net.res_line.loading_percent.fillna(0), *net.res_trafo.loading_percent]
    np.testing.assert_allclose(loading[:8], theirs, atol=1e-3)
    assert loading[8:11].max() == pytest.approx(net.res_trafo3w.loading_percent[0], abs=1e-3)


def test_the_users_ids_and_names_are_kept_and_the_net_is_untouched(net):
    before = pp.to_json(net)

    network = read_network(net)

    assert pp.to_json(net) == before
    assert network.labels.ids.tolist() == net.bus.index.tolist()
    assert network.labels.bus[:6].tolist() == [0, 1, 2, 3, 3, 4]
    assert network.buses.min_vm_pu[3] == pytest.approx(0.99)
    assert network.buses.position[0].tolist() == [50, 1]
    assert network.lines.names[[0, 1, 7, 9]].tolist() == ["feeder", "line_10", "trafo_8", "trafo3w_0_mv"]
    assert network.loads.names[:2].tolist() == ["town", "town#2"]


def test_a_line_that_is_switched_off_stays_between_its_buses(net):
    VARIANTS["line open at both ends"](net)
    network = read_network(net)

    assert not network.lines.closed[4]
    assert [network.lines.origin[4], network.lines.end[4]] == network.labels.bus[[2, 8]].tolist()


@pytest.mark.parametrize(
    ("change", "note"),
    [
        (VARIANTS["negative magnetising current"], "negative i0_percent counts as positive, as in runpp: trafo_8"),
        (VARIANTS["dead transformer"], "reach no slack are out of service, as in runpp: 21, 23"),
        (lambda net: pp.set_user_pf_options(net, enforce_q_lims=True), "not applied: enforce_q_lims=True"),
        (lambda net: pp.create_dcline(net, 3, 13, 1, 0, 0, 1, 1, in_service=False), "'dcline': dcline_0"),
    ],
)
def test_whatever_could_surprise_gets_a_note(net, change, note):
    change(net)
    (only,) = read_network(net).notes
    assert note in only


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda net: pp.create_dcline(net, 3, 13, 1, 0, 0, 1, 1, name="link"), "'dcline'.*cannot model: link"),
        (lambda net: pp.create_svc(net, 3, 1, -10, 1, 90), "'svc'.*cannot model: svc_0"),
        (lambda net: pp.create_asymmetric_load(net, 3, 0.1), "'asymmetric_load'.*cannot model"),
        (lambda net: pp.create_load(net, 3, 1, const_z_p_percent=30, name="mill"), "voltage-dependent.*: mill"),
        (setting("impedance", 0, xtf_pu=0.5), "differs by direction.*impedance_0"),
        (setting("line", 4, to_bus=999), "to_bus that is not in the bus table: feeder"),
        (setting("line", 4, length_km=0.0), "zero impedance: feeder"),
        (setting("sgen", 0, p_mw=np.nan), "no finite value for p_mw: sgen_0"),
        (setting("ext_grid", 0, in_service=False), "reference bus"),
    ],
)
def test_what_cannot_be_modelled_is_refused_by_name(net, change, message):
    change(net)
    with pytest.raises(LocumError, match=message):
        read_network(net)


def test_a_json_file_reads_as_its_net_does(net, tmp_path):
    net.name = "net"
    pp.control.ContinuousTapControl(net, 8, 1.0)
    pp.to_json(net, str(tmp_path / "net.JSON"))

    from_file = read_network(tmp_path / "net.JSON")

    np.testing.assert_equal(from_file.arrays(), read_network(net).arrays())
    assert "Controllers are not run" in from_file.notes[0]


def test_a_json_file_cannot_have_a_module_imported(net, tmp_path, monkeypatch):
    (tmp_path / "named_by_the_file.py").write_text("open(__file__ + '.ran', 'w').close()")
    monkeypatch.syspath_prepend(tmp_path)
    entry = {"_module": "named_by_the_file", "_class": "Thing", "_object": "{}"}
    net.bus["extra"] = [entry] * len(net.bus)
    stored = json.loads(pp.to_json(net))
    stored["_object"] |= {"extra": entry, "name": entry}
    (tmp_path / "net.json").write_text(json.dumps(stored))

    assert len(read_network(tmp_path / "net.json").labels.ids) == len(net.bus)
    assert not list(tmp_path.glob("*.ran"))


@pytest.mark.parametrize("content", ["", "[1]", '{"bus": 1}', '{"bus": {"_class": "DataFrame", "_object": "{"}}'])
def test_other_json_is_refused(tmp_path, content):
    (tmp_path / "net.json").write_text(content)
    with pytest.raises(LocumError, match=r"net\.json.*to_json"):
        read_network(tmp_path / "net.json")
