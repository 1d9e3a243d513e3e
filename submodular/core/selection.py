"""The result of every selection."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import is_sparse

_PRINTED_PICKS = 10


class StopReason(StrEnum):
    """Why a selection ended. Each member equals its lower-case name."""

    SIZE = "size"
    """It holds the k items that were asked for."""
    RANK = "rank"
    """Every remaining item lies in the span of the picks, to within rounding."""
    NO_GAIN = "no_gain"
    """No remaining item would raise the value."""
    EXHAUSTED = "exhausted"
    """No eligible item is left."""
    BUDGET = "budget"
    """No remaining item fits the budget."""
    TOLERANCE = "tolerance"
    """What is left is within the distance or the error that was asked for."""
    DRAWN = "drawn"
    """It is a random draw from a DPP, whose size is random too."""


@dataclass(frozen=True, eq=False, init=False)
class Selection:
    """Chosen items, in pick order.

    It stands for its indices: `X[selection]`, `frame.iloc[selection]`, `list(selection)` and
    `given=selection` all work. `print` shows a table of the picks.

    Attributes
    ----------
    indices : (k,) int64 array
        Positions in the caller's data.
    gains : (k,) float64 array
        Each pick's marginal gain, on a log scale for a DPP.
    value : float
        The objective's value; with `given`, its increase.
    stop_reason : StopReason
        Why no more items were chosen.
    upper_bound : float or None
        With `certify=True`, a proven bound on the best possible value.
    passes : int or None
        For data in files or on a cluster, how many passes were made over it.
    certificate : str or None
        What `upper_bound` proves, in words.
    kernel, metric : str or None
        The names of the kernel and of the distance that were used.
    length_scale : float, (d,) array or None
        That kernel's length scale, if it has one.
    """

    indices: NDArray[np.int64]
    gains: NDArray[np.float64]
    value: float
    stop_reason: StopReason
    upper_bound: float | None = None
    passes: int | None = field(default=None, kw_only=True, repr=False)
    certificate: str | None = field(default=None, kw_only=True, repr=False)
    kernel: str | None = field(default=None, kw_only=True, repr=False)
    metric: str | None = field(default=None, kw_only=True, repr=False)
    length_scale: float | NDArray[np.float64] | None = field(default=None, kw_only=True, repr=False)

    def __init__(
        self,
        indices: NDArray[np.int64],
        gains: NDArray[np.float64],
        value: float,
        stop_reason: StopReason,
        upper_bound: float | None = None,
        **details: Any,
    ) -> None:
        # A frozen dataclass's own would take a tenth of a small re-ranking's time.
        if details and (unknown := details.keys() - self.__dataclass_fields__):
            raise TypeError(f"Selection has no field {unknown.pop()!r}")
        own = vars(self)
        own["indices"], own["gains"], own["value"] = indices, gains, value
        own["stop_reason"], own["upper_bound"] = stop_reason, upper_bound
        own |= details

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[int]:
        return iter(self.indices.tolist())

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.indices, dtype=dtype, copy=copy)

    def __str__(self) -> str:
        bound = (
            "" if self.upper_bound is None else f", best possible at most {self.upper_bound:.6g}"
        )
        lines = [
            f"{type(self).__name__} of {len(self)}: value {self.value:.6g}{bound}, "
            f"stop reason '{self.stop_reason}'",
            *([f"Certified: {self.certificate}"] if self.certificate else []),
            f"{'index':>10}{'gain':>14}",
        ]
        for index, gain in zip(self.indices[:_PRINTED_PICKS], self.gains, strict=False):
            lines.append(f"{index:>10}{gain:>14.6g}")
        if len(self) > _PRINTED_PICKS:
            lines.append(f"  and {len(self) - _PRINTED_PICKS:,} more")
        return "\n".join(lines)

    def take(self, data: Any) -> Any:
        """Return the chosen rows of `data`, by position and in pick order.

        Frames, series, arrays and tensors keep their type. Sparse matrices come back as CSR, and
        other sequences as lists.

        Examples
        --------
        >>> Selection(np.array([2, 0]), np.ones(2), 2.0, StopReason.SIZE).take(["a", "b", "c"])
        ['c', 'a']
        """
        if isinstance(data, Sequence):
            return [data[index] for index in self]
        if is_sparse(data):
            return data.tocsr()[self.indices]
        if hasattr(data, "iloc"):
            return data.iloc[self.indices]
        if hasattr(data, "num_rows") and hasattr(data, "take"):  # An Arrow table.
            return data.take(self.indices)
        if not hasattr(data, "shape"):
            raise TypeError(
                f"data must be an array, a frame or a sequence, got {type(data).__name__}"
            )
        return data[self.indices]

    def labels(self, frame: Any) -> Any:
        """Return the picks' labels in the index of a pandas frame or series."""
        if not hasattr(frame, "iloc"):
            raise TypeError(
                f"frame must be a pandas frame or series, got {type(frame).__name__}; "
                "for a column of labels use take(column)"
            )
        return frame.index[self.indices]


def share_in_words(value: float, bound: float, of: str = "the best possible") -> str | None:
    """Say what share of a bound a value reaches, rounded down; None where a ratio means nothing.

    >>> share_in_words(99.49, 100)
    'at least 99.4% of the best possible'
    """
    if not 0 <= value <= bound < math.inf:
        return None
    tenths = math.floor(1000 * (value / bound)) if bound else 1000
    return f"at least {tenths / 10:g}% of {of}"


def gap_in_words(value: float, bound: float, picks: int) -> str | None:
    """Say how far a log-determinant can be from the best, rounded up to two digits.

    >>> gap_in_words(-3.0, -2.877, 10)
    'within 0.013 nats a pick of the best possible'
    """
    gap = (bound - value) / max(picks, 1)
    if not 0 <= gap < math.inf:
        return None
    digit = 10.0 ** (math.floor(math.log10(gap)) - 1) if gap > 1e-6 else 1e-6
    return f"within {math.ceil(gap / digit) * digit:g} nats a pick of the best possible"
