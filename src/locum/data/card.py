"""The card of a Parquet export: Markdown, under the YAML header that Hugging Face's `datasets` reads."""

import json
import re

from locum.data.dataset import Dataset, Split


def dataset_card(data: Dataset, splits: list[Split], names: list[str]) -> str:
    """It leaves out the seed, so that sharing some splits does not give away the others."""
    benchmark = data.benchmark
    roles = dict.fromkeys(benchmark.inputs, "input") | dict.fromkeys(benchmark.outputs, "output")
    variables = {name: data.variables[name] for name in names}
    lines = [
        "---",
        f"pretty_name: {json.dumps(benchmark.name)}",
        "task_categories: [tabular-regression]",
        "tags: [physics, simulation, surrogate-model]",
        "configs:",
        "- config_name: default",
        "  data_files:",
        *(f"  - {{split: {split.name}, path: {split.name}.parquet}}" for split in splits),
        "---",
        f"\n# {_text(benchmark.name)}\n",
        f"{_text(benchmark.description)} Exported by locum from dataset `{data.id}`.".strip(),
        f"`{data.use_case.system_file}` describes the system.",
        "\n| Split | Rows |\n|---|---|",
        *(f"| `{split.name}` | {split.solved_rows:,} |" for split in splits),
        "\n| Column | Role | Shape of a row | Type | Unit |\n|---|---|---|---|---|",
        *(
            f"| {_text(name)} | {roles.get(name, 'not for models')} | {' × '.join(map(str, own.shape)) or 'one value'} "
            f"| {own.dtype} | {_text(own.unit)} |"
            for name, own in variables.items()
        ),
        "",
        *(f"- {_text(note)}" for note in data.manifest.notes),
    ]
    return "\n".join(lines).rstrip() + "\n"


def _text(text: str) -> str:
    """Users' text, on one line and with no markup but code."""
    return re.sub(r"[\\*\[\]<>|#&]|\b_|_\b", r"\\\g<0>", " ".join(text.split()))
