import pytest

from dpp_greedy.files.sources import mapped, parquet, sliced, spooling
from dpp_greedy.files.tables import parquet as tables


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a thousand short rows take many blocks."""
    for module in mapped, parquet, sliced:
        monkeypatch.setattr(module, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(mapped, "_VIEW_BYTES", 5000)
    monkeypatch.setattr(sliced, "_MOST_BAND_BYTES", 9000)
    monkeypatch.setattr(sliced, "_GAP_BYTES", 200)
    monkeypatch.setattr(tables, "_VALUES_PER_BATCH", 2000)
    monkeypatch.setattr(spooling, "_MOST_BYTES_IN_MEMORY", 0)
