"""The least quotient, by enumeration. Subsets are bit masks, and each is evaluated once."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from submodular.core.memory import require_memory
from submodular.core.native.compiling import jit
from submodular.core.native.engine import either
from submodular.core.native.threads import map_tasks, thread_count
from submodular.core.progress import Progress
from submodular.objectives.base import Objective
from submodular.objectives.leave_one_out import values_without_each
from submodular.objectives.states import Cursor, Floats, Indices
from submodular.ratios.terms import Survey, Term, as_witness, family_size, rounding_in

Found = tuple[float, float, int, int]

_MASK_BYTES = 2**18
_TERMS_PER_TASK = 2**24


class Family(NamedTuple):
    """Any subset of `inside`, joined to a *tail*: a few items of `outside`.

    Tail 0 is empty. Tail t is tail `parent[t]` and `outside[last[t]]`, and tails of one item
    come next, in order. A set's position is `tail << len(inside) | mask`.
    """

    inside: Indices
    outside: Indices
    parent: Indices
    last: Indices
    tail_size: Indices

    def masks(self, positions: Indices) -> NDArray[np.bool_]:
        bits = len(self.inside)
        masks = np.zeros((len(positions), bits + len(self.outside)), np.bool_)
        masks[:, self.inside] = positions[:, None] >> np.arange(bits) & 1
        tails = positions >> bits
        while (rows := np.flatnonzero(tails)).size:
            masks[rows, self.outside[self.last[tails[rows]]]] = True
            tails = self.parent[tails]
        return masks

    def items(self, position: int) -> Indices:
        return np.flatnonzero(self.masks(np.array([position])))


def least_gamma_term(survey: Survey, subset: Indices, size: int, largest_base: int) -> Term:
    """Search every W ⊆ `subset` of at most `largest_base` items, and every M of at most `size`."""
    family = _family(survey.n, subset, size)
    table = _tabulate(survey, family)
    rounding, bases = rounding_in(table), np.arange(2 ** len(subset))
    bases = bases[np.bitwise_count(bases) <= largest_base]
    terms = len(family.parent) * 3 ** len(subset)
    tasks = min(len(bases), 1 + terms // _TERMS_PER_TASK)
    # Small sets have the most terms, so they are dealt out. That keeps every task short.
    shares = [bases[task::tasks].copy() for task in range(tasks)]

    def by(search: Callable[..., Found]) -> Found:
        with np.errstate(invalid="ignore"):
            return min(map_tasks(lambda i: search(table, family, shares[i], size, rounding), tasks))

    in_python = partial(by, _search.py_func)  # type: ignore[attr-defined]
    _, numerator, base, union = either(partial(by, _search), in_python, 2e-5 * terms)
    given, both = family.items(base), family.items(union)
    witness = as_witness(given, np.setdiff1d(both, given))
    return Term(numerator, table[union] - table[base], rounding, witness)


def least_gain_term(survey: Survey, larger_on_top: bool) -> Term:
    """Search F(v|U) / F(v|M) over every U ⊆ M and v ∉ M, or that quotient upside down."""
    family = _family(survey.n, np.arange(survey.n), 0)
    table = _tabulate(survey, family)
    rounding, best = rounding_in(table), Term()
    for item in range(survey.n):
        pairs = table.reshape(-1, 2, 1 << item)
        gains = (pairs[:, 1] - pairs[:, 0]).ravel()
        # Reversing a table takes complements, which turns supersets into subsets.
        gains = gains[::-1].copy() if larger_on_top else gains
        top, bottom = _least_over_subsets(gains, rounding)
        ends = [len(gains) - 1 - top, len(gains) - 1 - bottom] if larger_on_top else [top, bottom]
        others = np.delete(family.inside, item)
        smaller, larger = (others[family.items(mask)] for mask in sorted(ends))
        term = Term(gains[top], gains[bottom], rounding, as_witness(smaller, larger, [item]))
        best = min(best, term, key=Term.rank)
    return best


def last_to_first_gain_term(f: Objective, show: bool | None) -> Term:
    """Search F(v | all others) / F(v | ∅), the least term if F is monotone and submodular."""
    items = np.setdiff1d(np.arange(f.n), f.reserved)
    if not len(items):
        return Term()
    start, whole = Cursor(f, 0), f(items)
    empty = start.value()
    if not np.isfinite([empty, whole]).all():
        raise ValueError(f"ratios need finite values, but f runs from {empty} to {whole}")
    rounding, firsts = rounding_in(np.array([empty, whole])), start.gains(items)

    def ranks(lasts: Floats) -> Floats:
        unranked = np.full(len(items), np.inf)
        return np.divide(lasts + rounding, firsts, out=unranked, where=firsts > rounding)

    lasts, is_open = np.full(len(items), np.inf), np.ones(len(items), np.bool_)
    if (floors := f.last_gain_floors(items)) is not None:
        lowest = ranks(floors - rounding)
        at = lowest.argmin()
        lasts[at] = whole - f(np.delete(items, at))
        is_open = lowest <= ranks(lasts)[at]
    with Progress(int(is_open.sum()), show, "item") as progress:
        others = Cursor(f, int(is_open.sum()), items[~is_open])
        lasts[is_open] = whole - values_without_each(others, items[is_open], progress)
    at = ranks(lasts).argmin()
    return Term(lasts[at], firsts[at], rounding, as_witness([], np.delete(items, at), items[[at]]))


def _tabulate(survey: Survey, family: Family) -> Floats:
    count = len(family.parent) << len(family.inside)
    table, step = np.empty(count), 1 + _MASK_BYTES // (1 + len(family.inside) + len(family.outside))
    with Progress(count, survey.show, "set") as progress:
        for start in range(0, count, step):
            stop = min(start + step, count)
            table[start:stop] = survey.values(family.masks(np.arange(start, stop)), count)
            progress.update(stop)
    return table


def _family(n: int, inside: Indices, size: int) -> Family:
    count = family_size(n, len(inside), size, 2**1000)
    require_memory(
        count * (40 + 24 * thread_count()), f"a table of {count:.3g} sets", "lower max_evaluations"
    )
    outside = np.setdiff1d(np.arange(n), inside)
    parents, lasts, first = [np.zeros(1, np.int64)], [np.full(1, -1)], 0
    for _ in range(min(size, len(outside))):
        children = len(outside) - 1 - lasts[-1]  # A tail grows only by later items.
        parent = np.repeat(np.arange(len(children)), children)
        lasts.append(len(outside) + np.arange(len(parent)) - children.cumsum()[parent])
        parents.append(first + parent)
        first += len(children)
    sizes = np.repeat(np.arange(len(lasts)), [len(level) for level in lasts])
    return Family(inside, outside, np.concatenate(parents), np.concatenate(lasts), sizes)


@jit
def _search(table: Floats, family: Family, bases: Indices, size: int, rounding: float) -> Found:
    """Return the least term's rank and numerator, and the positions of W and of W ∪ M."""
    bits, tails = len(family.inside), len(family.parent)
    # Every M for one W: the tails, and then each list so far again with one more inside item.
    sums, unions = np.empty(len(table)), np.empty(len(table), np.uint64)
    sizes = np.empty(len(table), np.uint8)
    least, numerator, best_base, best_union = np.inf, np.inf, 0, np.int64(0)
    for base in bases:
        value = table[base]
        for tail in range(tails):
            unions[tail], sizes[tail], sums[tail] = tail << bits | base, family.tail_size[tail], 0
            if tail:
                gain = table[(1 + family.last[tail]) << bits | base] - value
                sums[tail] = sums[family.parent[tail]] + gain
        count, fullest = tails, family.tail_size[-1]
        for bit in range(bits):
            if base >> bit & 1:
                continue
            gain, item = table[base | 1 << bit] - value, np.uint64(1 << bit)
            new_sums, new_unions, new_sizes, added = sums[count:], unions[count:], sizes[count:], 0
            if fullest < size:  # Every set has room, and this form vectorises.
                for entry in range(count):
                    new_sums[entry], new_unions[entry] = sums[entry] + gain, unions[entry] | item
                    new_sizes[entry] = sizes[entry] + 1
                added = count
            else:
                for entry in range(count):
                    new_sums[added], new_unions[added] = sums[entry] + gain, unions[entry] | item
                    new_sizes[added] = sizes[entry] + 1
                    added += sizes[entry] < size
            count, fullest = count + added, fullest + 1
        for entry in range(count):
            joint = table[unions[entry]] - value
            if (joint > rounding) & (sums[entry] + rounding < least * joint):
                least, numerator = (sums[entry] + rounding) / joint, sums[entry]
                best_base, best_union = base, np.int64(unions[entry])
    return least, numerator, best_base, int(best_union)


def _least_over_subsets(gains: Floats, rounding: float) -> tuple[int, int]:
    """Return the masks `top` ⊆ `bottom` with the least `gains[top] / gains[bottom]`."""
    lowest, ranks = gains.copy(), np.full(len(gains), np.inf)
    for bit in range(len(gains).bit_length() - 1):
        pairs = lowest.reshape(-1, 2, 1 << bit)
        np.minimum(pairs[:, 0], pairs[:, 1], out=pairs[:, 1], order="F" if bit < 3 else "C")
    bottom = int(np.divide(lowest + rounding, gains, out=ranks, where=gains > rounding).argmin())
    tops = np.flatnonzero(gains == lowest[bottom])
    return int(tops[tops & ~bottom == 0][-1]), bottom
