"""Send the rows that are not trusted to the simulator."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy import ndarray

from locum.contracts import Fields, SupportsOutsideSolver, simulating_device
from locum.data.problem import Problem
from locum.errors import LocumError
from locum.fields import count_rows, take
from locum.models.answers import checked
from locum.models.calibrated import output_shapes
from locum.models.catalogue import EXACT
from locum.models.spec import ModelSpec
from locum.prediction.answer import Answer
from locum.trust.scans import largest_magnitudes

UNSOLVED, REFUSED = "the simulator found no solution", "the simulator refuses these inputs"


def simulator_for(problem: Problem, device: str) -> Any:
    if problem.is_guessed:
        raise LocumError(
            f"The model in {problem.folder} was saved without its system, which the simulator needs. "
            "Give its dataset with --data, or run `locum calibrate` on it once."
        )
    if isinstance(problem.use_case, SupportsOutsideSolver):
        raise LocumError(
            f"A model never starts a command. For --fallback, name the solver of {problem.benchmark.name} with "
            "--solver: its TOML file, or its name if it is built in."
        )
    if EXACT not in problem.use_case.models:
        raise LocumError(
            f"{problem.benchmark.name} has no simulator that locum can run. "
            "Leave out --fallback, and give the rows that are not trusted to yours."
        )
    spec = ModelSpec.resolve(EXACT, problem.use_case)
    return spec.build(spec.task(problem, device=simulating_device(problem.use_case, device)), {})


def fall_back(answer: Answer, inputs: Fields, simulator: Any, problem: Problem) -> None:
    """Replace the untrusted rows of `answer`. One that the simulator cannot solve becomes NaN."""
    doubted = np.flatnonzero(~answer.trusted)
    if not len(doubted):
        return
    for name, values in answer.items():  # the arrays may be the model's own, read-only or less precise
        answer.outputs[name] = values.astype(np.result_type(values, problem.variables[name].dtype))
        answer[name][doubted], answer.error_bound[name][doubted] = np.nan, np.inf
    for rows, found in _simulated(simulator, inputs, doubted):
        if found is None:
            answer.set_doubt(rows, REFUSED)
            continue
        found = checked(found, output_shapes(problem), len(rows))
        is_solved = np.isfinite([largest_magnitudes(values) for values in found.values()]).all(axis=0)
        solved = rows[is_solved]
        for name, values in found.items():
            answer[name][solved], answer.error_bound[name][solved] = values[is_solved], 0.0
        answer.simulated[solved] = True
        answer.set_doubt(rows[~is_solved], UNSOLVED)


def _simulated(simulator: Any, inputs: Fields, rows: ndarray) -> Iterator[tuple[ndarray, Fields | None]]:
    """Some rows at a time, with their outputs. A row that the simulator refuses is found by halving, and has None."""
    given = take(inputs, rows)
    try:
        found = simulator.predict(given)
    except LocumError:
        if count_rows(given) > 1:
            for half in np.array_split(rows, 2):
                yield from _simulated(simulator, inputs, half)
            return
        found = None
    yield rows, found
