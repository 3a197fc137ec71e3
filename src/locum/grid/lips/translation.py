"""Tell LIPS's benchmark files from its model files, and translate a section of either."""

from pathlib import Path

from locum.contracts import Translation
from locum.errors import LocumError, listed
from locum.grid.lips.benchmarks import translate_benchmark
from locum.grid.lips.ini import IniFile
from locum.grid.lips.models import translate_model


def translate(path: Path, section: str | None) -> Translation:
    file = IniFile(path)
    if file.has("env_name"):
        if section is None and len(file.sections) > 1:
            raise LocumError(
                f"{path} holds several benchmarks: {listed(file.sections, 24)}. Name one, as {path}:{file.sections[0]}."
            )
        section = file.spelled(section or next(iter(file.sections), "DEFAULT"))
        return translate_benchmark(file.values(section), path, section)
    if file.has("layers") or file.has("sizes_main"):
        section = file.spelled(section or "DEFAULT")
        return translate_model(file.values(section), f"{path}:{section}")
    raise LocumError(
        f"{path} has no `env_name`, `layers` or `sizes_main`. Give one of LIPS's files for a grid benchmark, a fully "
        "connected network or a LeapNet. For ScoreConfig.ini, use --rules ml4physim-2024 or a benchmark's thresholds."
    )
