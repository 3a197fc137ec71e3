import numpy as np

import locum


def test_it_earns_the_top_grade_on_accuracy_out_of_distribution(datasets, tmp_path):
    data = datasets("grid118-competition")
    locum.train("shortcut", data, tmp_path)
    accuracy = locum.score(tmp_path, data, splits=["ood"])["splits"]["ood"]["accuracy"]

    assert {own["grade"] for own in accuracy.values() if "grade" in own} == {"great"}
    assert accuracy["a_or"]["mape90"] > 1e-5  # it is not the exact solver in disguise


def test_rows_with_a_large_residual_and_only_those_are_solved_exactly(remedial):
    model, rows = locum.train("shortcut", remedial).model, remedial["ood"]
    inputs = rows.solved(remedial.benchmark.inputs)
    residuals = model.residuals(inputs)
    model.largest_residual_mva = np.median(residuals)
    error, passed_on = abs(model.predict(inputs)["p_or"] - rows["p_or"]).max(axis=1), residuals > np.median(residuals)

    assert error[passed_on].max() < 1e-4 < np.median(error[~passed_on])
    assert np.corrcoef(np.log([residuals[~passed_on], error[~passed_on]]))[0, 1] > 0.7
