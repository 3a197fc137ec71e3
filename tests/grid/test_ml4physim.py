import json

import pytest

from locum.grid.ml4physim import ACCURACY, competition_score

LAWS = {
    "CURRENT_POS": "current_positive",
    "VOLTAGE_POS": "voltage_positive",
    "LOSS_POS": "loss_positive",
    "DISC_LINES": "open_lines",
    "CHECK_LOSS": "loss_range",
    "CHECK_GC": "global_balance",
    "CHECK_LC": "local_balance",
    "CHECK_JOULE_LAW": "joule",
}


def split(errors, percentages):
    return {
        "accuracy": {name: {ACCURACY[name[0]][0]: value} for name, value in errors.items()},
        "physics": {LAWS[key]: {"violation": value / 100} for key, value in percentages.items()},
    }


def test_the_organisers_worked_examples_are_reproduced(shared):
    examples = json.loads((shared / "reference/grid/score_examples.json").read_text())
    examples = [example for example in examples.values() if "score_by_speed_up" in example]
    assert len(examples) >= 3
    for example in examples:
        test, ood = (split(*example[name]["inputs"].values()) for name in ("test", "test_ood_topo"))
        for speed_up, expected in example["score_by_speed_up"].items():
            assert competition_score({"splits": {"test": test, "ood": ood}}, float(speed_up)) == pytest.approx(expected)


def test_values_that_are_not_finite_earn_nothing_but_the_points_for_speed():
    lost = split({f"{name}_{end}": None for name in ACCURACY for end in ("or", "ex")}, dict.fromkeys(LAWS, 100))
    assert competition_score({"splits": {"test": lost, "ood": lost}}, 5) == pytest.approx(4)
