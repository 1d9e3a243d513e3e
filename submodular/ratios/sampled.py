"""A low quotient, by search: random sets in turn with small changes to the lowest so far."""

import math
from collections.abc import Callable

import numpy as np

from submodular.core.progress import Progress
from submodular.objectives.states import Floats, Indices
from submodular.ratios.terms import Survey, Term, Witness, as_witness, rounding_in

# Larger random sets are slow to evaluate, and most of their gains are 0.
_LARGEST_DRAW = 128


def sampled_gamma_term(survey: Survey, subset: Indices, size: int, largest_base: int) -> Term:
    """Like `exact.least_gamma_term`, from a sample of the terms."""
    everything, rng = np.arange(survey.n), survey.rng

    def propose(near: Witness | None) -> Term:
        if near is None:
            base = _draw(subset, 0, largest_base, rng)
            added = _draw(everything, 2, size, rng)
        else:
            base = _nudge(near[0], subset, rng)[-largest_base:] if largest_base else []
            added = _nudge(near[1], everything, rng)[-size:]
        added = [item for item in added if item not in base]
        found = _evaluate(survey, [[], base, base + added, *([*base, item] for item in added)])
        numerator, denominator = (found[3:] - found[1]).sum(), found[2] - found[1]
        return Term(numerator, denominator, rounding_in(found), as_witness(base, added))

    return _descend(survey, propose)


def sampled_gain_term(survey: Survey, larger_on_top: bool) -> Term:
    """Like `exact.least_gain_term`, from a sample of the terms."""
    everything, rng = np.arange(survey.n), survey.rng

    def propose(near: Witness | None) -> Term:
        if near is None:
            *larger, item = _draw(everything, 2, survey.n, rng)
            smaller = larger[: rng.integers(len(larger) + 1)]
        else:
            (item,) = near[2]
            smaller, larger = (_nudge(items, everything, rng) for items in near[:2])
            smaller = list(set(smaller) - {item})
            larger = list({*smaller, *larger} - {item})
        found = _evaluate(survey, [[], smaller, [*smaller, item], larger, [*larger, item]])
        gains = found[2] - found[1], found[4] - found[3]
        top, bottom = gains[::-1] if larger_on_top else gains
        return Term(top, bottom, rounding_in(found), as_witness(smaller, larger, [item]))

    return _descend(survey, propose)


def _descend(survey: Survey, propose: Callable[[Witness | None], Term]) -> Term:
    best = Term()
    with Progress(survey.samples, survey.show, "sample") as progress:
        for done in range(survey.samples):
            best = min(best, propose(best.witness if done % 2 else None), key=Term.rank)
            progress.update(done + 1)
    return best


def _evaluate(survey: Survey, sets: list[list[int]]) -> Floats:
    masks = np.zeros((len(sets), survey.n), np.bool_)
    for mask, items in zip(masks, sets, strict=True):
        mask[items] = True
    return survey.values(masks, math.inf)


def _draw(items: Indices, low: int, high: int, rng: np.random.Generator) -> list[int]:
    """Return between `low` and `high` items. The logarithm of their number is uniform."""
    high = min(high, len(items), _LARGEST_DRAW)
    count = low - 1 + int(max(high - low + 2, 1) ** rng.random())
    return rng.choice(items, min(count, high), replace=False).tolist()


def _nudge(chosen: tuple[int, ...], items: Indices, rng: np.random.Generator) -> list[int]:
    """Perhaps drop one of `chosen`, and perhaps append one of `items`."""
    changed = rng.permutation(np.array(chosen, np.int64))[int(rng.random() < 0.4) :].tolist()
    if len(items) and rng.random() < 0.4:
        changed.append(int(rng.choice(items)))
    return list(dict.fromkeys(changed))
