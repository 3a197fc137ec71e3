"""Build a Codabench bundle, version 2."""

import json
import logging
import math
import os
import secrets
import shutil
import tempfile
import zipfile
from collections.abc import Iterable
from datetime import date
from importlib.metadata import distribution
from importlib.resources import files
from pathlib import Path
from typing import Any

import tomli_w
import yaml
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from locum._support.folders import UNFINISHED, PathLike, claim, write_record, write_text
from locum._support.pages.figures import COLOURS, new_figure
from locum._support.settings import validated
from locum.benchmark import Benchmark, load_benchmark
from locum.competition.process import Limits
from locum.competition.programs import COLUMNS, HIDDEN_COLUMNS, KEY, TERMS
from locum.competition.secrecy import (
    check_secret,
    copy_inputs,
    copy_without_seed,
    hidden_splits,
    secret_seed,
    with_secret_rows,
)
from locum.competition.submissions import MOST_BYTES, MOST_FILES
from locum.data.dataset import MANIFEST, Dataset, open_dataset
from locum.data.generation import generate
from locum.errors import LocumError
from locum.geometry import POINTS
from locum.models.first_steps import write_starter

KIND, FORMAT, RECORD = "Codabench bundle", 1, "bundle.json"
QUEUE_SECONDS = 600  # the most that Codabench's default queue gives a program, whatever its phase asks for
OVERHEAD_SECONDS = 240  # for compiling and timing the exact solver, beside the submission's own limit
PROGRAMS = {"ingestion": "/app/input_data /app/ingested_program /app/output", "scoring": "/app/input /app/output"}
PARTS = ("bundle.zip", "bundle", "docker")
PAGES = ("overview", "submission", "evaluation")
Source = PathLike | Benchmark | Dataset


def write_bundle(
    benchmarks: Source | Iterable[Source],
    out: PathLike,
    *,
    title: str = "Surrogates for physical simulators",
    image: str = "locum-competition:latest",
    rows: int | None = None,
    seconds: float = 360,
    memory_gb: float = 8,
) -> Path:
    """Build a competition for Codabench: `bundle.zip`, which is returned, the same as `bundle/`, and `docker/`.

    A stored dataset, such as an imported one, may stand in for a benchmark. Its test and ood rows are the hidden ones.
    """
    given = [benchmarks] if isinstance(benchmarks, str | os.PathLike | Benchmark | Dataset) else benchmarks
    sources = [_opened(source, rows) for source in given]
    plans = [source.benchmark if isinstance(source, Dataset) else source for source in sources]
    limits = validated(Limits, {"seconds": seconds, "memory_gb": memory_gb}, "the limits")
    if not plans or len({plan.name for plan in plans}) < len(plans):
        raise LocumError("A bundle needs one or more benchmarks, each with its own name.")
    if limits.seconds + OVERHEAD_SECONDS > QUEUE_SECONDS:
        logging.getLogger("locum").warning(
            "Codabench's default queue leaves a submission %d s. For %g s, give the competition a queue of your own.",
            QUEUE_SECONDS - OVERHEAD_SECONDS,
            limits.seconds,
        )
    with claim(out, KIND, RECORD) as folder:
        if any((folder / name).exists() for name in PARTS):
            raise LocumError(f"{folder} holds a bundle, whose hidden rows cannot be made again. Give another folder.")
        write_record(folder / RECORD, KIND, FORMAT, {})
        for leftover in folder.glob(f"{UNFINISHED}-*"):
            shutil.rmtree(leftover)
        with tempfile.TemporaryDirectory(dir=folder, prefix=f"{UNFINISHED}-") as scratch:
            archive, bundle, docker = (Path(scratch, name) for name in PARTS)
            tasks = _write_tasks(sources, plans, bundle, limits)
            _write_texts(bundle, docker, {"title": title, "image": image, "plans": plans, "limits": limits})
            competition = _competition(title, image, tasks, limits)
            write_text(bundle / "competition.yaml", yaml.safe_dump(competition, sort_keys=False, allow_unicode=True))
            _zip(bundle, archive)
            for name in PARTS:
                Path(scratch, name).rename(folder / name)
    return folder / archive.name


def _opened(source: Source, rows: int | None) -> Benchmark | Dataset:
    if isinstance(source, Benchmark) or not (isinstance(source, Dataset) or Path(source, MANIFEST).is_file()):
        return load_benchmark(source) if rows is None else load_benchmark(source).with_rows(rows)
    if rows is not None:
        raise LocumError("A stored dataset keeps its rows. Leave out --rows.")
    return open_dataset(source)


def _zip(folder: Path, path: Path) -> None:
    # Measured values hardly compress, so the quickest level loses little.
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as archive:
        for entry in sorted(folder.rglob("*")):
            archive.write(entry, entry.relative_to(folder))


def _write_rows(source: Benchmark | Dataset, index: int, bundle: Path) -> Dataset:
    """Generate one benchmark's rows, and return the public ones. They share no seed with the hidden ones."""
    task = bundle / f"task_{index}"
    with tempfile.TemporaryDirectory(dir=bundle.parent) as scratch:
        drawn = source if isinstance(source, Dataset) else generate(source, scratch, seed=secret_seed())
        data = with_secret_rows(drawn, task / "reference_data")
        check_secret(drawn, data)
    hidden = hidden_splits(data)
    public = copy_without_seed(data, [split for split in data if split not in hidden], task / "input_data" / "public")
    copy_inputs(data, hidden, task / "input_data" / "hidden")
    shutil.copytree(public.folder, bundle / "public_data" / task.name)
    return public


def _write_tasks(
    sources: list[Benchmark | Dataset], plans: list[Benchmark], bundle: Path, limits: Limits
) -> list[dict[str, Any]]:
    rows_ids = {plan.name: _write_rows(sources[index], index, bundle).rows_id for index, plan in enumerate(plans)}
    tasks = [_task(plan, index) for index, plan in enumerate(plans)]
    for task in tasks:
        write_text(bundle / task["input_data"] / TERMS, json.dumps({"limits": limits.model_dump(), "tasks": rows_ids}))
    return tasks


def _task(plan: Benchmark, index: int) -> dict[str, Any]:
    programs = {f"{name}_program": f"{name}_program" for name in PROGRAMS}
    return {
        "index": index,
        "name": plan.name,
        "description": plan.description or plan.name,
        "input_data": f"task_{index}/input_data",
        "reference_data": f"task_{index}/reference_data",
        **programs,
    }


def _competition(title: str, image: str, tasks: list[dict[str, Any]], limits: Limits) -> dict[str, Any]:
    phase = {
        "index": 0,
        "name": "Main",
        "description": "Each submission is trained or loaded, and scored on hidden rows.",
        "start": date.today().isoformat(),
        "max_submissions_per_day": 5,
        "max_submissions": 100,
        "execution_time_limit": math.ceil(limits.seconds) + OVERHEAD_SECONDS,
        "hide_prediction_output": True,  # predictions could carry the hidden inputs out
        "tasks": [task["index"] for task in tasks],
        "starting_kit": "starting_kit",
        "public_data": "public_data",
    }
    columns = [
        {"title": heading, "key": key, "index": index, "sorting": "desc", "hidden": key in HIDDEN_COLUMNS}
        for index, (key, heading) in enumerate(COLUMNS.items())
    ]
    # Several submissions each, so that a participant can enter every class.
    leaderboard = {
        "index": 0,
        "title": "Results",
        "key": "results",
        "submission_rule": "Add_And_Delete_Multiple",
        "columns": columns,
    }
    return {
        "version": 2,
        "title": title,
        "description": "Can a learned model stand in for a physical simulator?",
        "image": "logo.png",
        "docker_image": image,
        "enable_detailed_results": True,
        "terms": "pages/terms.md",
        "pages": [{"title": page.capitalize(), "file": f"pages/{page}.md"} for page in PAGES],
        "tasks": tasks,
        "phases": [phase],
        "leaderboards": [leaderboard],
    }


def _write_texts(bundle: Path, docker: Path, values: dict[str, Any]) -> None:
    loader = FileSystemLoader(Path(__file__).parent / "templates")
    templates = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True, keep_trailing_newline=True
    )
    values |= {"most_gb": MOST_BYTES >> 30, "most_files": MOST_FILES}
    for page in (*PAGES, "terms"):
        write_text(bundle / "pages" / f"{page}.md", templates.get_template(f"{page}.md").render(values))
    key = secrets.token_hex(32)
    for name, arguments in PROGRAMS.items():
        write_text(bundle / f"{name}_program" / KEY, key)
        write_text(
            bundle / f"{name}_program" / f"{name}.py",
            f'from locum.competition.programs import main\n\nmain("{name}")\n',
        )
        write_text(
            bundle / f"{name}_program" / "metadata.yaml", f"command: python3 /app/program/{name}.py {arguments}\n"
        )
    write_starter(bundle / "starting_kit" / "model.py", meshes=POINTS in values["plans"][0].inputs)
    shutil.copyfile(bundle / "pages" / "submission.md", bundle / "starting_kit" / "README.md")
    _copy_package(docker / "locum")
    _zip(docker, bundle / "public_data" / "locum.zip")
    write_text(docker / "Dockerfile", templates.get_template("Dockerfile").render())
    logo = new_figure(2, 2)
    logo.text(0.5, 0.5, "locum", ha="center", va="center", fontsize=32, color="white", weight="bold")
    logo.savefig(bundle / "logo.png", facecolor=COLOURS[0], dpi=128)


def _copy_package(folder: Path) -> None:
    """Copy the running locum into `folder`, as a project that pip can install."""
    shutil.copytree(str(files("locum")), folder / "src" / "locum", ignore=shutil.ignore_patterns("__pycache__"))
    installed = distribution("locum")
    required = [requirement for requirement in installed.requires or () if "extra ==" not in requirement]
    commands, use_cases = (
        {point.name: point.value for point in installed.entry_points.select(group=group)}
        for group in ("console_scripts", "locum.use_cases")
    )
    project = {
        "name": "locum",
        "version": installed.version,
        "license": "MPL-2.0",
        "requires-python": installed.metadata["Requires-Python"],
        "dependencies": required,
        "scripts": commands,
        "entry-points": {"locum.use_cases": use_cases},
    }
    build = {"requires": ["hatchling"], "build-backend": "hatchling.build"}
    write_text(folder / "pyproject.toml", tomli_w.dumps({"project": project, "build-system": build}))
