"""Greedy's steps for facility location. The host queues a batch of them, and then looks."""

from typing import Any

import numpy as np

from submodular.core.constraints import gpu_arguments, moved_to
from submodular.core.gpu.launching import STORED_TYPES, THREADS, Routine
from submodular.core.gpu.runtime import cupy
from submodular.core.progress import Progress
from submodular.facility.gpu.cursor import SOURCE

_find_leaders = Routine(SOURCE, "find_leaders", STORED_TYPES)
_take_leader = Routine(SOURCE, "take_leader")

_STEPS_PER_LOOK = 64
# Each share of the items updates at least one gain at each step. So many keep a GPU busy.
_MOST_SHARES, _FEWEST_IN_SHARE = 512, 16


def queued_greedy(run: Any, progress: Progress, is_lazy: bool) -> None:
    """Make plain greedy's picks for a `Run` with a `GpuCursor`.

    Shares of the items each find their leader lazily, all at once, and the best leader is taken.
    With one item to a share, every gain is updated at every step.
    """
    cp, n, cursor, least = cupy(), run.f.n, run.cursor, run.floor
    allowance = gpu_arguments(moved_to(run.allowance, cp))
    divisors = cp.asarray(run.costs) if run.costs.size else None
    gains, updated_at = cp.asarray(run.f.first_gains), cp.full(n, -1, np.int64)
    shares = min(-(-n // _FEWEST_IN_SHARE), _MOST_SHARES) if is_lazy else n
    leaders, picks = cp.empty(shares, np.int64), cp.empty(run.limit, np.int64)
    search = (*allowance, divisors, gains, updated_at, leaders)
    for first in range(0, run.limit, _STEPS_PER_LOOK):
        stop = min(first + _STEPS_PER_LOOK, run.limit)
        for step in range(first, stop):
            pick = picks[step : step + 1]
            _find_leaders(shares, cursor.threads, *cursor.table, n, step, *search)
            _take_leader(1, THREADS, leaders, shares, least, *allowance, divisors, gains, pick)
            cursor.absorb(pick)
        run.indices[first:stop] = picks[first:stop].get()
        run.size += int((run.indices[first:stop] >= 0).sum())
        progress.update(run.size)
        if run.size < stop:
            break
    run.gains[: run.size] = gains[picks[: run.size]].get()  # A pick's gain is not updated again.
