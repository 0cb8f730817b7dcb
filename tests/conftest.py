import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def data():
    """The folder of public benchmark data."""
    folder = os.environ.get("HIERGRAPH_DATA")
    if not folder:
        pytest.skip("needs real data: set HIERGRAPH_DATA to its folder")
    return Path(folder)
