import pytest
from threadpoolctl import threadpool_limits


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    """BLAS's threads only slow these small products down. Tests of threads ask for them."""
    with threadpool_limits(1):
        yield
