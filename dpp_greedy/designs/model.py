"""A linear model's candidate runs, freed of their units, and the design that they give."""

import math

import numpy as np

from dpp_greedy.designs.exchange import Designs
from dpp_greedy.designs.faint import gains_in_order
from dpp_greedy.designs.search import best_design
from dpp_greedy.greedy.conditioning import Floats, Indices
from submodular.core.selection import Selection, StopReason, share_in_words

_EPS = float(np.finfo(np.float64).eps)


class Model:
    """The rows of F that count, in a basis in which the model's terms are uncorrelated.

    A change of basis adds the same amount to every design's log det. `offset` takes that back,
    and takes off the given runs' own log det if they have one.
    """

    def __init__(self, F: Floats, precision: float, candidates: Indices, given: Indices) -> None:
        terms = F.shape[1]
        noise = (precision + 64 * _EPS) * math.sqrt(terms)
        rows, sizes, directions, value = _orthonormal(F[np.concatenate([given, candidates])])
        if (rank := np.count_nonzero(sizes > noise)) < terms:
            columns = np.flatnonzero(abs(directions[rank:]).max(axis=0) > 1e-3).tolist()
            raise ValueError(
                f"F has rank {rank} but {terms} columns, so no design can estimate every term: "
                f"columns {columns} are linearly dependent over the eligible rows; drop a term, "
                "or add candidates"
            )
        self.offset = value - terms * math.log(len(rows))
        self.error = 16 * _EPS * terms / sizes[-1] + 1e-9 * terms  # in any log det
        self.done, self.rows = np.split(rows * math.sqrt(len(rows)), [len(given)])
        self.candidates, self.prior = candidates, self.done.T @ self.done
        floor = max(1e-4, 8 * noise / sizes[-1])
        self.missing = terms - np.count_nonzero(np.linalg.svdvals(self.done) > floor)
        self.is_complete = False  # Whether the given runs alone estimate every term.
        if len(given) >= terms:
            # Runs from a small region can estimate every term, however faint beside the candidates.
            _, sizes, _, value = _orthonormal(F[given])
            if sizes[-1] > noise or not self.missing:
                self.offset, self.is_complete = self.offset - value, True
                self.error += 16 * _EPS * terms / sizes[-1]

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
        chosen, bound = best_design(self.rows, self.done, size, replicates, progress)
        # Put the runs in greedy order. The first `missing` then complete the rank.
        chosen = np.sort(chosen)
        ordered = Designs(self.rows[chosen], self.prior, False, size)
        gains, chosen = ordered.gains[0], chosen[ordered.runs[0]]
        if self.is_complete:  # The ridge in `Designs` would drown faint given runs.
            first = self.rows[chosen[: len(self.prior)]]
            gains[: len(first)] = gains_in_order(first, self.done)
        value = float(ordered.values(ordered.runs)[0] + self.offset)
        bound = float(bound + self.offset + self.error)
        gains[: self.missing or size] += (value - gains.sum()) / (self.missing or size)
        indices = self.candidates[chosen]
        if not certify:
            return Selection(indices, gains, value, reason)
        words = share_in_words(math.exp(min(value - bound, 0) / len(self.prior)), 1)
        return Selection(indices, gains, value, reason, bound, certificate=f"D-efficiency {words}")


def _orthonormal(F: Floats) -> tuple[Floats, Floats, Floats, float]:
    """Return Q of F = Q R, the SVD's S and Vᵀ for F with unit columns, and log det FᵀF."""
    F = F.astype(np.float64)
    peaks = abs(F).max(axis=0, initial=0)
    rows, root = np.linalg.qr(F / np.where(peaks > 0, peaks, 1))
    lengths = np.linalg.norm(root, axis=0)
    _, sizes, directions = np.linalg.svd(root / np.where(lengths > 0, lengths, 1))
    with np.errstate(divide="ignore"):
        value = 2 * (np.log(abs(root.diagonal())).sum() + np.log(peaks).sum())
    return rows, sizes, directions, value
