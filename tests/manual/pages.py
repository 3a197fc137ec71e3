"""The manual's pages, and the examples on them."""

import re
import shlex
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *sorted(f"docs/{page.name}" for page in ROOT.glob("docs/*.md"))]
NOTEBOOKS = sorted(f"notebooks/{notebook.name}" for notebook in ROOT.glob("notebooks/*.ipynb"))


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page):
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)^```", text_of(page), re.DOTALL | re.MULTILINE)


def commands_in(script):
    """The arguments of each line that calls locum."""
    lines = script.replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("locum ")]
