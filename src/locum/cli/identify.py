"""Commands that recover a network's equations."""

import shlex
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import locum.identify
from locum.cli.options import Out, Seed, names
from locum.errors import LocumError, LocumWarning
from locum.identify.methods import METHODS

Names = Annotated[str | None, Option(metavar="A,B", help="All by default.")]
Powers = Annotated[
    list[str] | None, Option(metavar="BUS=MW", help="To add; may be repeated. Also 44=5kW, or 44=0.5+0.1j.")
]
Profile = Annotated[str | None, Option(metavar="solar", help="Smart meters: follow the sun. By default, constant.")]
Table = Annotated[Path | None, Option(metavar="FILE", help="Smart meters: a new CSV file, for every customer.")]


def identify(
    measurements: Annotated[
        list[Path], Argument(help="CSV, Parquet or xlsx files, a folder or a zip; of sensors or of smart meters.")
    ],
    out: Out,
    method: Annotated[str, Option(metavar="NAME", help=f"One of {', '.join(METHODS)}.")] = "auto",
    symmetric: Annotated[bool | None, Option(help="The matrix is symmetric. Only a grid's is by default.")] = None,
    substation: Annotated[str | None, Option(metavar="BUS", help="By default, the bus with most current.")] = None,
    bases: Annotated[str | None, Option(metavar="A,B", help='Such as "x, x^3, sin(x_1 - x_2)".')] = None,
    edges: Annotated[Path | None, Option(metavar="FILE", help="from_node, to_node, and status or sign.")] = None,
    link_sign: Annotated[str | None, Option(metavar="SIGN", help="Of all links: positive or negative.")] = None,
    snr: Annotated[float | None, Option(metavar="DB", help="The sensors' signal-to-noise ratio.")] = None,
    columns: Annotated[Path | None, Option(metavar="FILE", help="Two columns: your names, and ours.")] = None,
    units: Annotated[str | None, Option(metavar="Q=U,...", help="Such as vm=kV,va=rad,p=kW.")] = None,
    base_kv: Annotated[float | None, Option(metavar="KV", help="Line-to-line; gives results per unit.")] = None,
    base_mva: Annotated[float, Option(metavar="MVA")] = 1.0,
    consumption_positive: Annotated[bool, Option("--consumption-positive", help="Loads' powers are positive.")] = False,
    sheet: Annotated[str | None, Option(metavar="NAME", help="Of a workbook.")] = None,
    time_zone: Annotated[str | None, Option(metavar="ZONE", help="Of smart meters' times: Europe/Berlin.")] = None,
    stamps: Annotated[str | None, Option(metavar="start|end", help="Which end of an interval they mark.")] = None,
    seed: Seed = 0,
) -> None:
    """Recover a network's equations from meters on some of its nodes, and say which can be trusted."""
    from locum.identify.laws.knowledge import read_edges
    from locum.identify.storage import check_folder
    from locum.identify.views.page import summary

    stated = [pair.partition("=") for pair in names(units) or ()]
    if not all(unit for _, _, unit in stated):
        raise LocumError(f"Cannot read --units {units!r}. Write it like vm=kV,p=kW.")
    check_folder(out, [*measurements, edges, columns])
    with warnings.catch_warnings(action="ignore", category=LocumWarning):  # the summary holds the notes
        result = locum.identify.identify(
            measurements,
            out=out,
            method=method,
            symmetric=symmetric,
            substation=substation,
            bases=names(bases),
            link_sign=link_sign,
            snr_db=snr,
            columns=columns,
            units={quantity: unit.strip() for quantity, _, unit in stated},
            base_kv=base_kv,
            base_mva=base_mva,
            consumption_positive=consumption_positive,
            sheet=sheet,
            time_zone=time_zone,
            stamps=stamps,
            seed=seed,
            **(read_edges(edges) if edges else {}),
        )
    if isinstance(result, locum.identify.MeteredFeeder):
        print(f"{result}\n\nWrote {out / 'meters.csv'} and {out / 'report.html'}")
        if result.verdict == "accepted":
            folder = shlex.quote(str(out))
            print(f"Next: locum hosting {folder}, or locum what-if {folder} --generation METER=5kW")
        return
    print(summary(result))
    print(f"\nWrote {out / 'coefficients.csv'} and {out / 'report.html'}")
    if result.estimate.wiring is not None:
        print(f"For what-if studies: locum what-if {shlex.quote(str(out))} --generation BUS=MW")


def what_if(
    feeder: Annotated[Path, Argument(help="A folder that `locum identify` wrote.")],
    load: Powers = None,
    generation: Powers = None,
    scale: Annotated[float, Option(metavar="F", help="Times the mean loads, both before and after.")] = 1.0,
    profile: Profile = None,
    out: Table = None,
) -> None:
    """Add loads or generators to a recovered feeder, and show how its voltages and flows change."""
    if not (load or generation):
        raise LocumError("Give a change, such as --load 44=0.5 or --generation 44=2, in MW.")
    result = locum.identify.load(feeder)
    if isinstance(result, locum.identify.MeteredFeeder):
        _check_new(out)
        study = result.what_if(_powers(load), _powers(generation), scale, profile=profile)
        _show(study, study.meters, out)
    elif profile or out:
        raise LocumError("--profile and --out are for a feeder from smart meters. Leave them out.")
    else:
        print(result.what_if(_powers(load), _powers(generation), scale))


def hosting(
    feeder: Annotated[Path, Argument(help="A folder that `locum identify` wrote from smart meters.")],
    load: Annotated[bool, Option("--load", help="Add load, and not generation.")] = False,
    limit: Annotated[float, Option(metavar="PERCENT", help="From the nominal voltage.")] = 10,
    nominal_v: Annotated[
        float | None, Option(metavar="V", help="Phase to neutral; by default, a standard one.")
    ] = None,
    profile: Profile = None,
    out: Table = None,
) -> None:
    """Find how many kW each customer can add before a voltage reaches its limit."""
    result = locum.identify.load(feeder)
    if not isinstance(result, locum.identify.MeteredFeeder):
        raise LocumError(f"{feeder} was not recovered from smart meters, so it holds no recorded hours. Use what-if.")
    _check_new(out)
    study = result.hosting_capacity(load=load, limit_percent=limit, nominal_v=nominal_v, profile=profile)
    _show(study, study.customers, out)


def _check_new(out: Path | None) -> None:
    if out is not None and out.exists():
        raise LocumError(f"{out} exists. Nothing was written. Give a new name for the table.")


def _show(study: object, table: Any, out: Path | None) -> None:
    from locum._support.folders import replacing
    from locum._support.tables import write_csv

    print(study)
    if out is None:
        print(f"\nFor all {len(table):,} rows, give --out FILE.csv")
        return
    with replacing(out) as unfinished:
        write_csv(unfinished, table)
    print(f"\nWrote {out}")


def _powers(assignments: list[str] | None) -> dict[str, complex]:
    powers: dict[str, complex] = {}
    for assignment in assignments or ():
        bus, _, power = assignment.rpartition("=")
        power = power.replace(" ", "").lower()
        try:
            mw = complex(power.removesuffix("kw")) / 1e3 if power.endswith("kw") else complex(power.removesuffix("mw"))
            powers[bus] = powers.get(bus, 0) + mw
        except ValueError:
            raise LocumError(
                f"Cannot read {assignment!r}. Write it in MW, like 44=0.5 or 44=0.5+0.1j, or like 44=5kW."
            ) from None
    return powers


def identify_study(
    out: Out,
    systems: Names = None,
    methods: Names = None,
    sweeps: Annotated[str | None, Option(metavar="A,B", help="snr_db, observability, rows; or none.")] = None,
    folds: Annotated[int, Option(metavar="N", help="How many of the five to run.")] = 5,
    loads: Annotated[Path | None, Option(metavar="FILE", help="Hourly load profiles; drawn by default.")] = None,
    graph: Annotated[Path | None, Option(metavar="FILE", help="The large network's edges; drawn by default.")] = None,
    seed: Seed = 0,
) -> None:
    """Compare the identification methods as the ATN paper does. A rerun makes only what is missing."""
    from locum.identify.paper.replication.page import main_table

    results = locum.identify.run_study(
        out,
        systems=names(systems),
        methods=names(methods),
        sweeps=[] if sweeps == "none" else names(sweeps),
        folds=folds,
        loads=loads,
        graph=graph,
        seed=seed,
    )
    print(f"nTVE in percent, with the paper's, from other data, in brackets:\n\n{main_table(results).to_string()}")
    print(f"\nWrote {out / 'results.csv'}, {out / 'report.html'} and {out / 'report.tex'}")


COMMANDS: dict[str, Callable[..., None]] = {
    "identify": identify,
    "what-if": what_if,
    "hosting": hosting,
    "identify-study": identify_study,
}
