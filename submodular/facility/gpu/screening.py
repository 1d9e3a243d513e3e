"""Compare rows in float32 on a GPU, and settle in float64 what has to be exact."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from submodular.core.checks.arrays import Floats, Indices
from submodular.core.gpu.launching import WARP, Routine
from submodular.core.gpu.rows import narrow_products, row_lengths
from submodular.core.gpu.runtime import cupy
from submodular.core.kernels.blocks import Array
from submodular.facility.comparing import Comparer, Links, Pairs, Part, kept_pairs, spans

_keep_best = Routine(__file__, "keep_best")
_settle_pairs = Routine(__file__, "settle_pairs")

_ORIGIN_ROWS = 8


class Scores(NamedTuple):
    """Closeness is `factor` times the sum of a score and its row's offset, within its error."""

    span: slice
    scores: Array
    factor: Array
    offsets: Array
    errors: Array


class GpuScreen(Comparer):
    """`closest` has the errors of float32. `above` and `records` are exact."""

    def closest(self, part: Part, others: Part, count: int) -> Links:
        cp, found, count = cupy(), [], min(count, len(others.rows))
        for _, scores, factor, offsets, _ in self._scores(self.points(part), self.points(others)):
            places, best = (cp.empty((len(scores), count), each) for each in ("int32", "float32"))
            _keep_best.for_each(WARP * len(scores), scores, *scores.shape, count, places, best)
            values = (factor * (best + offsets[:, None])).get()
            found.append(
                (places.get(), values if self.similarity.is_product else values.clip(max=0))
            )
        return Links(*map(np.concatenate, zip(*found, strict=True)))

    def above(self, part: Part, others: Part, bars: Floats, firsts: Indices | None = None) -> Pairs:
        assert firsts is None  # Only `deduplicate` gives them, and it refuses a GPU.
        return self._settled(part, others, cupy().asarray(bars, np.float64), False)

    def records(self, part: Part, others: Part, is_thorough: bool) -> Pairs:
        return self._settled(part, others, cupy().full(len(part.rows), -np.inf), True)

    def _settled(self, part: Part, others: Part, bars: Array, rises: bool) -> Pairs:
        cp, found = cupy(), []
        left, right = (cp.ascontiguousarray(self.points(each)) for each in (part, others))
        for span, scores, factor, offsets, errors in self._scores(left, right):
            limits = factor, offsets + errors, cp.ascontiguousarray(bars[span]), rises
            points = left[span], right, left.shape[1], self.similarity.is_product
            out = cp.full(scores.shape, -np.inf)
            _settle_pairs.for_each(WARP * len(out), scores, *out.shape, *limits, *points, out)
            found.append(kept_pairs(span, out, out > -np.inf))
        return Pairs.joined(found)

    def _scores(self, left: Array, right: Array) -> Iterator[Scores]:
        """Both sides move to an origin among the rows, so that errors follow their spread."""
        cp, is_product = cupy(), self.similarity.is_product
        some = cp.sort(left[:: 1 + len(left) // _ORIGIN_ROWS], axis=0)
        origin = some[len(some) // 2][None]
        ours, theirs = left - origin, right - origin
        lengths, reaches, reach = (row_lengths(each) for each in (ours, theirs, origin))
        unit = lengths.max() + reaches.max() + 1e-9 * reach + 1e-150
        ours, theirs, origin = ours / unit, theirs / unit, origin[0] / unit
        lengths, reaches, reach = lengths / unit, reaches / unit, is_product * reach / unit
        offsets = reach**2 + ours @ origin if is_product else -0.5 * lengths**2
        terms = (theirs @ origin if is_product else -0.5 * reaches**2).astype(np.float32)
        both, theirs = lengths + reaches.max(), theirs.astype(np.float32)
        errors = (left.shape[1] + 8) * (1e-7 * both * (both + reach) + 1e-15 * reach**2) + 1e-30
        factor = unit**2 * (1 if is_product else 2)
        for span in spans(len(left), max(64, self.pairs_per_block // len(right))):
            scores = narrow_products(ours[span], theirs)
            scores += terms
            yield Scores(span, scores, factor, offsets[span], errors[span])
