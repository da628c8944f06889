import os
from pathlib import Path

import pytest
from hypothesis import settings

SHARED = Path(__file__).resolve().parents[2] / "shared"

os.environ.setdefault("MPLBACKEND", "Agg")
os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """Finds a file of other people's data, which is kept beside the checkout and not in it."""

    def find(name):
        path = SHARED / name
        if not path.exists():
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs ../shared/{name}")
        return path

    return find
