"""Check an installed package. With the argument "all", it should have that extra."""

import importlib
import pkgutil
import subprocess
import sys
from pathlib import Path

import numpy as np

PACKAGES = ("dpp_greedy", "submodular", "garsdc")


def modules():
    for name in PACKAGES:
        folders = importlib.import_module(name).__path__
        assert Path(folders[0]).is_relative_to(sys.prefix), folders
        yield from (module.name for module in pkgutil.walk_packages(folders, f"{name}."))


def import_error(module):
    try:
        importlib.import_module(module)
    except ImportError as error:
        return str(error)


def run(program, *arguments):
    command = [Path(sys.executable).with_name(program), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def main(has_extras):
    for module in modules():
        if error := import_error(module):
            assert not has_extras, f"{module} needs more than the extra 'all': {error}"
            assert "dpp-greedy[" in error, f"{module} does not name its extra: {error}"

    np.save("points.npy", [[1, 0], [1, 0.1], [0, 1]])
    picks = run("dpp-greedy", "select", "points.npy", "-k", "2")
    assert [line.split(",")[0] for line in picks.stdout.split()] == ["index", "0", "2"], picks
    assert "evaluate" in run("garsdc", "--help").stdout

    Path("points.csv").write_text("x,y\n1,0\n1,0.1\n0,1\n")
    if has_extras:
        table = run("dpp-greedy", "select", "points.csv", "-k", "2", "--plot", "picks.png")
        assert table.stdout == picks.stdout, table
    else:
        assert "dpp-greedy[tables]" in run("dpp-greedy", "select", "points.csv", "-k", "2").stderr


if __name__ == "__main__":
    main(has_extras=sys.argv[1:] == ["all"])
