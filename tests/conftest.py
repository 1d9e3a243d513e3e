import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

# No deadline: an example may be the one that compiles.
settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real data sets, which is not part of the repository."""
    folder = Path(os.environ.get("DPP_GREEDY_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("the real data sets are absent; set DPP_GREEDY_DATA to their folder")
    return folder
