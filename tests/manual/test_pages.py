"""What the manual names exists."""

import re

import pytest
import typer.main
from manual.pages import NOTEBOOKS, PAGES, ROOT, blocks, commands_in, text_of

from locum.cli import app


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES + NOTEBOOKS)
def test_every_link_leads_to_a_file_and_a_heading(page):
    for file, heading in re.findall(r"\]\((?!http)([\w./-]*)#?([^)\s]*)\)", text_of(page)):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert target.exists(), file
        assert not heading or heading in anchors(target), f"{file}#{heading}"


def test_the_readme_links_every_page_and_notebook():
    assert [page for page in PAGES[1:] + NOTEBOOKS if f"]({page}" not in text_of("README.md")] == []


def test_every_script_that_a_page_names_exists():
    named = {path for page in PAGES for path in re.findall(r"\b(?:benchmarks|tests)/[\w/]+\.py", text_of(page))}
    assert named and [path for path in named if not (ROOT / path).exists()] == []


@pytest.mark.parametrize("page", PAGES)
def test_every_command_on_a_page_is_one_that_locum_takes(page):
    commands = typer.main.get_command(app).commands
    for language, text in blocks(page):
        for name, *arguments in commands_in(text) if language == "sh" else ():
            commands[name].make_context(name, arguments)
