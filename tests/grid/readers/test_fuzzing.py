"""Whatever a file holds, reading gives a result or a `LocumError`. Set LOCUM_FUZZ_EXAMPLES for a longer run."""

import os
import re
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from locum.errors import LocumError
from locum.grid.readers import read_network
from locum.grid.readers.matlab import run_file
from locum.grid.readers.matlab.functions import FILLED, OF_NUMBERS, OF_SHAPE

fuzzing = settings(
    max_examples=int(os.environ.get("LOCUM_FUZZ_EXAMPLES", 150)), derandomize=True, deadline=None, database=None
)
pytestmark = pytest.mark.filterwarnings("error")

ATOMS = ["0", "1", "2", "-1", "0.5", "1e308", "1e12", "Inf", "NaN", "[]", "{}", "true", "end", "'a'", "{'a'; 'b'}"]
VARIABLES = ["mpc", "mpc.bus", "mpc.gen", "mpc.branch", "mpc.baseMVA", "mpc.bus_name", "mpc.dcline", "mpc.bus.x"]
OPERATORS = ["+", "-", "*", "/", "^", ".*", "./", ".^", ":", "==", "<", "&", "||", "&&"]
FRAGMENTS = [*ATOMS, *VARIABLES, *OPERATORS, *"[]{}()'\";,=~%\n ", "...", "\n%{\n", "\n%}\n", "if ", "function "]


def indexed(names, subscripts):
    arguments = st.lists(st.just(":") | subscripts, max_size=3).map(", ".join)
    return st.builds("{}({})".format, st.sampled_from(names), arguments)


expressions = st.recursive(
    st.sampled_from(ATOMS + VARIABLES),
    lambda inner: st.one_of(
        st.builds("({} {} {})".format, inner, st.sampled_from(OPERATORS), inner),
        st.builds(
            str.format, st.sampled_from(["[{} {}]", "[{}; {}]", "{{{}, {}}}", "-{}", "~{}", "{}'"]), inner, inner
        ),
        indexed([*VARIABLES, *OF_NUMBERS, *OF_SHAPE, *FILLED], inner),
    ),
    max_leaves=5,
)
statements = st.builds("{} = {};".format, st.sampled_from(VARIABLES) | indexed(VARIABLES, expressions), expressions)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "case.m"


def read_or_refuse(path, content):
    path.write_bytes(content)
    with suppress(LocumError):
        read_network(path)


@fuzzing
@given(code=st.lists(statements, min_size=1, max_size=2))
def test_any_statements_after_a_case(path, small_case_text, code):
    read_or_refuse(path, "\n".join([small_case_text, *code]).encode())


@fuzzing
@given(
    edits=st.lists(st.tuples(st.integers(0, 999), st.sampled_from(FRAGMENTS).map(str.encode) | st.binary()), max_size=4)
)
def test_any_damage_to_a_case(path, small_case_text, edits):
    pieces = re.split(rb"(\s+)", small_case_text.encode())
    for place, replacement in edits:
        pieces[place % len(pieces)] = replacement
    read_or_refuse(path, b"".join(pieces))


@fuzzing
@given(
    rows=st.lists(st.sampled_from([*"0123  ,;\n-+.e", "Inf", "NaN", "inf", "i", "...", "%"]), max_size=12).map("".join)
)
def test_the_short_cut_for_plain_rows_agrees_with_the_parser(path, rows):
    def outcome(shortcut):
        path.write_text(f"x = [{rows}\n\n];")
        with pytest.MonkeyPatch.context() as patch, suppress(LocumError):
            if not shortcut:
                patch.setattr("locum.grid.readers.matlab.scanner.Scanner.take_plain_rows", lambda *_: None)
            return run_file(path, {}, {})[1]["x"]
        return "refused"

    np.testing.assert_equal(outcome(shortcut=True), outcome(shortcut=False))
