"""Where an objective may put a faster route of its own in place of an optimiser's."""

from collections.abc import Callable

from submodular.core.constraints import Constraints
from submodular.core.progress import Progress
from submodular.core.selection import Selection
from submodular.objectives.states import Floats, Indices, State


class Shortcuts:
    """Optimisers take each of these when it returns a result."""

    def greedy_steps(self, usual: Callable[..., None]) -> Callable[..., None]:
        """Return what makes the picks of `usual` for a `Run` and a `Progress`, perhaps faster."""
        return usual

    def fast_greedy(self, constraints: Constraints, progress: Progress) -> Selection | None:
        """Return greedy's selection under all the constraints, by a route of this objective's."""
        return None

    def gain_bounds(self, state: State, items: Indices) -> Floats | None:
        """Return close upper bounds on many gains, if that is quicker than finding the gains."""
        return None

    def last_gain_floors(self, items: Indices) -> Floats | None:
        """Return lower bounds on what each of `items` adds to all the others."""
        return None

    def fast_refine(self, selection: Selection, constraints: Constraints) -> Selection | None:
        """Return `selection` improved by swaps until none helps, by a route of this objective's."""
        return None

    def fast_swaps(
        self, members: Indices, constraints: Constraints, tolerance: float
    ) -> Indices | None:
        """Return `members` after one pass of swaps that each gain more than `tolerance`."""
        return None

    def upper_bound(
        self, selection: Selection, constraints: Constraints, progress: bool | None
    ) -> float | None:
        """Return a proven bound on the best `value`, in place of the one for monotone functions."""
        return None

    @property
    def bounds_itself(self) -> bool:
        """Whether `upper_bound` returns a bound."""
        return type(self).upper_bound is not Shortcuts.upper_bound
