"""A solver as it is installed here: its files checked, its commands filled in, and what its runs depend on."""

import os
import re
import shutil
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import Any

from locum._support.reuse.checksums import checksum, state_of
from locum.command.parameters import Design, varying
from locum.command.process import execute
from locum.command.scripts import digest, digests_of, files_named_in
from locum.command.settings import HERE, CommandSystem, Solver
from locum.command.templates import Placeholder, filled, folders_under, placeholders, read_templates, written
from locum.errors import LocumError, unknown

PYTHON = "python"  # as a program, it is the interpreter that runs locum
THREAD_COUNTS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")
SCRIPT_SUFFIXES = (".py", ".sh", ".awk", ".pl", ".jl", ".m", ".R", ".tcl", ".lua", ".js", ".edp")
VERSION = "solver's version"
VERSION_SECONDS = 120
COARSEST_STEP = 1e-2  # of a range: how far a narrow placeholder may move a number
_BESIDE = re.compile(rf"(?<!@)@{HERE}@([^:]*)")  # a colon ends the path, as in PATH


class Program:
    """Making one asks the solver for its version, so it needs a benchmark that the user has named.

    Attributes:
        identity: All that a run's outcome depends on besides its design, as digests by what they stand for.
        reading: A digest of the steps that only read a finished run.
    """

    def __init__(self, system: CommandSystem, name: str, use_case: Any) -> None:
        if system.solver is None:
            raise LocumError(
                f"{name} has no [solver] that locum may run: a dataset or a model never starts a command. "
                "Give the TOML file that describes the solver."
            )
        self.system, self.name, self._use_case = system, name, use_case
        self.solver: Solver = system.solver
        solver = self.solver
        if solver.templates and solver.find(solver.templates).resolve() == Path(solver.folders[0]):
            raise LocumError(f"Give the templates of {name} a folder of their own, apart from the TOML file.")
        self.templates = read_templates(solver.find(solver.templates)) if solver.templates else {}
        self.subfolders = folders_under(solver.find(solver.templates)) if solver.templates else []
        self._inherited = {**os.environ, **dict.fromkeys(THREAD_COUNTS, str(solver.cores)), **use_case.environment()}
        self._states: dict[Path, tuple[int, ...]] = {}
        self._widths = self._checked_widths()
        self._check_no_old_results()
        self.version = self._version()
        steps = [*solver.prepare, *solver.run]
        decks = [os.fsdecode(template.text.encode("latin-1")) for template in self.templates.values()]
        self.identity: dict[str, Any] = {
            "templates": {name: digest(template.content) for name, template in self.templates.items()},
            "commands": [steps, solver.environment],
            "scripts": self._scripts([*steps, list(solver.environment.values())]) | self._outside_files(steps, decks),
            VERSION: self.version,
        }
        self.reading = digest([solver.read, self._scripts(solver.read) | self._outside_files(solver.read, [])])

    def __reduce__(self) -> tuple[Any, ...]:
        """A worker finds the solver for itself, in its own environment."""
        return _on_worker, (self.system, self.name, self._use_case, self.identity, self.reading)

    def command(self, step: Sequence[str], design: Design) -> list[str]:
        program, *arguments = (self._filled(argument, design) for argument in step)
        if program in self.templates:
            program = f"./{program}"
        return [sys.executable if program == PYTHON else program, *arguments]

    def environment(self, design: Design) -> dict[str, str]:
        return self._inherited | {key: self._filled(text, design) for key, text in self.solver.environment.items()}

    def as_written(self, design: Design) -> Design:
        """The design with only the digits that fit its placeholders, so that the dataset holds what the solver read."""
        return {
            name: float(written(value, self._widths.get(name))) if isinstance(value, float) else value
            for name, value in design.items()
        }

    def check_unchanged(self) -> None:
        """A script is read anew by each run, so one that is edited meanwhile would mix two solvers' results."""
        for file, state in self._states.items():
            if not file.exists() or state_of(file) != state:
                raise LocumError(
                    f"{file} was changed while the solver ran. Run the same command again. "
                    "If the solver itself writes it, name it by its absolute path, and list that in `untracked`."
                )

    def _digest_of(self, path: Path) -> str:
        digests = digests_of(path)
        self._states |= {file: state_of(file) for file in digests}
        return digest(list(digests.values()))

    def _scripts(self, steps: Sequence[Sequence[str]]) -> dict[str, str]:
        """Digests of the files outside the case that these steps name."""
        found = {}
        for step in steps:
            for argument in step:
                for beside in _BESIDE.finditer(argument):
                    found[beside[0]] = self._digest_of(self._beside(beside[1]))
                # A variable may also name a file that changes freely, such as a licence.
                if argument.startswith("/") and argument.endswith(SCRIPT_SUFFIXES) and Path(argument).is_file():
                    found[argument] = self._digest_of(Path(argument))
        return found

    def _outside_files(self, steps: Sequence[Sequence[str]], decks: Sequence[str]) -> dict[str, str]:
        """Digests of the files at absolute paths that templates or arguments name, such as a library of materials."""
        arguments = [argument for step in steps for argument in step[1:]]
        texts = [*decks, *arguments, *(f'"{argument.split("=", 1)[-1]}"' for argument in arguments)]
        names = {name for text in texts for name in files_named_in(text)} - set(self.solver.untracked)
        return {name: self._digest_of(Path(name)) for name in sorted(names)}

    def _filled(self, text: str, design: Design) -> str:
        return filled(_BESIDE.sub(lambda found: str(self._beside(found[1])), text), design)

    def _beside(self, rest: str) -> Path:
        if not rest.startswith("/") or not rest.strip("/."):
            raise LocumError(f"In {self.name}, @{HERE}@ must be followed by a path, as in @{HERE}@/mesh.py.")
        if not (path := self.solver.find(rest.lstrip("/"))).exists():
            raise LocumError(f"There is no {path}, which {self.name} names as @{HERE}@{rest}. Check the path.")
        return path

    @property
    def _steps(self) -> list[list[str]]:
        return [*self.solver.prepare, *self.solver.run, *self.solver.read]

    def _placeholders(self) -> Iterator[Placeholder]:
        for name, template in self.templates.items():
            yield from placeholders(template.text, f"the template {name}")
        for text in (*(argument for step in self._steps for argument in step), *self.solver.environment.values()):
            yield from placeholders(_BESIDE.sub("", text), f"the commands of {self.name}")

    def _checked_widths(self) -> dict[str, int]:
        """The narrowest placeholder of each parameter that has one with a width."""
        parameters, used, widths = self.system.parameters, set(), dict[str, int]()
        for name, width, where in self._placeholders():
            if name not in parameters:
                raise unknown(f"parameter in {where}:", name, parameters, f", or write @@{name}@@ for the text itself")
            used.add(name)
            if width:
                widths[name] = min(width, widths.get(name, width))
        for name in parameters:
            if name not in used:
                where = "a template" if self.templates else "a file that `solver.templates` names,"
                raise LocumError(
                    f"The parameter {name!r} would not reach the solver. Write @{name}@ in {where} or in a command."
                )
        for name, parameter in varying(parameters).items():
            ends = [*(parameter.range or ()), *(parameter.ood or ())]
            for value in parameter.choices or [parameter.at(share) for share in (0, 1 / 7, 3 / 7, 5 / 7, 1)]:
                text = written(value, widths.get(name))
                scale = abs(float(value)) if parameter.log else max(ends, default=0) - min(ends, default=0)
                if isinstance(value, float) and abs(float(text) - value) > COARSEST_STEP * scale:
                    raise LocumError(f"@{name}:{widths[name]}@ would turn {value} into {text.strip()}. Widen it.")
        return widths

    def _check_no_old_results(self) -> None:
        locations = [*self.system.results.values(), *self.solver.converged]
        for file in (location.file for location in locations if location.file):
            for name in self.templates:
                if PurePosixPath("/", name).match(f"/{file}"):
                    raise LocumError(
                        f"The templates hold {name}, which is read as a result. A run that failed to write it would "
                        "pass for one that succeeded. Remove it from the templates."
                    )

    def _version(self) -> str:
        """What the `version` command prints; without one, a digest of the programs' own files."""
        design = {name: parameter.at(0) for name, parameter in self.system.parameters.items()}
        for step in self._steps:
            self._check_scripts_are_found(step)
        programs = [self._installed(step, design) for step in self._steps]
        if self.solver.version is None:
            solving = programs[: len(programs) - len(self.solver.read)]
            return checksum(dict.fromkeys(program for program in solving if program))
        self._installed(self.solver.version, design)
        with TemporaryDirectory() as scratch:
            log, command = Path(scratch, "log"), self.command(self.solver.version, design)
            # The exit status says nothing: `ccx -v` ends with 201.
            ending = execute(command, Path(scratch), self.environment(design), log, VERSION_SECONDS)
            printed = log.read_text("utf-8", "replace").strip()
        found = re.search(self.solver.version_pattern or r"(?s).*\d.*", printed)
        if not found or ending.status in (None, 127):
            raise self._missing(f"`{' '.join(self.solver.version)}` printed no version, but {printed[-300:]!r}.")
        return found[0]

    def _installed(self, step: Sequence[str], design: Design) -> Path | None:
        """The file of a step's program, unless it is Python or lies in the case's folder."""
        program = self.command(step, design)[0]
        if step[0] == PYTHON or ("/" in program and not program.startswith("/")):
            return None
        found = shutil.which(program, path=self.environment(design).get("PATH"))
        if found is None:
            is_there = program.startswith("/") and Path(program).is_file()
            fault = "is not executable. Run `chmod +x` on it" if is_there else "is not installed, or not on the PATH"
            if " " in program and "/" not in program:
                raise LocumError(f"In {self.name}, give the program and each argument apart: {program.split()}.")
            raise self._missing(f"The program {program!r} {fault}.")
        return Path(found)

    def _missing(self, fault: str) -> LocumError:
        return LocumError(f"{fault} To install it, run: {self.solver.install}" if self.solver.install else fault)

    def _check_scripts_are_found(self, step: Sequence[str]) -> None:
        """A command runs in its case's folder, where a script that lies beside the TOML file is not."""
        for position, argument in enumerate(step):
            name = argument.removeprefix("./")
            is_script = name.endswith(SCRIPT_SUFFIXES) or (not position and name != argument)
            is_local = is_script and not name.startswith("/") and name not in self.templates
            if is_local and self.solver.find(name).is_file():
                raise LocumError(f"Commands run in each case's own folder. In {self.name}, write @{HERE}@/{name}.")


def _on_worker(system: CommandSystem, name: str, use_case: Any, identity: Mapping[str, Any], reading: str) -> Program:
    program = Program(system, name, use_case)
    changed = [key for key in identity if program.identity[key] != identity[key]]
    if changed or program.reading != reading:
        raise LocumError(f"it differs in the {' and the '.join(changed) or 'scripts'} of {name}.")
    return program
