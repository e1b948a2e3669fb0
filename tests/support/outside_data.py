"""Data that tests read, but that the repository may not hold. It lies in `shared/data`, beside the checkout."""

from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[3] / "shared/data"
ABSENT = "not in this repository"


def needs(path, what):
    """A mark that skips a test where its data is absent. The run's summary then names the test, and says why."""
    return pytest.mark.skipif(not path.exists(), reason=f"{what}: {ABSENT}, and not found at {path}")
