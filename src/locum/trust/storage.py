"""A calibration on disk: plain JSON and safetensors, so that opening it runs no code."""

from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import load_file, save

from locum._support.folders import read_record, replacing, write_record
from locum._support.reuse.checksums import checksums_in, verify
from locum.errors import LocumError
from locum.trust.calibration import Calibration, HeldOut
from locum.trust.envelope import Envelope
from locum.trust.familiarity import Familiarity
from locum.trust.network import Network
from locum.trust.power_law import PowerLaw

KIND, FORMAT, RECORD, ARRAYS = "calibration", 2, "calibration.json", "calibration.safetensors"
REMAKE = "Restore it, or run `locum calibrate` on the model, with --data."
ESTIMATORS: dict[str, Any] = {"Network": Network, "Envelope": Envelope, "PowerLaw": PowerLaw}
_PLAIN = ("outputs", "doubts", "splits", "rows_id", "ranges")


def save_calibration(calibration: Calibration, folder: Path, about: dict[str, Any]) -> None:
    """`about` joins the record."""
    familiarity = calibration.familiarity
    groups = {
        "familiarity": familiarity.arrays,
        "estimator": calibration.estimator._asdict(),
        "held_out": calibration.held_out._asdict(),
        "levels": {"floors": calibration.floors, "ceilings": calibration.ceilings},
    }
    arrays = {
        f"{group}/{name}": np.array(values, order="C") for group in groups for name, values in groups[group].items()
    }
    with replacing(folder / ARRAYS) as unfinished:
        unfinished.write_bytes(save(arrays))
    content = {name: getattr(calibration, name) for name in _PLAIN} | {
        "cases": calibration.cases,
        "averaged": calibration.averaged,
        "is_few": calibration.is_few,
        "numbers": familiarity.numbers,
        "switches": familiarity.switches,
        "estimator": type(calibration.estimator).__name__,
        "checksums": checksums_in(folder, [folder / ARRAYS]),
    }
    write_record(folder / RECORD, KIND, FORMAT, content | about)


def calibration_record(folder: Path) -> dict[str, Any]:
    """The record of a saved calibration, which is empty if there is none."""
    return read_record(folder / RECORD, KIND, FORMAT) if (folder / RECORD).exists() else {}


def load_calibration(folder: Path) -> Calibration:
    record = calibration_record(folder)
    try:
        verify(folder, {ARRAYS: record["checksums"][ARRAYS]}, REMAKE)
        groups: dict[str, dict[str, Any]] = {}
        for key, values in load_file(folder / ARRAYS).items():
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = values
        return Calibration(
            **{name: record[name] for name in _PLAIN},
            **groups["levels"],
            cases=record.get("cases", len(groups["held_out"]["is_new_combination"])),
            familiarity=Familiarity(groups["familiarity"], record["numbers"], record["switches"]),
            estimator=ESTIMATORS[record["estimator"]](**groups["estimator"]),
            held_out=HeldOut(**groups["held_out"]),
            averaged=record.get("averaged", []),
            is_few=record.get("is_few", False),
        )
    except (KeyError, TypeError) as error:
        raise LocumError(f"{folder / RECORD} is damaged ({error}). {REMAKE}") from error
