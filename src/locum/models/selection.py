"""Choose the models that a run or a study compares, each under a different name."""

import logging
import os
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from locum.benchmark import Benchmark, find_use_case
from locum.data.dataset import Dataset, Manifest
from locum.errors import LocumError, unknown
from locum.models.catalogue import built_in_class, built_in_models, is_built_in
from locum.models.spec import ModelSpec
from locum.models.user.loading import is_source

NamedModels = list[tuple[str | None, Any]]  # each with the name that the user gave it, if any


def named_models(models: Any) -> NamedModels | None:
    """Make a list from one model, several, or a mapping that names them."""
    if models is None:
        return None
    if isinstance(models, Mapping):
        return list(models.items())
    is_one = isinstance(models, str | os.PathLike | type) or hasattr(models, "predict") or hasattr(models, "forward")
    if is_one or not isinstance(models, Iterable):
        return [(None, models)]
    return [(None, model) for model in dict.fromkeys(models)]


def check_stored_models(data: Dataset) -> None:
    """Before a stored dataset's own list of models is used. Only the user may name a file to run."""
    on_disk = Manifest.read(data.folder).benchmark.get("models", ())
    for model in data.benchmark.models:
        if is_source(model) and model in on_disk:
            raise LocumError(
                f"The dataset in {data.folder} lists the model {model!r}, but a dataset never starts code. "
                "Name the models with --models, and include that one only if you trust its file."
            )


def select_models(
    benchmark: Benchmark,
    asked: NamedModels | None,
    known_elsewhere: Collection[str] = (),
    used_earlier: Collection[str] = (),
) -> list[ModelSpec]:
    """Resolve the models `asked` for, or else the benchmark's, so that a wrong name shows before any work.

    A name that is `known_elsewhere` is skipped if this use case lacks it. The benchmark may also hold settings for
    the models `used_earlier` with a stored dataset.
    """
    use_case = find_use_case(benchmark.use_case)
    known = built_in_models(use_case)
    specs = [
        ModelSpec.resolve(model, use_case, name)
        for name, model in (_default_models(benchmark) if asked is None else asked)
        if not (isinstance(model, str) and model in known_elsewhere and model not in known)
    ]
    names = [spec.name for spec in specs]
    folded = [name.casefold() for name in names]  # as Windows and macOS compare files
    if len(set(folded)) < len(folded):
        repeated = names[folded.index(max(folded, key=folded.count))]
        raise LocumError(f"Two of the models are called {repeated}. Rename one, or give a dict from names to models.")
    if unused := benchmark.model_settings.keys() - {*known, *known_elsewhere, *used_earlier, *names}:
        raise unknown("model under `model_settings`:", min(unused), sorted({*known, *names}))
    return specs


def _default_models(benchmark: Benchmark) -> NamedModels:
    """The benchmark's list, without the models whose extra is not installed."""
    use_case = find_use_case(benchmark.use_case)
    missing = {}
    for name in benchmark.models:
        if is_built_in(name, use_case):
            try:
                built_in_class(name, use_case)
            except LocumError as error:
                missing[name] = error
    if missing:
        logging.getLogger("locum").warning("Left out: %s. %s", ", ".join(missing), next(iter(missing.values())))
    return [(None, name) for name in dict.fromkeys(benchmark.models) if name not in missing]
