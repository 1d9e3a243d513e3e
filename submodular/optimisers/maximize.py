"""The one entry point to the optimisers."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import ArrayLike

from submodular.arguments import as_choice, check_device
from submodular.constraints import parse_constraints
from submodular.objectives.base import Objective, require_objective
from submodular.optimisers.greedy import greedy_selection, plain_greedy
from submodular.optimisers.lazy import lazy_greedy
from submodular.progress import Progress
from submodular.selection import Selection


def maximize(
    f: Objective,
    k: int | None,
    *,
    method: str = "auto",
    given: ArrayLike | None = None,
    exclude: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    max_per_group: int | Mapping[Any, int] | None = None,
    costs: ArrayLike | None = None,
    budget: float | None = None,
    device: str | None = None,
    progress: bool | None = None,
) -> Selection:
    """Choose up to `k` items that make `f` large."""
    require_objective(f)
    check_device(device)
    steps = {"auto": None, "greedy": plain_greedy, "lazy": lazy_greedy}
    if as_choice(method, "method", steps) == "lazy" and not f.submodular:
        raise ValueError("method='lazy' needs a submodular objective; use method='greedy'")
    constraints = parse_constraints(f.n, k, given, exclude, groups, max_per_group, costs, budget)
    with Progress(constraints.most_picks, progress) as bar:
        return greedy_selection(f, constraints.without(f.reserved), bar, steps[method])
