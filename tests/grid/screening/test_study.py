from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import locum
from locum import LocumError
from locum.grid.grid import Grid
from locum.grid.screening import study as engine


def test_reducing_batch_by_batch_finds_what_holding_every_flow_would(grids, monkeypatch):
    monkeypatch.setattr(engine, "BATCH_NUMBERS", 1)
    grid, cases = grids("case30"), [(), *combinations(range(41), 1), *combinations(range(41), 2)]
    flow = grid.solve(line_status=[[k not in case for k in range(41)] for case in cases], main_island=True)
    study, few = (locum.grid.screen(grid, n_1=True, n_2=True, most=most) for most in (10**5, 7))

    assert study.counts["cases"] == len(set(study.cases["contingency"])) == len(cases)
    assert_allclose(study.lines["worst_percent"], 100 * np.nanmax(flow["loading"], axis=0), atol=1e-3)
    assert study.lines["cases"].tolist() == (flow["loading"] > 1).sum(axis=0).tolist()
    assert_allclose(study.buses["lowest_pu"], np.nanmin(flow["vm_pu"], axis=0), atol=1e-6)
    assert study.cases["lost_load_mw"].sum() == pytest.approx(flow.lost_load_mw.sum())
    assert (study.cases["status"] == "diverged").sum() == flow.diverged.sum()
    row, line = np.unravel_index(np.nanargmax(flow["loading"]), flow["loading"].shape)
    assert study.overloads.loc[0, ["line", "contingency"]].tolist() == [
        grid.line_names[line],
        " + ".join(grid.line_names[list(cases[row])]),
    ]
    assert few.cases.equals(study.cases.head(7)) and few.violations.head(7).equals(study.violations.head(7))


def test_a_violation_of_the_base_case_is_listed_again_only_where_it_worsens(grids):
    study = locum.grid.screen(grids("case30"), n_1=True)
    own = study.violations.query("element == '6-8' and contingency != 'base case'")

    assert 0 < len(own) < 20 < study.overloads.set_index("line").loc["6-8", "cases"]
    assert (own["value"] >= own["base_value"] + 1).all()


@pytest.mark.parametrize(
    "text",
    [
        "6-8\n1-2,2-4\ngen_2\n",
        "\ufeff# winter\r\n\r\n 8-6 ;\r\n1-2; 2-4\r\nGEN 2\r\n",
        'Outages of March,\nLine 1,Line 2\n"6-8",\n1-2,2-4\n,\ngen_2,\n',
        "Remarks,Outage,Outage 2\nchecked; fine,6-8\n,1-2,2-4\nnew,gen_2\n",
        "contingency\n6-8\n1-2 + 2-4\ngen_2",
    ],
)
def test_a_list_of_contingencies_may_be_typed_in_many_ways(grids, tmp_path, text):
    (tmp_path / "list.csv").write_bytes(text.encode())
    study = locum.grid.screen(grids("case30"), contingencies=tmp_path / "list.csv")

    assert study.cases.equals(locum.grid.screen(grids("case30"), contingencies=["6-8", ["1-2", "2-4"], "gen_2"]).cases)
    assert set(study.cases["contingency"]) == {"base case", "6-8", "1-2 + 2-4", "gen_2"}


def test_a_list_may_name_its_cases_and_an_unknown_line_is_cited(grids, tmp_path):
    pd.DataFrame({"Name": ["storm"], "Line": ["6-8"]}).to_excel(tmp_path / "list.xlsx", index=False)
    assert locum.grid.screen(grids("case30"), contingencies=tmp_path / "list.xlsx").cases["contingency"][0] == "storm"
    (tmp_path / "list.txt").write_text("6-88\n1-2\n")
    with pytest.raises(LocumError, match=r"list.txt, line 1: Unknown line or generator '6-88'"):
        locum.grid.screen(grids("case30"), contingencies=tmp_path / "list.txt")


@pytest.mark.parametrize(
    "text",
    [
        "time,load_8,load_8_q,gen_2,gen_2_v,Remarks\nnight,10,5,40,135,calm\nnoon,60,30,70,137.7,\n",
        "Forecast;;;;\n\nTIME;load_q:load_8;P Gen 2;gen_2 (pu);LOAD_8 "
        "[kW]\nnight;5;40,0;1;10000\n;;;;\nnoon;30;70;1,02;60000\n",
    ],
)
def test_injections_are_matched_by_name_and_unit(grids, tmp_path, text):
    grid = grids("case30")
    (tmp_path / "steps.csv").write_text(text)
    study = locum.grid.screen(grid, injections=tmp_path / "steps.csv", contingencies=["1-2"])
    noon = {name: grid.base[name].copy() for name in ("load_p", "load_q", "prod_p", "prod_v")}
    load = grid.load_names == "load_8"
    noon["load_p"][load], noon["load_q"][load], noon["prod_p"][1], noon["prod_v"][1] = 60, 30, 70, 137.7

    found = study.cases.set_index(["step", "contingency"]).loc[("noon", "base case")]
    assert study.counts["cases"] == 4
    assert found["worst_percent"] == pytest.approx(100 * grid.solve(noon)["loading"].max(), abs=1e-3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("load_8,load_88\n1,2\n", "Unknown column 'load_88'"),
        ("load_8,load_7\n1,2\n3,oops\n", "line 3"),
        ("time,load_8\nnoon,1\nTotal,1\n", "line 3 looks like a total"),
        ("load_8,load_8_p\n1,2\n", "what an earlier column sets"),
        ("load_8,gen_2_v\n1,1.02\n", "1.02 kV on a 135 kV bus"),
    ],
)
def test_a_bad_table_of_injections_is_explained(grids, tmp_path, text, message):
    (tmp_path / "steps.csv").write_text(text)
    with pytest.raises(LocumError, match=message):
        locum.grid.screen(grids("case30"), injections=tmp_path / "steps.csv")


def test_divergence_names_the_worst_bus(grids, tmp_path):
    pd.DataFrame({"load_30": [10.0, 500.0]}).to_parquet(tmp_path / "steps.parquet")
    study = locum.grid.screen(grids("case30"), injections=tmp_path / "steps.parquet")
    assert study.cases.loc[0, ["step", "status", "worst_bus"]].tolist() == ["2", "diverged", "30"]


def test_names_stay_text_in_the_files(grids, tmp_path):
    network = grids("case30").network
    names = np.array([f"=cmd|<script>{name}" for name in network.lines.names])
    page = locum.grid.screen(Grid(replace(network, lines=replace(network.lines, names=names))), n_1=True).save(tmp_path)

    assert "<script>" not in page.read_text() and "&lt;script&gt;" in page.read_text()
    assert pd.read_csv(tmp_path / "overloads.csv")["line"].str.startswith("'=").all()


def test_the_command_prints_the_ranking_and_spares_a_folder_of_other_files(command, tmp_path):
    status, printed = command(
        "solve", "case30", "--n-1", "--generators", "--reactive-limits", "--out", tmp_path / "study"
    )
    assert status == 0 and "47 contingencies" in printed and "8-28" in printed
    status, printed = command("solve", "case30", "--out", tmp_path)
    assert status == 1 and "holds other files" in printed
