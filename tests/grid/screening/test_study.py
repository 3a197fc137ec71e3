from dataclasses import replace
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import locum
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
