"""Threads that share the steps of one compiled call, when a step is too short to wake them for.

Every thread enters the same routine, with its own seat. Seat 0 leads, and `post`s each step. Then
all of them `claim` its parts. A part goes to whoever asks first, so the leader never waits for a
helper that has not arrived.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from submodular.core.native.compiling import compiled_methods, intrinsic
from submodular.core.native.threads import free_threads, start_helper, thread_count
from submodular.core.native.toolchain import Symbol, types

T = TypeVar("T")

_POSTED, _CLAIMED, _FINISHED, _DISMISSED = range(4)
# In multiply-adds. A shorter call ends before its helpers are of use, and a smaller part takes
# less time than handing it over.
_LEAST_CALL, _LEAST_PART = 12_000_000, 50_000
_SPINS_PER_YIELD = 2048


@compiled_methods
class Team(NamedTuple):
    counts: NDArray[np.int64]  # of parts since the start, and a flag
    seats: int  # and the parts in each step

    def post(self) -> None:
        """Open a step. The leader must then `claim` until none of it is left."""
        _add(self.counts, _POSTED, self.seats)

    def claim(self, seat: int) -> int:
        """Wait for a part to do. Return −1 when the leader's step, or a helper's call, is over."""
        counts, spins = self.counts, 0
        while True:
            ticket = _read(counts, _CLAIMED)
            if ticket < _read(counts, _POSTED):
                if _exchange(counts, _CLAIMED, ticket, ticket + 1):
                    return ticket % self.seats
            elif _read(counts, _DISMISSED) if seat else _read(counts, _FINISHED) == ticket:
                return -1
            spins += 1
            if spins % _SPINS_PER_YIELD == 0:  # The thread that we wait for may need this core.
                _yield_core()

    def finish_part(self) -> None:
        _add(self.counts, _FINISHED, 1)


def new_team(seats: int) -> Team:
    return Team(np.zeros(4, np.int64), seats)


def with_team(
    routine: Callable[[Team, int], T], steps: int, step_work: float, most_seats: int
) -> T:
    """Return `routine(team, 0)`, while other threads take the other seats if that pays."""
    seats = min(most_seats, int(step_work // _LEAST_PART))
    if seats < 2 or steps * step_work < _LEAST_CALL:
        return routine(new_team(1), 0)
    team = new_team(free_threads(min(seats, thread_count())))
    try:
        for seat in range(1, team.seats):
            start_helper(partial(routine, team, seat))
        return routine(team, 0)
    finally:
        team.counts[_DISMISSED] = 1


def _counter(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.gep(
        context.make_array(signature.args[0])(context, builder, args[0]).data, [args[1]]
    )


@intrinsic
def _read(typing: Any, counts: Any, which: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load_atomic(_counter(context, builder, signature, args), "seq_cst", 8)

    return types.int64(counts, types.int64), generate


@intrinsic
def _add(typing: Any, counts: Any, which: Any, amount: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = _counter(context, builder, signature, args)
        return builder.atomic_rmw("add", counter, args[2], "seq_cst")

    return types.int64(counts, types.int64, types.int64), generate


@intrinsic
def _exchange(typing: Any, counts: Any, which: Any, old: Any, new: Any) -> Any:
    """Replace the count if it still is `old`, and say whether it was."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        counter = _counter(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(counter, *args[2:], "seq_cst"), 1)

    return types.boolean(counts, types.int64, types.int64, types.int64), generate


_YIELD = "SwitchToThread" if sys.platform == "win32" else "sched_yield"
_yield_core = Symbol(lambda: types.ExternalFunction(_YIELD, types.int32()))
