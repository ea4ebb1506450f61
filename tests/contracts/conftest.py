import pytest

import fastls


@pytest.fixture(autouse=True)
def two_threads():
    """So that the work done in a CPU second, and the memory of the threads, is the same on any machine."""
    before = fastls.config()["threads"]
    fastls.set_num_threads(2)
    yield
    fastls.set_num_threads(before)
