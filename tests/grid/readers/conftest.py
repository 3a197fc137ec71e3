from pathlib import Path

import pytest

from locum.grid.readers import read_network

SMALL_CASE = """\
function mpc = small
mpc.version = '2';
mpc.baseMVA = 100;
mpc.bus = [
    10  3   0   0  0  0  1  1  0  110  1  1.1  0.9;
    40  2  20   5  0  0  1  1  0  110  1  1.1  0.9;
    20  1  50  10  1  8  2  1  0  110  1  1.1  0.9;
    30  1   0   4  0  0  2  1  0   20  1  1.2  0.8;
];
mpc.gen = [
    10   0  0  Inf  -Inf  1.02  100  1  200  0;
    40  30  0   50   -50  1.01  100  1   80  0;
];
mpc.branch = [
    10  40  0.01  0.10  0.04   90  0  0  0     0  1;
    10  20  0.02  0.12  0.02    0  0  0  0     0  1;
    10  20  0.02  0.13  0.02    0  0  0  0     0  1;
    20  30  0.00  0.20  0.00   40  0  0  0.98  3  1;
];
"""


@pytest.fixture(scope="session")
def shared_cache(tmp_path_factory):
    return tmp_path_factory.mktemp("cache")


@pytest.fixture(autouse=True)
def keep_out_of_the_users_cache(shared_cache, monkeypatch):
    monkeypatch.setenv("LOCUM_CACHE", str(shared_cache))


@pytest.fixture(scope="session")
def reference():
    folder = Path(__file__).parents[4] / "shared" / "reference"
    if not folder.is_dir():
        pytest.skip("no reference data in ../shared")
    return folder


@pytest.fixture(scope="session")
def small_case_text():
    return SMALL_CASE


@pytest.fixture
def small_case(tmp_path):
    """Writes the small case, followed by some more code, and returns its path."""

    def write(code=""):
        path = tmp_path / "small.m"
        path.write_text(f"{SMALL_CASE}define_constants;\n{code}\n")
        return path

    return write


@pytest.fixture
def read_small(small_case):
    return lambda code="": read_network(small_case(code))
