"""From the caller's options to `Constraints`."""

import copy
from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arguments import as_count, as_number
from submodular.core.checks.arrays import (
    NO_FLOATS,
    NO_INTEGERS,
    as_indices,
    as_weights,
    largest,
    smallest,
    to_host,
)
from submodular.core.constraints.limits import Constraints


def parse_constraints(
    n: int,
    k: int | None,
    given: Any = None,
    exclude: Any = None,
    groups: Any = None,
    max_per_group: int | Mapping[Any, int] | None = None,
    costs: Any = None,
    budget: float | None = None,
) -> Constraints:
    """Check the options that every selection function shares.

    Given items count toward their group's cap, but neither toward `k` nor toward the budget.
    A group that a `max_per_group` mapping leaves out has no cap.
    """
    k = None if k is None else as_count(k, "k")
    if given is exclude is groups is max_per_group is costs is budget is None:
        return Constraints(n, k)
    if (groups is None) != (max_per_group is None):
        raise ValueError("groups and max_per_group must be passed together")
    if (costs is None) != (budget is None):
        raise ValueError("costs and budget must be passed together")
    given = NO_INTEGERS if given is None else as_indices(given, "given", n)
    group = room = NO_INTEGERS
    if max_per_group is not None:
        group, caps = _number_groups(groups, max_per_group, n)
        room = np.maximum(caps - np.bincount(group[given], minlength=len(caps)), 0)
    return Constraints(
        n,
        k,
        given,
        NO_INTEGERS if exclude is None else as_indices(exclude, "exclude", n),
        group,
        room,
        NO_FLOATS if costs is None else as_weights(costs, "costs", n).copy(),
        None if budget is None else as_number(budget, "budget", minimum=0),
    )


def _number_groups(
    groups: Any, max_per_group: int | Mapping[Any, int], n: int
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return each item's group number and each group's cap."""
    # NumPy would turn the list [1, "1"] into two equal strings.
    is_list = isinstance(groups, list | tuple)
    labels = np.fromiter(groups, object, len(groups)) if is_list else np.asarray(to_host(groups))
    if labels.shape != (n,):
        raise ValueError(
            f"groups must have one label for each of the {n} items, got shape {labels.shape}"
        )
    if labels.dtype.kind == "O":
        numbers: dict[Any, int] = {}
        try:
            group = np.array([numbers.setdefault(x, len(numbers)) for x in labels], np.int64)
        except TypeError as error:
            raise TypeError(f"groups must hold hashable labels: {error}") from None
        names = list(numbers)
    elif labels.dtype.kind in "iu" and smallest(labels) >= 0 and largest(labels) < n:
        distinct = np.flatnonzero(np.bincount(labels.astype(np.int64)))  # This needs no sort.
        numbering = np.empty(n, np.int64)
        numbering[distinct] = np.arange(len(distinct))
        group, names = numbering[labels], distinct.tolist()
    else:
        distinct, group = np.unique(labels, return_inverse=True)
        if distinct.dtype.kind in "Mm":  # Nanoseconds would become plain integers.
            distinct = distinct.astype(distinct.dtype.str.replace("ns", "us"))
        names = distinct.tolist()
    can_be_missing = names if labels.dtype.kind not in "iuUS" else []
    missing = [number for number, name in enumerate(can_be_missing) if _is_missing(name)]
    if missing:
        raise ValueError(f"groups has a missing label in row {np.isin(group, missing).argmax()}")
    if not isinstance(max_per_group, Mapping):
        return group, np.full(len(names), min(n, as_count(max_per_group, "max_per_group")))
    return group, np.array([min(n, cap) for cap in _caps(max_per_group, names, n)], np.int64)


def _caps(mapping: Mapping[Any, int], names: list[Any], unlimited: int) -> list[int]:
    caps = {name: as_count(cap, f"max_per_group[{name!r}]") for name, cap in mapping.items()}
    if hasattr(mapping, "__missing__"):
        with_default = copy.copy(mapping)  # Looking a label up would add it to the caller's.
        return [as_count(with_default[name], f"max_per_group[{name!r}]") for name in names]
    if caps and names and {_kind(name) for name in names}.isdisjoint(map(_kind, caps)):
        raise TypeError(
            f"max_per_group has keys like {next(iter(caps))!r}, "
            f"which cannot match labels like {names[0]!r}"
        )
    return [caps.get(name, unlimited) for name in names]


def _kind(label: Any) -> type:
    if isinstance(label, np.bool_ | np.timedelta64):  # NumPy files these under the wrong kinds.
        return Number if isinstance(label, np.bool_) else object
    return next((kind for kind in (str, bytes, Number) if isinstance(label, kind)), object)


def _is_missing(label: Any) -> bool:
    # NaN and pandas' NA are not plainly equal to themselves.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)
