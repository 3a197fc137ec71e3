import numpy as np
import pandas as pd
import pytest

from locum import LocumError, LocumWarning
from locum._support import tables as spreadsheet
from locum.identify import identify, load
from locum.identify.laws.algebra import ntve
from locum.identify.measurements import Conventions, read_measurements, spool
from locum.identify.measurements.columns import Channel, channel_of, read_column_map
from locum.identify.measurements.times import read_times

pytestmark = pytest.mark.filterwarnings("ignore::locum.LocumWarning")


def timed(table, spelling="%Y-%m-%d %H:%M"):
    return table.assign(Time=pd.date_range("2021-01-01", periods=len(table), freq="h").strftime(spelling))


def by_reading(table):
    long = timed(table).melt("Time", var_name="channel")
    return long.assign(quantity=long["channel"].str.split("_").str[0], Bus=long["channel"].str.split("_").str[1])


def with_title(table, path):
    path.write_text("Feeder 7; export\n\n" + table.to_csv(sep=";", decimal=",", index=False) + ";;;\n", "utf-8-sig")


def with_units_row(table, path):
    header, _, body = table.to_csv(index=False, sep=";", decimal=",").partition("\n")
    path.write_text("\n".join([header, ";".join("deg" if "va" in name else "[p.u.]" for name in table), body]))


def in_words(name):
    quantity, bus = name.split("_")
    return f"{bus} {({'vm': 'Voltage', 'va': 'voltage angle (deg)', 'p': 'Active Power', 'q': 'Q'})[quantity]}"


SAVED = {
    "plain.csv": lambda table, path: table.to_csv(path),
    "german.csv": with_title,
    "units.csv": with_units_row,
    "upper.tsv": lambda table, path: (
        table.iloc[:, ::-1].rename(columns=lambda c: f" {c.upper()} ").to_csv(path, sep="\t")
    ),
    "shuffled.csv": lambda table, path: timed(table, "%d/%m/%Y %H:%M").sample(frac=1, random_state=0).to_csv(path),
    "american.csv": lambda table, path: timed(table, "%m/%d/%Y %I:%M %p")[::-1].to_csv(path, index=False),
    "words.csv": lambda table, path: table.rename(columns=in_words).to_csv(path),
    "letters.csv": lambda table, path: table.rename(columns=lambda c: c.replace("vm_", "U")).to_csv(path),
    "totals.csv": lambda table, path: pd.concat(
        [timed(table)[::-1], table.agg(["sum", "mean"]).assign(Time=["Total", "Average"])]
    ).to_csv(path, index=False),
    "midnights.csv": lambda table, path: path.write_text(
        timed(table, "%d.%m.%Y %H:%M")[::-1].to_csv(index=False).replace(" 00:00", "")
    ),
    "cases.csv": lambda table, path: path.write_text(
        by_reading(table).drop(columns="channel").to_csv(index=False).replace(",vm,", ",VM,", 700)
    ),
    "doubled.csv": lambda table, path: pd.concat([table, table[:200]]).to_csv(path, index=False),
    "table.parquet": lambda table, path: timed(table).set_index("Time").to_parquet(path),
    "book.xlsx": lambda table, path: table.to_excel(path, startrow=2, startcol=1, index=False),
    "readings.csv": lambda table, path: by_reading(table).drop(columns="channel").to_csv(path, index=False),
    "channels.csv": lambda table, path: by_reading(table).iloc[:, :3].to_csv(path, index=False),
    "nodes.csv": lambda table, path: (
        by_reading(table).pivot(index=["Time", "Bus"], columns="quantity", values="value").to_csv(path)
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_every_way_to_save_the_file_gives_the_same_answer(name, feeder_table, feeder_result, tmp_path):
    SAVED[name](feeder_table, tmp_path / name)
    result = identify(tmp_path / name)

    assert (result.inputs, result.rows_used) == (feeder_result.inputs, len(feeder_table))
    np.testing.assert_allclose(result.matrix, feeder_result.matrix, rtol=1e-5)


def test_a_file_larger_than_memory_gives_the_same_answer(damper_table, tmp_path, monkeypatch):
    damper_table.to_csv(tmp_path / "m.csv", index=False)
    monkeypatch.setattr(spreadsheet, "BLOCK_CHARACTERS", 100_000)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 1000)
    monkeypatch.setattr(spool, "BLOCK_CELLS", 1)
    spooled = identify(tmp_path / "m.csv").matrix
    monkeypatch.undo()
    np.testing.assert_allclose(spooled, identify(damper_table).matrix, rtol=1e-6)


def test_a_column_map_names_the_channels(damper_table, tmp_path):
    theirs = {name: f"Sensor {k}" for k, name in enumerate(damper_table)}
    (tmp_path / "map.csv").write_text("".join(f"{their};{our}\n" for our, their in theirs.items()))
    for columns in (tmp_path / "map.csv", {their: our for our, their in theirs.items()}):
        result = identify(damper_table.rename(columns=theirs), columns=columns)
        assert result.coefficients.equals(identify(damper_table).coefficients)


def test_a_column_map_may_have_ours_first_and_remarks(tmp_path):
    (tmp_path / "map.csv").write_text("Channel in locum,Tag,Remark\nvm_3 [kV],U Mill Rd,new\ntime,Zeit,\n")
    assert read_column_map(tmp_path / "map.csv") == {"U Mill Rd": "vm_3 [kV]", "Zeit": "time"}


def test_angles_that_drift_with_the_frequency_give_the_same_feeder(feeder, feeder_result, tmp_path):
    drift = np.exp(1j * np.random.default_rng(0).normal(0, 0.5, (len(feeder.x), 1)).cumsum(axis=0))
    result = load(identify(feeder.x * drift, feeder.y * drift).save(tmp_path))

    np.testing.assert_allclose(result.matrix, feeder_result.matrix, rtol=0.02)
    np.testing.assert_allclose(result.what_if().buses["before"], feeder_result.what_if().buses["before"], rtol=1e-4)
    np.testing.assert_allclose(result.predict(feeder.x * drift), feeder_result.predict(feeder.x) * drift, atol=0.01)


def test_meters_that_share_no_time_are_named(feeder_table):
    long = by_reading(feeder_table[:100]).drop(columns="channel")
    with pytest.raises(LocumError, match="Round the times"):
        identify(long.assign(Time=long["Time"] + ":" + long["Bus"].str.zfill(2)))


@pytest.mark.parametrize("content", ["Powers in kW\n{}", "{}\nPowers in kW\n"])
def test_a_unit_outside_the_header_is_not_lost(feeder_table, tmp_path, content):
    (tmp_path / "m.csv").write_text(content.format(timed(feeder_table[:300]).to_csv(index=False)))
    with pytest.raises(LocumError, match="speaks of kW outside its header"):
        read_measurements(tmp_path / "m.csv")
    assert read_measurements(tmp_path / "m.csv", None, Conventions(units={"p": "kW"})).rows == 300


def test_a_column_of_units_beside_several_quantities_is_not_lost(feeder_table):
    long = by_reading(feeder_table[:100]).pivot(index=["Time", "Bus"], columns="quantity", values="value")
    with pytest.raises(LocumError, match="speaks of kW"):
        read_measurements(long.assign(unit="kW"))


def test_the_column_of_values_may_state_their_unit(damper_table):
    long = by_reading(damper_table[:100]).drop(columns="channel").rename(columns={"value": "value [mm]"})
    assert set(read_measurements(long).units.values()) == {"mm"}


def test_phases_are_not_taken_for_moments(damper_table):
    long = by_reading(damper_table[:100]).drop(columns="channel")
    with pytest.raises(LocumError, match=r"differ in 'phase' \(a, b\)"):
        read_measurements(pd.concat([long.assign(phase="a"), long.assign(phase="b")], ignore_index=True))


def test_an_unread_column_is_a_warning_in_every_layout(damper_table):
    for table in damper_table, by_reading(damper_table).drop(columns="channel"):
        with pytest.warns(LocumWarning, match="not used: flag"):
            identify(table.assign(flag="ok"))


@pytest.mark.parametrize("name", ["p_3 [kW]", "P3 (kW)", "p_kW_3", "p_3_kW", "3 P kW", "P [kW] 3", "3.active_power_kW"])
def test_a_header_gives_its_quantity_node_and_unit(name):
    assert channel_of(name) == Channel("p", "3", "kW")


def test_stated_units_give_the_same_feeder(feeder_table, feeder_result):
    factor = {"vm": 11_000, "va": np.pi / 180, "p": -1000, "q": -1000}
    physical = feeder_table * [factor[name.split("_")[0]] for name in feeder_table]
    options = {"units": {"vm": "V", "va": "rad", "p": "kW"}, "consumption_positive": True}
    in_ohms = identify(physical, **options)

    np.testing.assert_allclose(identify(physical, base_kv=11, **options).matrix, feeder_result.matrix, rtol=1e-5)
    np.testing.assert_allclose(in_ohms.lines["r"], 121 * feeder_result.lines["r"], rtol=1e-5)
    assert in_ohms.lines["trust"].equals(feeder_result.lines["trust"])


@pytest.mark.parametrize(
    ("quantities", "factor", "message"),
    [("va", np.pi / 180, "radians"), ("p|q", -1, "opposite sign"), ("q", -1, "sign convention")],
)
def test_an_unstated_convention_is_named(feeder_table, quantities, factor, message):
    with pytest.raises(LocumError, match=message):
        identify(feeder_table * np.where(feeder_table.columns.str.match(f"({quantities})_"), factor, 1))


def test_gaps_spikes_and_frozen_readings_cost_only_their_rows(damper_table):
    faulty = damper_table.copy()
    faulty.iloc[10:20, 0], faulty.iloc[50, 1], faulty.iloc[100:200, 8] = np.nan, -9999, faulty.iloc[100, 8]
    result = identify(faulty)

    assert (result.rows_used, result.rows_read) == (3000 - 111, 3000)
    clean = damper_table.drop([*range(10, 20), 50, *range(100, 200)])
    np.testing.assert_allclose(result.matrix, identify(clean).matrix, rtol=1e-9)


@pytest.mark.parametrize("reading", [np.nan, 0.0, 3.5, np.where(np.arange(3000) < 300, np.arange(3000.0), np.nan)])
def test_a_dead_output_sensor_costs_only_its_equation(dampers, damper_table, reading):
    result = identify(damper_table.assign(**{damper_table.columns[-1]: reading}))

    assert (result.rows_used, len(result.outputs), len(result.inputs)) == (3000, 5, 6)
    assert damper_table.columns[-1] in result.notes[0]
    assert ntve(result.matrix, dampers.truth[:-1]) < 2


def test_a_dead_voltage_sensor_makes_its_bus_hidden(feeder_table, feeder_result):
    bus = feeder_result.inputs[5]
    without = feeder_table.drop(columns=[f"{quantity}_{bus}" for quantity in ("vm", "va", "p", "q")])
    np.testing.assert_allclose(identify(feeder_table.assign(**{f"vm_{bus}": 0.0})).matrix, identify(without).matrix)


def test_a_steady_substation_is_no_dead_sensor(feeder, feeder_table):
    assert ntve(identify(feeder_table.assign(vm_1=1.0, va_1=0.0)).matrix, feeder.truth) < 3


def test_an_outage_of_all_meters_drops_none(damper_table):
    table = damper_table.copy()
    table.iloc[:2000, 1:] = np.nan
    data = read_measurements(table)
    assert (len(data.inputs), len(data.outputs), data.rows) == (6, 6, 1000)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda t: t.add_prefix("my"), "no columns such as x_1"),
        (lambda t: t.filter(like="x_"), "no y_ columns"),
        (lambda t: t[:12], "Only 12 rows"),
        (lambda t: t[:1], "No working"),
        (lambda t: t[:0], "empty"),
        (lambda t: t.assign(x_99=["1"] * 7 + ["broken"] * 2993), "row 7: 'broken' under 'x_99'"),
        (lambda t: t.assign(x_99=1.0, X99=2.0), "same channel"),
        (lambda t: t.to_numpy(), "two arrays"),
    ],
)
def test_bad_tables_are_named(damper_table, change, message):
    with pytest.raises(LocumError, match=message):
        identify(change(damper_table))


def test_a_dead_power_sensor_makes_its_load_unmetered(feeder_table, feeder_result):
    bus = feeder_result.inputs[-1]
    result = identify(feeder_table.assign(**{f"p_{bus}": 0.0}))
    assert bus in result.inputs and bus not in result.outputs


def test_dates_that_are_in_order_keep_it_though_the_other_reading_spans_less():
    assert read_times(pd.Series(["01/01/2024", "02/01/2024", "01/12/2024"])).argsort().tolist() == [0, 1, 2]
    assert read_times(pd.Series(["01/12/2024", "01/01/2024", "01/02/2024"])).argsort().tolist() == [1, 2, 0]
