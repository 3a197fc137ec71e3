"""Where to search for a model's settings."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from locum.errors import LocumError
from locum.experiments.trials import setting_names

_LAYERS = [[width] * depth for width in (128, 200, 300) for depth in (1, 2, 3)]
USUAL: dict[str, Any] = {
    "learning_rate": "3e-4..3e-2",
    "batch_size": [64, 128, 256, 512],
    "activation": ["relu", "leaky_relu", "silu"],
    "layers": [[width] * depth for width in (128, 200, 300, 400) for depth in (2, 3, 4)],
    "trunk": _LAYERS,
    "decoder": _LAYERS,
    "hidden": [8, 16, 32],
    "rounds": "3..6",
}


class Span(NamedTuple):
    low: float
    high: float

    @property
    def is_logarithmic(self) -> bool:
        return 0 < 10 * self.low <= self.high


Space = dict[str, Span | list[Any]]


def search_space(kind: type, given: Mapping[str, Any] | None, fixed: Mapping[str, Any]) -> Space:
    """What is `given`, or else the usual ranges of those of the model's settings that are not `fixed`."""
    if both := sorted((given or {}).keys() & fixed.keys()):
        raise LocumError(f"{both[0]} is both set and searched. Give it once.")
    names = set(getattr(kind, "usually_searched", None) or setting_names(kind)) - fixed.keys()
    usual = {name: values for name, values in USUAL.items() if name in names}
    if not (given or usual):
        raise LocumError(f"{kind.__name__} has no usual settings left to search. Name some, as in --search KEY=1..10.")
    return {name: _parsed(name, values) for name, values in (given or usual).items()}


def _parsed(name: str, values: Any) -> Span | list[Any]:
    if isinstance(values, list) and values:
        return values
    try:
        low, high = values if isinstance(values, tuple) else map(_number, values.split(".."))
        if low < high and math.isfinite(high - low):
            return Span(low, high)
    except (ValueError, TypeError, AttributeError):
        pass
    raise LocumError(f"Cannot search {name} over {values!r}. Give a range LOW..HIGH, or a list such as [64, 128].")


def _number(text: str) -> float:
    return int(text) if text.strip().lstrip("-").isdecimal() else float(text)


def suggest(trial: Any, space: Space) -> dict[str, Any]:
    """Optuna's choices must be scalars, so it is given their positions."""
    chosen = {}
    for name, values in space.items():
        if isinstance(values, Span):
            draw = trial.suggest_int if all(isinstance(end, int) for end in values) else trial.suggest_float
            chosen[name] = draw(name, *values, log=values.is_logarithmic)
        else:
            chosen[name] = values[trial.suggest_categorical(name, range(len(values)))]
    return chosen
