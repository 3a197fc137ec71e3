"""`stored/` holds what each format version wrote. Later versions must open it: add samples, and never remake them."""

from pathlib import Path

import pytest

import locum

STORED = Path(__file__).parent / "stored" / "format-1"


def test_a_stored_model_scores_on_its_stored_dataset_as_its_stored_scorecard_says(tmp_path):
    before = locum.open_scorecard(STORED / "scorecard.json")
    now = locum.score(STORED / "model", STORED / "data", splits=["test"])

    errors = [card["splits"]["test"]["accuracy"]["a_or"]["mae"] for card in (now, before)]
    assert errors[0] == pytest.approx(errors[1], rel=1e-4)
    assert now["data"]["id"] == before["data"]["id"]
    assert "a_or MAPE90" in locum.write_report([before, now], tmp_path / "report.html").read_text()


def test_the_stored_grid_still_solves_to_the_stored_rows():
    card = locum.score("exact", STORED / "data", splits=["test"])
    assert card["splits"]["test"]["accuracy"]["a_or"]["mae"] < 1e-3
