"""What the core asks of models and of use cases. It imports nothing of ours."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from numpy import ndarray

Fields = Mapping[str, ndarray]  # one row per sample
Shapes = Mapping[str, tuple[int, ...]]  # of one row
Given = Literal["data", "wiring", "physics"]
SPLITS = ("train", "val", "test", "ood")


@dataclass(frozen=True)
class Task:
    """All that a model is told before it sees any rows."""

    inputs: Shapes
    outputs: Shapes
    units: Mapping[str, str] = field(default_factory=dict)
    system: Any = None  # nothing, the wiring or the physics, as the model's `given` asks
    seed: int = 0
    device: str = "cpu"
    checkpoint: Path | None = None  # a file in which `fit` may keep its progress, and find it after an interruption


class Examples(NamedTuple):
    inputs: Fields
    targets: Fields


class Predictor(Protocol):
    def predict(self, inputs: Fields) -> Fields: ...


class Surrogate(Predictor, Protocol):
    """Built as `Model(task, **settings)`. It may also have `given`, `history`, `save(folder)` and `load(folder)`."""

    def fit(self, inputs: Fields, targets: Fields, *, val: Examples | None) -> None: ...


class Tally(NamedTuple):
    """A law's findings on some rows. Tallies add up, so rows can be scored a few at a time."""

    violations: int
    cases: int
    residual: float = 0.0  # sum of magnitudes, in the law's unit
    scale: float = 0.0  # sum of the magnitudes that the residual is weighed against


class Evidence(NamedTuple):
    """What a law looks at. `truth` also holds whatever the use case stores apart from inputs and outputs."""

    system: Any
    inputs: Fields
    predicted: Fields
    truth: Fields


@dataclass(frozen=True)
class Law:
    title: str
    needs: tuple[str, ...]  # predicted variables, without which it is not evaluated
    check: Callable[[Evidence, float], Tally]  # the number is the tolerance
    tolerance: float = 0.0
    unit: str = ""


class Variable(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    unit: str


class Part(NamedTuple):
    fields: Fields
    rejected: Mapping[str, int]  # draws that were replaced, by reason


class Origin(NamedTuple):
    """What a dataset records besides its rows."""

    system: Any
    variables: Mapping[str, Variable]  # all that may be stored; one named "status" is 0 in rows that were solved
    notes: Sequence[str]  # what a reader of the scores must know; every report repeats them
    provenance: Mapping[str, Any]  # plain data; a run resumes only if it is unchanged


class Simulator(Protocol):
    """Makes one benchmark's rows. A part depends on the seed, split and rows only; any thread may make it."""

    origin: Origin
    part_rows: int

    def make_part(self, split: str, rows: range, seed: int) -> Part: ...


class Plot(NamedTuple):
    title: str
    caption: str
    figure: Any  # matplotlib's


class UseCase(Protocol):
    """A field of physics. A package adds one through the entry point group `locum.use_cases`.

    Every use case is imported to look up a benchmark's name, so its module imports heavy things on use.
    """

    benchmarks: Path  # a folder of TOML files
    system_settings: type  # pydantic models of a benchmark's `system` and of a split's `sampling`
    sampling_settings: type
    system_file: str

    @property
    def models(self) -> Mapping[str, str]:
        """Its own, as name -> "module:Class". The one named "exact" is the baseline for speed."""

    @property
    def laws(self) -> Mapping[str, Law]: ...

    def simulator(self, benchmark: Any) -> Simulator: ...

    def recognise(self, benchmark: Any, sample: Fields) -> Origin:
        """For rows that another tool made. Raises if they cannot come from the benchmark's system."""

    def save_system(self, system: Any, path: Path) -> None: ...

    def load_system(self, path: Path) -> Any: ...

    def wiring(self, system: Any, benchmark: Any) -> Any:
        """The system without any physical parameter."""

    def limits(self, system: Any) -> Fields:
        """For outputs of one shape, the value above which an element is overloaded; may be empty."""

    def peers(self, system: Any) -> Mapping[str, Predictor]:
        """Other solvers that are installed, as further baselines for speed."""

    def describe(self, system: Any, inputs: Fields, predicted: Fields, truth: Fields) -> dict[str, Any]:
        """Plain data that the scorecard keeps for `plots`, given a few test rows."""

    def plots(self, cards: Sequence[Mapping[str, Any]]) -> Sequence[Plot]: ...
