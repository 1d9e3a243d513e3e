"""Which sets are allowed: a size, given and excluded items, limits on groups, and a budget.

Solvers ask these names and read no field of a constraint, so a new one changes only this folder.
Every constraint only ever removes items as a run goes on, which lazy solvers rely on.
"""

# ruff: noqa: F401
from submodular.core.constraints.allowance import (
    Allowance,
    Counters,
    allowed,
    allowed_instead,
    counters,
    gpu_arguments,
    moved_to,
    open_items,
    restricted,
    unlimited,
    with_counters,
)
from submodular.core.constraints.bounds import best_allowed, best_shares, fair_sample, fitted_shares
from submodular.core.constraints.budget import best_run, second_is_better
from submodular.core.constraints.groups import PerGroup, group_numbers
from submodular.core.constraints.limits import Constraints
from submodular.core.constraints.parsing import parse_constraints
