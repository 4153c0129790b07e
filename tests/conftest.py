import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, max_examples=25, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real recordings, which are not ours to redistribute."""
    folder = os.environ.get("INTERSUBJECT_TEST_DATA")
    if not folder:
        pytest.skip("INTERSUBJECT_TEST_DATA does not name a folder of real recordings")
    return Path(folder)
