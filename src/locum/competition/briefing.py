"""All that a submission's process is told. The organiser's process writes it, and never reads it back."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from locum.competition.submissions import Submission
from locum.contracts import Given, Task, Variable

BRIEFING, COMPILED = "briefing.pickle", "compiled"  # in the folder that the process is started with


@dataclass(frozen=True)
class Briefing:
    folder: Path  # the submission's files, which the process copies before it runs them
    submission: Submission | None  # None for one in LIPS's form
    built_in: str | None  # "module:Class", if the submission names a built-in model
    weights: str | None  # the folder to load for this benchmark
    given: Given
    task: Task  # with as much of the system as `given` allows
    model_settings: Mapping[str, Mapping[str, Any]]  # the benchmark's, by model
    public_rows: Mapping[str, Mapping[str, Path]]  # by split and variable
    variables: Mapping[str, Variable]  # the inputs and outputs
    most_rows: int  # in one request
    most_entries: Mapping[str, int]  # in one row of each variable whose rows differ in size
    withheld: tuple[str, ...]  # the modules that cannot be imported
