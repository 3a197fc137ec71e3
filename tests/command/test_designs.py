from itertools import islice

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from locum import LocumError
from locum.command.designs import space_filling
from locum.command.failures import Failures
from locum.command.parameters import Parameter, as_columns
from locum.command.templates import Template, filled, write_templates, written

SPACE = {
    name: Parameter.model_validate(own)
    for name, own in {
        "plain": {"range": [-2, 6], "ood": [6, 8]},
        "wide": {"range": [1e-4, 1e4], "log": True},
        "whole": {"range": [1, 4], "integer": True, "ood": [4, 6]},
        "metal": ["steel", "tin"],
        "fixed": 3,
    }.items()
}


def drawn(split, count, seed=0):
    return list(islice(space_filling(SPACE, split, seed), count))


def test_every_kind_of_parameter_is_covered_evenly():
    designs = drawn("train", 32)
    columns = as_columns(SPACE, designs)

    assert np.bincount((columns["plain"] + 2).astype(int)).tolist() == [4] * 8
    assert np.bincount((np.log10(columns["wide"]) + 4).astype(int)).tolist() == [4] * 8
    assert np.bincount(columns["whole"].astype(int)).tolist() == [0, 8, 8, 8, 8]
    assert columns["metal"].sum() == 16 and "fixed" not in columns
    assert {(type(design["whole"]), design["fixed"]) for design in designs} == {(int, 3)}
    assert drawn("test", 1) != designs[:1] != drawn("train", 1, seed=1)


def test_an_ood_design_has_exactly_one_parameter_beyond_its_range():
    columns = as_columns(SPACE, drawn("ood", 20))

    assert ((columns["plain"] > 6) != (columns["whole"] > 4)).all()
    assert (columns["plain"] > 6).sum() == 10


@given(st.floats(-1e30, 1e30).filter(lambda x: not 0 < abs(x) < 1e-30), st.integers(8, 20))
def test_a_number_fills_its_columns_and_has_a_point(number, width):
    text = written(number, width)

    assert len(text) == width and "." in text
    assert float(text) == pytest.approx(number, rel=10.0 ** (7 - width) + 1e-15)
    assert float(written(float(text), width)) == float(text)


@pytest.mark.parametrize(
    ("value", "width", "text"),
    [(0.1, None, "0.1"), (2.1e11, 8, " 2.1e+11"), (1234567.0, 8, "1234567."), (3, 4, "   3"), ("tin", 5, "tin  ")],
)
def test_how_values_are_written(value, width, text):
    assert written(value, width) == text


def test_a_number_that_cannot_fit_is_refused():
    with pytest.raises(LocumError, match="does not fit in 3 columns"):
        written(123456.0, 3)


def test_a_solvers_own_syntax_is_left_alone(tmp_path):
    text = "U ${{ 2*$speed }}; #calc {a {b @x@;}} me@site.org @@x@@ \r\n"
    templates = {"0/U": Template(text.encode() + b"\xb0 @m@", True), "blob": Template(b"\0@x@", False)}
    write_templates(templates, {"x": 1.5, "m": "é"}, tmp_path)

    assert filled(text, {"x": 1.5}) == "U ${{ 2*$speed }}; #calc {a {b 1.5;}} me@site.org @x@ \r\n"
    assert (tmp_path / "0/U").read_bytes().endswith(b"@x@ \r\n\xb0 \xc3\xa9")
    assert (tmp_path / "blob").read_bytes() == b"\0@x@"


def test_failures_are_traced_to_their_region_and_chance_ones_to_none():
    space = {name: Parameter(range=(0, 1)) for name in "abcde"}
    rng = np.random.default_rng(0)
    columns, asked = (dict(zip(space, rng.random((5, rows)), strict=True)) for rows in (120, 2000))

    corner = Failures.among(space, columns, (columns["b"] > 0.6) & (columns["d"] < 0.3))
    (region,) = corner.regions
    is_inside, is_doubted = (asked["b"] > 0.6) & (asked["d"] < 0.3), corner.are_likely(space, asked)

    assert [limit.name for limit in region.limits] == ["b", "d"] and region.failed == region.runs
    assert is_doubted[is_inside].mean() > 0.9 and is_doubted[~is_inside].mean() < 0.15
    assert sum(bool(Failures.among(space, columns, rng.random(120) < 0.1).regions) for _ in range(20)) <= 1
