"""Timing and tables, shared by every benchmark."""

import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

# Warm times are compiled code's. A benchmark of first calls sets this for its own processes.
os.environ.setdefault("DPP_GREEDY_ENGINE", "compiled")


class Timing(NamedTuple):
    seconds: float
    result: Any


def data_folder() -> Path:
    folder = Path(os.environ.get("DPP_GREEDY_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        sys.exit("Set DPP_GREEDY_DATA to the folder of real data sets (see docs/performance.md).")
    return folder


def real_embeddings() -> np.ndarray:
    """CLINC150's 23,700 sentences as 384 float32 numbers each."""
    return np.load(data_folder() / "text" / "clinc150_minilm.npy").astype(np.float32)


def noisy_mixtures(n: int, seed: int = 0) -> np.ndarray:
    """Unit-length float32 rows, each a random blend of two real embeddings plus noise."""
    real, rng = real_embeddings(), np.random.default_rng(seed)
    rows = np.empty((n, real.shape[1]), np.float32)
    for block in np.array_split(rows, 1 + n // 20_000):
        share = rng.random((len(block), 1), np.float32)
        first, second = real[rng.integers(len(real), size=(2, len(block)))]
        block[:] = share * first + (1 - share) * second
        block += 0.02 * rng.standard_normal(block.shape, np.float32)
        block /= np.linalg.norm(block, axis=1, keepdims=True)
    return rows


def han_kernel(n: int, seed: int = 0) -> np.ndarray:
    """The synthetic kernel of Han et al. (2017)."""
    rng = np.random.default_rng(seed)
    features = rng.standard_normal((n, n))
    quality = np.exp((0.01 * rng.standard_normal(n) + 0.2) / 2)
    features *= (quality / np.linalg.norm(features, axis=1))[:, None]
    kernel = features @ features.T
    kernel.flat[:: n + 1] += 1e-3
    return kernel


def timed_once(run: Callable[[], Any]) -> Timing:
    start = time.perf_counter()
    result = run()
    return Timing(time.perf_counter() - start, result)


def best_time(run: Callable[[], Any], seconds: float = 1.0, pause: float = 0.2) -> Timing:
    """Return the fastest of the calls that fit in `seconds`, and of two at least.

    The first call may compile. The last contestant's BLAS threads get up to `pause` seconds to
    stop spinning.
    """
    for _ in range(round(pause / 0.01)):
        used = time.process_time()
        time.sleep(0.01)
        if time.process_time() - used < 0.002:
            break
    times: list[float] = []
    while len(times) < 2 or sum(times[1:]) < seconds:
        taken, result = timed_once(run)
        times.append(taken)
    return Timing(min(times), result)


def format_seconds(seconds: float) -> str:
    for unit, size in ("s", 1.0), ("ms", 1e-3):
        if seconds >= size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def print_header(*names: str) -> None:
    print_row(names)
    print_row("---" for _ in names)


def print_row(cells: Iterable[object]) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
