"""Many queries' answers in a few arrays. Building each would take as long as a GPU's work."""

from dataclasses import fields
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from submodular.core import selection
from submodular.core.checks.arrays import Floats, Indices
from submodular.core.selection import StopReason


class Answers(NamedTuple):
    picks: Indices  # (queries, most)
    gains: Floats
    counts: Indices  # (queries,)
    eligible: Indices
    k: int

    def unfinished(self) -> list[int]:
        return np.flatnonzero(self.counts < np.minimum(self.eligible, self.k)).tolist()

    def selections(self) -> list[selection.Selection]:
        results: list[selection.Selection] = list(
            map(object.__new__, [Selection] * len(self.picks))
        )
        for query, result in enumerate(results):
            result.__dict__["_source"] = self, query
        return results


class Selection(selection.Selection):
    """One that reads each field on first use. It keeps the name under which it is printed."""

    _source: tuple[Answers, int]

    def __reduce__(self) -> tuple[partial[selection.Selection], tuple[()]]:
        own = {field.name: getattr(self, field.name) for field in fields(self)}
        return partial(selection.Selection, **own), ()

    @cached_property
    def indices(self) -> Indices:  # type: ignore[override]
        answers, query = self._source
        return answers.picks[query, : answers.counts[query]]

    @cached_property
    def gains(self) -> Floats:  # type: ignore[override]
        answers, query = self._source
        return answers.gains[query, : answers.counts[query]]

    @cached_property
    def value(self) -> float:  # type: ignore[override]
        return float(self.gains.sum())

    @cached_property
    def stop_reason(self) -> StopReason:  # type: ignore[override]
        return StopReason.SIZE if len(self) == self._source[0].k else StopReason.EXHAUSTED
