import re
import runpy

from manual.pages import ROOT, text_of

from locum.cli import app


def test_the_generated_pages_are_current():
    pages = runpy.run_path(str(ROOT / "docs/reference.py"))["pages"]()
    assert [path.name for path, text in pages.items() if path.read_text("utf-8") != text] == [], "Run `make docs`."


def test_the_benchmark_times_every_command():
    timed = re.findall(r'"locum ([\w-]+)', text_of("benchmarks/everything.py"))
    assert {command.name for command in app.registered_commands} <= set(timed)
