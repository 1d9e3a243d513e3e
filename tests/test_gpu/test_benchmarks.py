import pytest

from benchmarks.gpu import counts
from benchmarks.gpu.__main__ import modules, report


@pytest.mark.parametrize("module", modules())
def test_each_benchmark_runs_at_a_small_scale_and_agrees_with_its_rivals(cp, module, capsys):
    report(module, scale=1e-5, seconds=0)
    assert "GFLOP" in capsys.readouterr().out


def test_the_counts_make_one_table_in_which_streaming_moves_more(card, small_pools, capsys):
    counts.main(scale=2e-4)
    _, _, held, streamed, *others = capsys.readouterr().out.splitlines()
    assert float(streamed.split("|")[3]) > 10 * float(held.split("|")[3])
    assert len(others) == 3
