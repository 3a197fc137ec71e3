"""A dataset without its rows: all that is needed to build a model or the simulator. A saved model holds one."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, Self

import numpy as np

from locum._support.folders import read_record, write_record
from locum._support.reuse.checksums import checksums_in, verify
from locum._support.settings import Settings, validated
from locum.benchmark import Benchmark, built_in_benchmarks, find_use_case, load_benchmark, parse_benchmark
from locum.contracts import Shapes, SupportsOutsideSolver, UseCase, Variable
from locum.data.dataset import STATUS, Dataset
from locum.ragged import VARIES

KIND, FORMAT, RECORD = "problem", 1, "problem.json"
REMAKE = "Restore it, or run `locum calibrate` on the model, with --data."
COMPARED_ROWS = 256


class _Record(Settings):
    benchmark: dict[str, Any]
    variables: dict[str, Variable]
    constants: dict[str, Any]
    checksums: dict[str, str]


@dataclass(frozen=True)
class Problem:
    """Its attributes are those of a `Dataset`. It has no seed, so sharing a model does not share the rows."""

    folder: Path
    benchmark: Benchmark
    variables: Mapping[str, Variable]
    system: Any
    # Stored variables that a model is not told because they never vary, such as a tyre's modulus: their one row.
    constants: Mapping[str, Any] = field(default_factory=dict)
    is_guessed: bool = False  # then it has no system, and only the names in its benchmark hold

    @property
    def use_case(self) -> UseCase:
        return find_use_case(self.benchmark.use_case)

    @classmethod
    def of(cls, data: Dataset) -> Self:
        others = data.variables.keys() - {*data.benchmark.inputs, *data.benchmark.outputs, STATUS}
        others = {name for name in others if VARIES not in data.variables[name].shape}
        public = [data[name] for name in ("train", "val") if name in data] or list(data.values())
        samples = [split.streamed(sorted(others), min(split.solved_rows, COMPARED_ROWS)) for split in public]
        constants = {}
        for name in sorted(others):
            values = np.concatenate([sample[name][:] for sample in samples])
            if len(values) > 1 and (values == values[0]).all():
                constants[name] = values[0].tolist()
        return cls(data.folder, data.benchmark, data.variables, data.system, constants)

    @classmethod
    def guessed(cls, folder: Path, inputs: Shapes, outputs: Shapes) -> Self:
        """For a model that was saved with only its shapes. The names of its variables tell its use case."""
        variables = {name: Variable(tuple(shape), "float64", "") for name, shape in {**inputs, **outputs}.items()}
        use_case = "arrays"
        for known in map(load_benchmark, built_in_benchmarks().values()):
            if isinstance(find_use_case(known.use_case), SupportsOutsideSolver):  # its models always hold their problem
                continue
            if inputs.keys() & set(known.inputs) and outputs.keys() & set(known.outputs):
                use_case = known.use_case
                break
        names: dict[str, Any] = {"inputs": list(inputs), "outputs": list(outputs), "accuracy": {}}
        benchmark: Benchmark = Benchmark.model_construct(name=folder.name, use_case=use_case, **names)
        return cls(folder, benchmark, variables, None, is_guessed=True)

    @classmethod
    def read(cls, folder: Path) -> Self:
        content = read_record(folder / RECORD, KIND, FORMAT)
        del content["locum"], content["format"]
        record = validated(_Record, content, f"the damaged {folder / RECORD}")
        benchmark = parse_benchmark(record.benchmark, str(folder / RECORD))
        use_case = find_use_case(benchmark.use_case)
        verify(folder, record.checksums, REMAKE)
        system = use_case.load_system(folder / use_case.system_file)
        return cls(folder, benchmark, record.variables, system, record.constants)

    def save(self, folder: Path) -> None:
        system = folder / self.use_case.system_file
        folder.mkdir(exist_ok=True)
        self.use_case.save_system(self.system, system)
        content = {
            "benchmark": self.benchmark.model_dump(mode="json"),
            "variables": {name: variable._asdict() for name, variable in self.variables.items()},
            "constants": self.constants,
            "checksums": checksums_in(folder, [system]),
        }
        write_record(folder / RECORD, KIND, FORMAT, content)

    def has_system_of(self, other: "Problem | Dataset") -> bool:
        """Whether both have the same grid, tyre or other system. Both are saved anew, since formats change."""
        if self.benchmark.use_case != other.benchmark.use_case:
            return False
        with TemporaryDirectory() as scratch:
            files = [Path(scratch, f"{k}-{self.use_case.system_file}") for k in range(2)]
            for file, system in zip(files, (self.system, other.system), strict=True):
                self.use_case.save_system(system, file)
            return files[0].read_bytes() == files[1].read_bytes()


def system_checksums(folder: Path) -> Any:
    """What a saved problem records of its system's file, or None if there is no problem."""
    return read_record(folder / RECORD, KIND, FORMAT).get("checksums") if (folder / RECORD).exists() else None
