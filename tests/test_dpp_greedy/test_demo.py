import re

from dpp_greedy import demo


def test_each_function_wins_on_its_own_measure(capsys, monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")
    demo.main()
    figures = re.findall(r"picks (\S+); .* pick (\S+)", capsys.readouterr().out)
    select, cover, random = ([float(number) for number in pair] for pair in figures)
    assert select[0] < min(cover[0], random[0])
    assert cover[1] > max(select[1], random[1])
