"""What a selection rule supplies.

Under any rule each item has a *residual*, a number that picks can only lower, and its gain rises
with its residual. The driver, the constraints, files and Dask need to know nothing more.
"""

from typing import NamedTuple, Protocol

from dpp_greedy.greedy.scoring import Scoring
from dpp_greedy.greedy.state import Floats, Store
from submodular.core.kernels import Kernel

MOST_SHORT_COLUMNS = 6


def has_short_rows(kernel: Kernel) -> bool:
    """Say whether it measures distance in so few columns that boxes keep points apart."""
    return (
        kernel.profile is not None
        and not kernel.is_sparse
        and kernel.X.shape[1] <= MOST_SHORT_COLUMNS
    )


class StoreNeeds(NamedTuple):
    """What a run asks of its store."""

    n: int  # all the items, of which the kernel may hold only a few
    most_picks: int
    may_stop_early: bool = False  # so that room for `most_picks` would be wasted
    is_portable: bool = False  # It must keep nothing for each item, and have `updater_on`.


class Rule(Protocol):
    """A rule holds no data: the kernel says what it reads of the items."""

    keeps_nearest: bool = False  # A residual is the least distance to a pick.
    has_array_form: bool = False  # `arrays.factors.choose_factor` knows it, so a GPU runs it too.
    weighs_costs: bool = True  # Under a budget, a run by gain per cost is worth making too.

    def start(self, kernel: Kernel, diagonal: Floats) -> Floats:
        """Return the residuals, before any pick, of items with these entries K_ii."""

    def scoring(self, kernel: Kernel, rank_floor: float) -> Scoring:
        """Say how residuals rank. The problem adds its bonuses, costs and baseline."""

    def gains(self, kernel: Kernel, pivots: Floats) -> Floats:
        """Return the gains to report for picks with these residuals, without their bonuses."""

    def store(self, kernel: Kernel, needs: StoreNeeds) -> Store:
        """Return what updates the residuals in compiled code."""
