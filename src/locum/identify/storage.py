"""Save an identification in a folder, and load it again."""

import zipfile
import zlib
from collections.abc import Callable, Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from locum._support.folders import PathLike, check_inputs_survive, claim, read_record, replacing, write_record
from locum._support.reuse.checksums import checksums_in, verify
from locum._support.reuse.code import code_of
from locum._support.reuse.rule import MADE_BY, made_by
from locum._support.tables import write_csv
from locum.errors import LocumError, listed
from locum.grid.writers.matpower import write_matpower
from locum.identify.dynamics.result import Dynamics
from locum.identify.laws.estimate import Estimate, Finding, Perceptron, Wiring
from locum.identify.measurements import Conventions
from locum.identify.meters.result import METHOD, MeteredFeeder
from locum.identify.meters.storage import arrays_of, feeder_from, record_of
from locum.identify.methods import PAPER_LEARNER
from locum.identify.result import Identification
from locum.identify.views.meters import write_feeder_page
from locum.identify.views.page import write_identification_page

KIND, FORMAT, RECORD, ARRAYS = "identification", 1, "identification.json", "arrays.npz"
_PLAIN = ("method", "reason", "inputs", "outputs", "bases", "units", "rows_used", "rows_read")
_OF_ESTIMATE = ("coefficients", "std_error", "trust", "predictor", "beside_hidden", "least_constant")
_FILES = (
    ARRAYS,
    "coefficients.csv",
    "equations.txt",
    "lines.csv",
    "feeder.m",
    "report.html",
    "meters.csv",
    "feeder.dss",
)
Writers = dict[str, Callable[[Path], object]]


def check_folder(folder: PathLike, inputs: Iterable[object] = ()) -> None:
    """Refuse, before any work is done, a folder that `save` would, or one where it would overwrite an input."""
    check_inputs_survive(inputs, [Path(folder).expanduser() / name for name in _FILES])
    if Path(folder).expanduser().exists():
        with claim(folder, KIND, RECORD):
            pass


def save(result: Identification | MeteredFeeder, folder: PathLike) -> Path:
    writers, content = _of_meters(result) if isinstance(result, MeteredFeeder) else _of_equations(result)
    with claim(folder, KIND, RECORD) as out:
        earlier = read_record(out / RECORD, KIND, FORMAT, ("files",))["files"] if (out / RECORD).exists() else []
        replaced = [name for name in _FILES if name in earlier]
        if foreign := [name for name in writers if name not in replaced and (out / name).exists()]:
            raise LocumError(f"{out} holds {listed(foreign)}, which locum did not write. Give another folder.")
        write_record(out / RECORD, KIND, FORMAT, {"files": [*replaced, *writers]})  # unfinished, so it cannot be loaded
        for name in replaced:
            (out / name).unlink(missing_ok=True)
        for name, write in writers.items():
            with replacing(out / name) as unfinished:
                write(unfinished)
        content |= {"files": list(writers), "checksums": checksums_in(out, [out / ARRAYS])}
        code = code_of("locum.identify.run:identify", PAPER_LEARNER)
        write_record(out / RECORD, KIND, FORMAT, content | {MADE_BY: made_by(code)})
    return out


def _of_meters(feeder: MeteredFeeder) -> tuple[Writers, dict[str, Any]]:
    def write_arrays(path: Path) -> None:
        with path.open("wb") as file:
            np.savez(file, **arrays_of(feeder))  # readings hardly compress

    writers: Writers = {
        ARRAYS: write_arrays,
        "meters.csv": lambda path: write_csv(path, feeder.meters),
        "lines.csv": lambda path: write_csv(path, feeder.lines),
        "report.html": lambda path: write_feeder_page(feeder, path),
    }
    if feeder.objection is None:
        writers["feeder.dss"] = lambda path: path.write_text(feeder.opendss(), encoding="utf-8")
    return writers, record_of(feeder)


def _of_equations(result: Identification) -> tuple[Writers, dict[str, Any]]:
    writers: Writers = {
        ARRAYS: lambda path: _write_arrays(result, path),
        "coefficients.csv": lambda path: write_csv(path, result.coefficients),
        "equations.txt": lambda path: path.write_text("\n".join([*result.equations(), ""]), encoding="utf-8"),
        "report.html": lambda path: write_identification_page(result, path),
    }
    if result.estimate.wiring is not None:
        writers["lines.csv"] = lambda path: write_csv(path, result.lines)
        writers["feeder.m"] = lambda path: write_matpower(result.network(), path)
    content = {name: getattr(result, name) for name in _PLAIN}
    content |= {"conventions": asdict(result.conventions), "notes": result.notes, "reference": result.reference}
    content["findings"] = [asdict(finding) for finding in result.findings]
    return writers, content


def _write_arrays(result: Identification, path: Path) -> None:
    estimate = result.estimate
    arrays: dict[str, Any] = {name: getattr(estimate, name) for name in _OF_ESTIMATE}
    arrays |= {"mean_terms": result.mean_terms, "mean_outputs": result.mean_outputs}
    if estimate.wiring is not None:
        arrays |= {f"wiring.{name}": value for name, value in vars(estimate.wiring).items()}
    if estimate.perceptron is not None:
        arrays["perceptron"] = estimate.perceptron.direct
        arrays |= {f"layer.{depth}": layer for depth, layer in enumerate(estimate.perceptron.layers)}
    with path.open("wb") as file:
        np.savez_compressed(file, **{name: value for name, value in arrays.items() if value is not None})


def load(folder: PathLike) -> Identification | MeteredFeeder:
    """Read the result that `locum identify` or `Identification.save` wrote to `folder`. No code in it is run."""
    folder = Path(folder).expanduser()
    if "method" not in read_record(folder / RECORD, KIND, FORMAT):
        raise LocumError(f"The identification in {folder} was interrupted. Run the same command again.")
    record = read_record(folder / RECORD, KIND, FORMAT, ("notes", "findings"))
    verify(folder, record.get("checksums", {}), "Restore it, or run the identification again.")
    try:
        with np.load(folder / ARRAYS, allow_pickle=False) as stored:
            arrays = dict(stored)
        if record["method"] == METHOD:
            return feeder_from(record, arrays)
        estimate = Estimate(**{name: arrays[name] for name in _OF_ESTIMATE if name in arrays})
        estimate.notes, estimate.findings = record["notes"], [Finding(**finding) for finding in record["findings"]]
        if "wiring.ends" in arrays:
            wiring = {name.removeprefix("wiring."): value[()] for name, value in arrays.items() if "wiring." in name}
            estimate.wiring = Wiring(**wiring)
        if "perceptron" in arrays:
            layers = [arrays[name] for name in sorted(arrays) if name.startswith("layer.")]
            estimate.perceptron = Perceptron(arrays["perceptron"], layers)
        result = (Dynamics if record["method"] == "dynamics" else Identification)(
            **{name: record[name] for name in _PLAIN},
            conventions=Conventions(**record["conventions"]),
            estimate=estimate,
            mean_terms=arrays["mean_terms"],
            mean_outputs=arrays["mean_outputs"],
            reference=record.get("reference"),
        )
        if result.matrix.shape != (len(result.outputs), len(result.library.terms)):
            raise ValueError("the arrays belong to other nodes")
    except (
        OSError,
        KeyError,
        TypeError,
        ValueError,
        AttributeError,
        EOFError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise LocumError(
            f"The identification in {folder} is damaged ({error}). Restore it, or run it again."
        ) from error
    return result
