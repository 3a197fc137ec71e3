import pytest

import locum


@pytest.fixture(scope="session")
def static_data(tmp_path_factory):
    return locum.generate("tyre-static", tmp_path_factory.mktemp("static"), rows=420)


@pytest.fixture(scope="session")
def rolling_data(tmp_path_factory):
    return locum.generate(
        "tyre-rolling", tmp_path_factory.mktemp("rolling"), rows=140, settings={"system.mesh": "tread_coarse"}
    )


@pytest.fixture(scope="session")
def physical_data(tmp_path_factory):
    splits = {name: {"rows": 6, "sampling": {"steps": [0, 6]}} for name in ("val", "test", "ood")}
    splits["train"] = {"rows": 60, "sampling": {"steps": [0, 6]}}
    return locum.generate("tyre-rolling-hard", tmp_path_factory.mktemp("physical"), settings={"splits": splits})
