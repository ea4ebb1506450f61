import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def _one_thread():
    """The threads of the boosting libraries spin while they wait, which is slow on a busy machine."""
    with threadpool_limits(1):
        yield
