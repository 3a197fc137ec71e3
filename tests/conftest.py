from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=40)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """Reference material that is not part of the project. Tests that need it skip without it."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "reference").is_dir():
        pytest.skip("no reference material beside the checkout")
    return folder
