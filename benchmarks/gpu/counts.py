"""Count what the GPU solvers ask of a card, with none at hand: python -m benchmarks.gpu.counts.

They run in the tests' emulation, on a fortieth of the timed jobs' rows. Nothing is timed.
"""

from contextlib import ExitStack
from types import SimpleNamespace
from unittest import mock

import numpy as np

import dpp_greedy as dg
from benchmarks.gpu.selection import normal
from benchmarks.harness import print_header, print_row
from dpp_greedy.greedy.arrays import home
from submodular.core.gpu import rows
from tests.test_gpu.emulation import emulated_gpu

COLUMNS = 384


def multiply(blocks, threads, vectors, count, stored, n, d, out):
    out.host[:] = (stored.host.astype(np.float32, copy=False) @ vectors.host.T).T


def measure(threads, stored, n, d, lengths):
    lengths.host[:] = np.einsum("ij,ij->i", stored.host, stored.host, dtype=float) ** 0.5


def widen(threads, values, count, narrow, wide):
    (wide if narrow is None else narrow).host[:] = values.host


# Simulated threads would take minutes over these routines.
STAND_INS = {
    "_multiply_rows": multiply,
    "_measure_rows": SimpleNamespace(for_each=measure),
    "_widen_values": SimpleNamespace(for_each=widen),
}


def jobs(scale):
    """Yield each job's name, the card's free memory, and the call."""
    n, k, roomy = int(1e7 * scale), min(1000, int(1e5 * scale)), 24e9
    X, size = normal(n, COLUMNS), f"{n:,} × {COLUMNS}, k = {k:,}"
    yield f"`select`, {size}, rows on the card", roomy, lambda: dg.select(X, k)
    on_host = X.host
    yield (
        "the same from the host, with free memory of half their size",
        X.nbytes / 2,
        lambda: dg.select(on_host, k, device="cuda"),
    )
    some, k = X[: n // 10], k // 4
    size = f"{len(some):,} × {COLUMNS}, k = {k:,}"
    yield f"`spread`, {size}", roomy, lambda: dg.spread(some, k)
    yield f"`cover`, {size}", roomy, lambda: dg.cover(some, k, route="sampled", rng=0)
    lists = X[: 500 * (1 + n // 2500)].reshape(-1, 500, COLUMNS)
    name = f"`rerank_many`, {len(lists)} × 500 × {COLUMNS}, k = 20"
    yield name, roomy, lambda: dg.rerank_many(lists, lists[:, :, 0], 20)


def main(scale=1 / 40):
    print_header("job", "rounds", "MB moved", "waits for the card", "float64 GFLOP")
    with emulated_gpu() as card, ExitStack() as patches:
        card.float64_slowness, rounds, sweep = 32, [], home.OnArrays.sweep
        for patch in (
            mock.patch.multiple(rows, **STAND_INS),
            mock.patch.object(home, "_LEAST_GUESSED_COST", home._LEAST_GUESSED_COST * scale),
            mock.patch.object(home.OnArrays, "sweep", lambda it: rounds.append(1) or sweep(it)),
        ):
            patches.enter_context(patch)
        for name, free_bytes, run in jobs(scale):
            card.free_bytes = int(free_bytes)
            card.waits = card.bytes_moved = card.float64_operations = 0
            rounds.clear()
            run()
            counts = f"{card.bytes_moved / 1e6:,.1f}", f"{card.waits:,}"
            print_row([name, len(rounds) or "", *counts, f"{card.float64_operations / 1e9:,.2f}"])


if __name__ == "__main__":
    main()
