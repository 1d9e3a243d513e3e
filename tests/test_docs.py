"""The code in the README and the manual runs, and the manual builds.

A page's blocks run in order, in one namespace and one empty folder. A block that downloads a
model, or stands under a line `<!-- not run: the reason -->`, is only parsed.
"""

import re
import shlex
import subprocess
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np
import pytest

import garsdc
from dpp_greedy.cli import main

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^(<!-- not run: .*-->\n+)?```(\w*)\n((?s:.*?))^```$", re.MULTILINE)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "```python" in page.read_text(encoding="utf-8")
]


def readers_own(page):
    """Return the names that a page leaves to its reader."""
    if page.name != "garsdc.md":
        return {}
    rng = np.random.default_rng(0)
    boxes, labels, X = np.array([[2.0, 2, 12, 12]]), np.array([1]), rng.normal(size=(50, 16))
    return {
        "garsdc": garsdc,
        "detector": lambda image: (boxes, np.array([image.mean() + 0.02]), labels),
        "image": np.full((16, 16, 3), 0.5, np.float32),
        "boxes": boxes,
        "labels": labels,
        "X": X,
        "y": X @ rng.normal(size=16),
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_on_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    namespace = {"__name__": "__main__", **readers_own(page)}
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        is_skipped, language, source = block.groups()
        if language == "python":
            padding = "\n" * text.count("\n", 0, block.start(3))  # For true line numbers.
            code = compile(padding + source, page, "exec")
            if not is_skipped and "HuggingFaceDetector(" not in source:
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
