"""The code in the README and the manual runs, and the manual builds.

A page's blocks run in order, in one namespace and one empty folder. A block under a line
`<!-- not run: the reason -->` is only parsed.
"""

import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import pytest

from dpp_greedy.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(<!-- not run: .*-->\n+)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__"}
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        is_skipped, language, source = block.groups()
        if language == "python":
            padding = "\n" * text.count("\n", 0, block.start(3))  # For true line numbers.
            code = compile(padding + source, page, "exec")
            if not is_skipped:
                exec(code, namespace)
            continue
        for line in re.findall(r"^dpp-greedy (.*)", source.replace("\\\n", ""), re.MULTILINE):
            command, _, output = line.partition(" > ")
            with open(output or "printed.csv", "w") as file, redirect_stdout(file):
                assert main(shlex.split(command, comments=True)) == 0, line


def test_the_manual_builds_without_a_warning(tmp_path):
    command = [sys.executable, "-m", "mkdocs", "build", "--site-dir", tmp_path]
    subprocess.run(command, cwd=ROOT, check=True)
    reference = (tmp_path / "api/dpp_greedy/index.html").read_text(encoding="utf-8")
    assert "Choose the k rows that span the most volume" in reference
