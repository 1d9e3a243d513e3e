import pytest

from dpp_greedy.sources import mapped, sliced


@pytest.fixture
def small_blocks(monkeypatch):
    """Make a thousand short rows take many blocks."""
    for module in mapped, sliced:
        monkeypatch.setattr(module, "BLOCK_BYTES", 2000)
    monkeypatch.setattr(mapped, "_VIEW_BYTES", 5000)
    monkeypatch.setattr(sliced, "_MOST_BAND_BYTES", 9000)
    monkeypatch.setattr(sliced, "_GAP_BYTES", 200)
