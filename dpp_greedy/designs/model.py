"""A linear model's candidate runs, freed of their units, and the design that they give."""

import math

import numpy as np

from dpp_greedy.designs.exchange import Designs
from dpp_greedy.designs.search import best_design
from dpp_greedy.greedy.conditioning import Floats, Indices
from submodular.core.selection import Selection, StopReason, share_in_words

_EPS = float(np.finfo(np.float64).eps)


class Model:
    """The rows of F that count, in a basis in which the model's terms are uncorrelated.

    A change of basis adds the same `shift` to every design's log det.
    """

    def __init__(self, F: Floats, precision: float, candidates: Indices, given: Indices) -> None:
        rows, terms = F[np.concatenate([given, candidates])].astype(np.float64), F.shape[1]
        peaks = abs(rows).max(axis=0, initial=0)
        rows, root = np.linalg.qr(rows / np.where(peaks > 0, peaks, 1))
        lengths = np.linalg.norm(root, axis=0)
        _, sizes, directions = np.linalg.svd(root / np.where(lengths > 0, lengths, 1))
        noise = (precision + 64 * _EPS) * math.sqrt(terms)
        if (rank := np.count_nonzero(sizes > noise)) < terms:
            columns = np.flatnonzero(abs(directions[rank:]).max(axis=0) > 1e-3).tolist()
            raise ValueError(
                f"F has rank {rank} but {terms} columns, so no design can estimate every term: "
                f"columns {columns} are linearly dependent over the eligible rows; drop a term, "
                "or add candidates"
            )
        self.shift = 2 * np.log(abs(root.diagonal()) * peaks / math.sqrt(len(rows))).sum()
        self.error = 16 * _EPS * terms / sizes[-1] + 1e-9 * terms  # in any log det
        done, self.rows = np.split(rows * math.sqrt(len(rows)), [len(given)])
        self.candidates, self.prior = candidates, done.T @ done
        floor = max(1e-4, 8 * noise / sizes[-1])
        self.missing = terms - np.count_nonzero(np.linalg.svdvals(done) > floor)

    def design(
        self, runs: int, replicates: bool, certify: bool, progress: bool | None
    ) -> Selection:
        if runs < self.missing:
            raise ValueError(
                f"runs must be at least {self.missing} to estimate the {len(self.prior)} columns "
                f"of F, got {runs}"
            )
        size = runs if replicates and len(self.rows) else min(runs, len(self.rows))
        reason = StopReason.SIZE if size == runs else StopReason.EXHAUSTED
        if not size:
            return Selection(
                self.candidates[:0], np.empty(0), 0.0, reason, 0.0 if certify else None
            )
        chosen, bound = best_design(self.rows, self.prior, size, replicates, progress)
        # Put the runs in greedy order. The first `missing` then complete the rank.
        chosen = np.sort(chosen)
        ordered = Designs(self.rows[chosen], self.prior, False, size)
        gains = ordered.gains[0]
        offset = self.shift if self.missing else -np.linalg.slogdet(self.prior)[1]
        value, bound = (
            float(ordered.values(ordered.runs)[0] + offset),
            float(bound + offset + self.error),
        )
        gains[: self.missing or size] += (value - gains.sum()) / (self.missing or size)
        indices = self.candidates[chosen[ordered.runs[0]]]
        if not certify:
            return Selection(indices, gains, value, reason)
        words = share_in_words(math.exp(min(value - bound, 0) / len(self.prior)), 1)
        return Selection(indices, gains, value, reason, bound, certificate=f"D-efficiency {words}")
