"""Rerun each command that stands above a table in the manual, and write its table there.

python -m benchmarks.publish [WORD ...]    Only the commands that hold one of these words.
"""

import re
import shlex
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import data_folder

ROOT = Path(__file__).parents[1]
TABLE = r"(?:^\|.*\|\n)+"
MEASURED = re.compile(rf"^`python (?P<command>-m [^`\n]+)`\n\n(?P<table>{TABLE})", re.MULTILINE)


def measure(command: str) -> str:
    """Run a command in a process of its own, and return the one table that it prints."""
    run = [sys.executable]
    run += [word.replace("$DPP_GREEDY_DATA", str(data_folder())) for word in shlex.split(command)]
    printed = subprocess.run(run, cwd=ROOT, check=True, stdout=subprocess.PIPE, encoding="utf-8")
    table = "".join(re.findall(TABLE, printed.stdout, re.MULTILINE))  # A peer may print in between.
    if (count := table.count("\n| ---")) != 1:
        sys.exit(f"python {command} printed {count} tables, and the page has room for one.")
    return re.sub(" +", " ", table)


def publish(page: Path, words: list[str]) -> None:
    for command, _ in MEASURED.findall(page.read_text(encoding="utf-8")):
        if words and not any(word in command for word in words):
            continue
        table = measure(command)
        print(f"python {command}\n\n{table}", flush=True)
        # Saved after each command, so that a later failure loses none of the figures.
        text = page.read_text(encoding="utf-8")
        old = next(found for found in MEASURED.finditer(text) if found["command"] == command)
        page.write_text(text[: old.start("table")] + table + text[old.end() :], encoding="utf-8")


if __name__ == "__main__":
    for page in sorted(ROOT.glob("docs/*.md")):
        publish(page, sys.argv[1:])
