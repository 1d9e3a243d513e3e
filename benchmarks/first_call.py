"""What a newcomer waits for: first calls in new processes, with an empty cache.

python -m benchmarks.first_call [short] [select] [server] [compiling]
"""

import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.contest import Case
from benchmarks.harness import (
    best_time,
    data_folder,
    format_seconds,
    print_header,
    print_row,
    real_embeddings,
)

DATA = "import numpy as np; r = np.random.default_rng(0); X = r.random((100, 384), 'f4')"
OURS = f"{DATA}; from dpp_greedy import rerank; rerank(X, r.random(100), 10)"
PYVERSITY = f"{DATA}; from pyversity import diversify; diversify(X, r.random(100), 10, 'dpp')"
TIMED = """
import time, numpy as np, dpp_greedy as dg, submodular as sm
r = np.random.default_rng(0)
{}
start = time.perf_counter()
{}
print(time.perf_counter() - start)
"""
SERVER = """
import itertools, sys, time, numpy as np, dpp_greedy as dg
r = np.random.default_rng(0)
rows, scores = np.load(sys.argv[1])[:3000].astype('f4'), r.random(3000)
rows[5] = rows[2]
calls = []
for n, dtype in itertools.product((100, 7, 1000, 3000), ('f4', 'f8')):
    for options in (
        {}, {'diversity': 0}, {'diversity': 1}, {'window': 4}, {'method': 'mmr'}, {'given': [1]},
        {'groups': np.arange(n) % 7, 'max_per_group': 2}, {'costs': 1 + r.random(n), 'budget': 9},
        {'refine': True}, {'certify': True},
    ):
        calls.append((rows[:n].astype(dtype), scores[:n], options))
longest, plain, end = 0, [], time.perf_counter() + float(sys.argv[2])
for X, s, options in itertools.cycle(calls):
    start = time.perf_counter()
    dg.rerank(X, s, 10, **options)
    longest = max(longest, time.perf_counter() - start)
    if start > end:
        break
    time.sleep(0.02)
for _ in range(1000):
    start = time.perf_counter()
    dg.rerank(*calls[0][:2], 10)
    plain.append(time.perf_counter() - start)
print(longest, np.median(plain))
"""
OTHER_FIRST_CALLS = {
    "cover, sampled": ("X = r.standard_normal((50_000, 64), 'f4')", "dg.cover(X, 100)"),
    "logdet": ("L = dg.RBFKernel(r.random((5000, 2)), 0.1, ridge=0.1)", "dg.logdet(L, rng=0)"),
    "maximize": ("X = r.random((500, 16))", "sm.maximize(sm.FacilityLocation(X), 10)"),
}


def in_a_new_process(*arguments: str) -> tuple[float, str]:
    """Return how long Python took with these arguments, and what it printed."""
    with tempfile.TemporaryDirectory() as cache:
        settings = os.environ | {"NUMBA_CACHE_DIR": cache, "DPP_GREEDY_ENGINE": "auto"}
        settings.pop("PYTHONDONTWRITEBYTECODE", None)  # An installed package has its bytecode.
        start = time.perf_counter()
        done = subprocess.run([sys.executable, *arguments], env=settings, capture_output=True)
        seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(done.stderr.decode())
    return seconds, done.stdout.decode()


def short() -> None:
    """Whole processes, in turns, so that a drift in the machine's speed touches all alike."""
    readme = (Path(__file__).parents[1] / "README.md").read_text(encoding="utf-8")
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := f"{folder}/rows.npy", real_embeddings()[:1000])
        jobs = {
            "pyversity: import and re-rank 100 candidates": ("-c", PYVERSITY),
            "import and re-rank 100 candidates": ("-c", OURS),
            "`dpp-greedy select`, 1,000 rows": ("-m", "dpp_greedy", "select", path, "-k", "10"),
            "the README's example": ("-c", re.findall(r"```python\n(.*?)```", readme, re.S)[0]),
        }
        turns = [[in_a_new_process(*job)[0] for job in jobs.values()] for _ in range(5)]
    times = [statistics.median(each) for each in zip(*turns, strict=True)]
    for name, seconds in zip(jobs, times, strict=True):
        print_row([name, format_seconds(seconds), f"{seconds / times[0]:.2f}× pyversity's time"])


def select() -> None:
    path = data_folder() / "text" / "clinc150_minilm.npy"
    heap = best_time(Case(real_embeddings(), 300).lazy_heap).seconds
    for dtype in "float16", "float32":
        program = TIMED.format(f"X = np.load({str(path)!r}).astype({dtype!r})", "dg.select(X, 300)")
        ours = statistics.median(float(in_a_new_process("-c", program)[1]) for _ in range(3))
        against = f"{heap / ours:.2f}× as fast as the warm lazy heap's {format_seconds(heap)}"
        print_row(
            [f"a first `select` of 300 from CLINC150, {dtype}", format_seconds(ours), against]
        )


def server(seconds: float = 55) -> None:
    path = data_folder() / "text" / "clinc150_minilm.npy"
    times = map(float, in_a_new_process("-c", SERVER, str(path), str(seconds))[1].split())
    names = (
        "a new server's longest `rerank`",
        "its plain call after that",
    )
    for name, value in zip(names, times, strict=True):
        print_row([name, format_seconds(value), ""])


def compiling() -> None:
    for name, parts in OTHER_FIRST_CALLS.items():
        seconds = float(in_a_new_process("-c", TIMED.format(*parts))[1])
        print_row([f"a first {name}", format_seconds(seconds), ""])


if __name__ == "__main__":
    parts = {part.__name__: part for part in (short, select, server, compiling)}
    print_header("job", "time", "against")
    for name in sys.argv[1:] or parts:
        parts[name]()
