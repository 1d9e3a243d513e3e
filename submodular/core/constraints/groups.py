"""From the caller's labels to group numbers, and from a limit on groups to a number for each."""

import copy
import datetime
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from submodular.core.checks.arguments import as_count
from submodular.core.checks.arrays import Indices, largest, smallest, to_host

PerGroup = int | Mapping[Any, int]


def number_groups(groups: ArrayLike, n: int) -> tuple[Indices, Sequence[Hashable]]:
    """Return each item's group, and each group's label. Stored checkpoints depend on the order."""
    # NumPy would turn the list [1, "1"] into two equal strings.
    if isinstance(groups, list | tuple):
        labels = np.fromiter(groups, object, len(groups))
    else:
        labels = np.asarray(to_host(groups))
    if labels.shape != (n,):
        raise ValueError(
            f"groups must have one label for each of the {n} items, got shape {labels.shape}"
        )
    if (mask := getattr(groups, "mask", None)) is not None and not callable(mask) and mask.any():
        raise ValueError(
            f"groups has a masked value in row {mask.argmax()}; give it a label with "
            "groups.filled(label), or drop that row from the data too, to keep them aligned"
        )
    names: Sequence[Hashable]
    if labels.dtype.kind == "O":
        numbers: dict[Hashable, int] = {}
        try:
            number = np.array([numbers.setdefault(x, len(numbers)) for x in labels], np.int64)
        except TypeError as error:
            raise TypeError(f"groups must hold hashable labels: {error}") from None
        names = list(numbers)
    elif labels.dtype.kind in "iu" and smallest(labels) >= 0 and largest(labels) < n:
        number = labels.astype(np.int64)
        names = (sizes := np.bincount(number)).nonzero()[0].tolist()  # This needs no sort.
        if len(names) < len(sizes):
            number = ((sizes > 0).cumsum() - 1)[number]
    else:
        distinct, number = np.unique(labels, return_inverse=True)
        names = list(distinct) if distinct.dtype.kind in "fMm" else distinct.tolist()
    can_be_missing = names if labels.dtype.kind not in "iuUS" else []
    if missing := [place for place, name in enumerate(can_be_missing) if _is_missing(name)]:
        raise ValueError(f"groups has a missing label in row {np.isin(number, missing).argmax()}")
    return number, names


def group_numbers(groups: ArrayLike, n: int) -> Indices:
    """Return a number below n for each item's group. Unlike `number_groups`, it may leave gaps."""
    if type(groups) is np.ndarray and groups.shape == (n,) and groups.dtype.kind in "iu":
        number = groups.astype(np.uint64)  # A negative label becomes a large one.
        if largest(number) < n:
            return number.view(np.int64)
    return number_groups(groups, n)[0]


def per_group(
    limit: PerGroup, name: str, labels: Sequence[Hashable], default: int
) -> tuple[list[int], dict[Hashable, int]]:
    """Return each group's limit, and the entries of a mapping whose keys equal no label."""
    if not hasattr(limit, "items"):
        return [as_count(limit, name)] * len(labels), {}
    places = {_comparable(label): place for place, label in enumerate(labels)}
    narrow = [kind for kind in (np.float32, np.float16) if kind in map(type, labels)]
    found, unmatched = {}, {}
    for key, value in limit.items():
        count, forms = as_count(value, f"{name}[{key!r}]"), [_comparable(key)]
        if isinstance(key, float | np.floating):  # NumPy compares in the narrower precision.
            with np.errstate(over="ignore"):
                forms += [float(str(key)), *(float(kind(key)) for kind in narrow)]
        place = next((places[form] for form in forms if form in places), None)
        if place is None:
            unmatched[key] = count
        else:
            found[place] = count
    if not hasattr(limit, "__missing__"):
        return [found.get(place, default) for place in range(len(labels))], unmatched
    with_default: Any = copy.copy(limit)  # Looking a label up would add it to the caller's.
    return [
        found[place] if place in found else as_count(with_default[label], f"{name}[{label!r}]")
        for place, label in enumerate(labels)
    ], unmatched


def require_a_match(limit: PerGroup, name: str, labels: Sequence[Hashable], unmatched: int) -> None:
    """Refuse a mapping that would have no effect, since its keys are surely misspelt."""
    if isinstance(limit, int) or hasattr(limit, "__missing__") or not (labels and unmatched):
        return
    if unmatched == len(limit):
        key = next(iter(limit.items()))[0]
        error = ValueError if isinstance(key, str) == isinstance(labels[0], str) else TypeError
        raise error(
            f"{name} has keys like {key!r}, which cannot match labels like {shown(labels[0])}: "
            "none is in groups; if all of them may be absent, pass a defaultdict"
        )


def places_in_groups(group: Indices) -> Indices:
    """Return how many earlier items share each item's group."""
    sizes, places = np.bincount(group), np.empty(len(group), np.int64)
    order = group.astype(np.min_scalar_type(len(sizes))).argsort(kind="stable")  # a radix sort
    places[order] = np.arange(len(group)) - np.repeat(sizes.cumsum() - sizes, sizes)
    return places


def shown(label: Hashable) -> str:
    """Return a label as an error names it."""
    return repr(str(label)) if isinstance(label, str) else str(label)


def _comparable(label: Any) -> Hashable:
    """Dates and durations come in types that are equal, yet hash differently."""
    if isinstance(label, datetime.date | datetime.timedelta) and not getattr(label, "tzinfo", None):
        kind = np.datetime64 if isinstance(label, datetime.date) else np.timedelta64
        label = label.to_numpy() if hasattr(label, "to_numpy") else kind(label)
    if not isinstance(label, np.datetime64 | np.timedelta64):
        return float(label) if isinstance(label, np.floating) else label
    nanoseconds = int(label.astype(np.int64)) % 1000 if "[ns]" in label.dtype.str else 0
    microseconds = label.astype(f"{label.dtype.kind}8[us]").astype(np.int64)
    return label.dtype.kind, int(microseconds), nanoseconds


def _is_missing(label: object) -> bool:
    # NaN and pandas' NA are not plainly equal to themselves.
    same = label == label
    return label is None or not (isinstance(same, bool | np.bool_) and same)
