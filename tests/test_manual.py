"""The manual's examples run as they are printed."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def test_the_readmes_own_model_is_trained_and_scored(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("nearest.py").write_text(blocks("README.md", "python")[0])
    results = [command(*line.split()[1:]) for line in blocks("README.md", "sh")[-1].splitlines()]

    assert [status for status, _ in results] == [0, 0]
    assert "Nearest" in results[1][1] and "a_or MAPE90" in results[1][1]


@pytest.mark.parametrize("example", blocks("docs/power-flow.md", "python"))
def test_the_power_flow_examples_print_numbers(example, capsys):
    exec(example, {})
    printed = capsys.readouterr().out
    assert re.search(r"\d\.\d", printed) and "nan" not in printed


def test_every_link_leads_somewhere():
    for page in ROOT / "README.md", *ROOT.glob("docs/*.md"):
        for target in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text("utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
