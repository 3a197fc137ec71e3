import nbformat
import pytest
from manual.pages import NOTEBOOKS, ROOT
from nbclient import NotebookClient


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_runs_without_a_warning_and_shows_a_picture(name, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONWARNINGS", "ignore::DeprecationWarning")  # the oldest libraries warn of each other
    notebook = nbformat.read(ROOT / name, 4)
    assert not any(cell.get("outputs") for cell in notebook.cells), "Clear the outputs: stored ones go stale."

    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]

    assert [output.text for output in outputs if "UserWarning" in output.get("text", "")] == []
    shown = [output.get("data", {}) for output in outputs]
    assert any("image/png" in data or "<img" in data.get("text/html", "") for data in shown)
