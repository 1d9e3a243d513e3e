"""The tool that writes the manual's tables."""

import pytest

from benchmarks.publish import publish

PAGE = "`python -m {}`\n\n| old |\n| --- |\n\nText.\n\n| by hand |\n| --- |\n"


@pytest.fixture
def page(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.setenv("DPP_GREEDY_DATA", str(tmp_path))
    (tmp_path / "one.py").write_text("print('note\\n| new   |\\n| --- |\\nwarning\\n| 1 |')")
    (tmp_path / "two.py").write_text("print('| a |\\n| --- |\\n' * 2)")
    return tmp_path / "page.md"


def test_only_the_table_under_a_command_is_replaced(page):
    page.write_text(PAGE.format("one"))
    publish(page, [])
    assert page.read_text() == PAGE.format("one").replace("old |\n| --- |", "new |\n| --- |\n| 1 |")


def test_a_command_that_prints_two_tables_changes_nothing(page):
    page.write_text(PAGE.format("two"))
    with pytest.raises(SystemExit, match="printed 2 tables"):
        publish(page, [])
    assert page.read_text() == PAGE.format("two")
