import csv
import io
from typing import NamedTuple

import pytest

from dpp_greedy.cli import main


class Run(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def rows(self):
        assert self.status == 0, self.err
        return list(csv.reader(io.StringIO(self.out)))

    @property
    def indices(self):
        return [int(row[0]) for row in self.rows[1:]]

    @property
    def gains(self):
        return [float(row[-1]) for row in self.rows[1:]]

    @property
    def error(self):
        """The one line that a failed run ends with."""
        assert self.status != 0
        assert not self.out
        last = self.err.splitlines()[-1]
        assert last.startswith("dpp-greedy: error: ")
        return last


@pytest.fixture(autouse=True)
def on_arrays(monkeypatch):
    """These tests are about reading and writing, so they wait for no compiler."""
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "array")


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Run a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        try:
            status = main(line.split())
        except SystemExit as stop:
            status = stop.code
        return Run(status, *capsys.readouterr())

    return run
