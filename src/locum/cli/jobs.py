"""List the commands in `locum --help` by the job that they serve."""

from typing import Any

from typer.core import TyperGroup

JOBS = {
    "Train and judge surrogates": ("run", "list", "generate", "import", "train", "score", "report", "tune", "study"),
    "Bring a model of your own": ("starter", "check"),
    "Use a trained model": ("predict", "calibrate", "export-onnx"),
    "Study a power grid": ("solve", "relieve", "benchmark", "store"),
    "Recover a network from its meters": ("identify", "what-if", "hosting", "identify-study"),
    "Host a competition": ("compete", "leaderboard", "codabench"),
}


class ByJob(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        listed = {name for names in JOBS.values() for name in names}
        others = [name for name in self.commands if name not in listed]
        longest = max(map(len, self.commands))
        for job, names in {**JOBS, "Other commands": others}.items():
            room = formatter.width - longest - 6
            with formatter.section(job):
                formatter.write_dl(
                    [(name.ljust(longest), self.commands[name].get_short_help_str(room)) for name in names]
                )
