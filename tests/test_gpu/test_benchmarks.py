import pytest

from benchmarks.gpu.__main__ import modules, report


@pytest.mark.parametrize("module", modules())
def test_each_benchmark_runs_at_a_small_scale_and_agrees_with_its_rivals(cp, module, capsys):
    report(module, scale=1e-5, seconds=0)
    assert "GFLOP" in capsys.readouterr().out
