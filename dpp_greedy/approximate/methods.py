"""The parameters of the two approximate solvers."""

from dataclasses import dataclass, fields
from typing import ClassVar, Self

from submodular.core.checks.arguments import as_count, as_flag, as_number


@dataclass(frozen=True, kw_only=True)
class ApproximateMethod:
    """The parameters that both solvers take. `Partitioned` describes them."""

    leaders: int = 4
    reserve: int | None = None
    max_loss: float = 5.0
    shortfalls: bool = False
    is_published: bool = False
    partitions: int | None = None
    cg_steps: int | None = None
    cg_tolerance: float | None = None
    redeal: float | None = None

    # The paper's stages, with their defaults. A stage runs if any of its parameters is given.
    _STAGES: ClassVar[tuple[dict[str, float], ...]] = (
        {"partitions": 5, "cg_steps": 30, "cg_tolerance": 1e-10, "redeal": 1.0},
    )

    @classmethod
    def published(cls, **parameters: float) -> Self:
        """Return the method as the paper states it, with its parameters unless others are given."""
        return cls(**{"leaders": 20, "redeal": 0.0, **parameters}, is_published=True)  # type: ignore[arg-type]

    def __post_init__(self) -> None:
        for stage in self._STAGES:
            if self.is_published or any(getattr(self, name) is not None for name in stage):
                vars(self).update({k: v for k, v in stage.items() if getattr(self, k) is None})
        for field in fields(self):
            name, value = field.name, getattr(self, field.name)
            if field.type is bool:
                vars(self)[name] = as_flag(value, name)
            elif value is not None or field.default is not None:
                is_count = field.type in (int, int | None)
                as_kind = as_count if is_count else as_number
                vars(self)[name] = as_kind(value, name, minimum=int(is_count))
            is_ours = name in ("reserve", "max_loss", "screened") and value != field.default
            if self.is_published and (is_ours or (name == "redeal" and value)):
                raise ValueError(f"{name} is not a parameter of the published method")


@dataclass(frozen=True, kw_only=True)
class Partitioned(ApproximateMethod):
    """Greedy among the items that a cheap estimate ranks first: a `method` for `greedy_map`.

    The defaults are tuned: k picks take O(leaders · k³) arithmetic, O((n + leaders · k) · k) kernel
    entries and O(n + k²) memory. `Partitioned.published()` is Han et al.'s Algorithm 1.
    With no parameter given, exact greedy answers where it is the quicker: on a small job, a stored
    matrix, or a linear or cosine kernel.

    Parameters
    ----------
    leaders : int
        How many items get a true gain for each pick (the paper's ℓ, 20). The tuned method
        takes more while they are cheap.
    reserve : int, optional
        How many of the best evaluated items have their true gains kept up to date, by default 300.
    max_loss : float
        No pick's gain is more than so many nats below the best eligible gain. More leaders are
        evaluated until that is certain. 0 gives exact greedy's picks.
    shortfalls : bool
        Also report how far each pick's gain was below the best, at the cost of exact greedy.
    partitions : int, optional
        Rank by the paper's first-order estimate too, over so many random parts (its p, 5).
    cg_steps, cg_tolerance : int, float, optional
        That estimate's conjugate gradients stop after 30 steps, or at a relative residual of 1e-10.
    redeal : float, optional
        It is taken again once the selection has grown by this fraction, by default 1.

    References
    ----------
    I. Han, P. Kambadur, K. Park and J. Shin, "Faster Greedy MAP Inference for Determinantal
    Point Processes", ICML 2017.

    Examples
    --------
    >>> Partitioned.published(leaders=50).partitions
    5
    """


@dataclass(frozen=True, kw_only=True)
class Batch(ApproximateMethod):
    """Like `Partitioned`, with fewer true gains for each pick, which is quicker and a little worse.

    `Batch.published()` is Han et al.'s Algorithm 2.

    Parameters
    ----------
    size : int
        The most items in a batch (the paper's k). At most `leaders`. A round adds up to three
        greedy batches, or one random one.
    screened : int
        How many items get a true gain for each pick, or more while that is cheap.
    leaders : int
        The length of the shortlist that random batches come from, and how many of them get a true
        gain (the paper's ℓ). At most `reserve`.
    batches : int, optional
        Take the best of so many random batches (the paper's s, 50), and not a greedy one.
    probes, degree : int, optional
        The Chebyshev estimator that ranks those takes 20 probes at degree 15 (the paper's m and n).
    reserve, max_loss, shortfalls, partitions, cg_steps, cg_tolerance, redeal
        As for `Partitioned`. Random batches too are dealt into `partitions` parts.

    Examples
    --------
    >>> Batch(size=30)
    Traceback (most recent call last):
    ValueError: size (30) must be at most leaders (20), since a batch is drawn from the leaders
    """

    leaders: int = 20
    size: int = 10
    screened: int = 2
    batches: int | None = None
    probes: int | None = None
    degree: int | None = None

    _STAGES = (*ApproximateMethod._STAGES, {"batches": 50, "probes": 20, "degree": 15})

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size > self.leaders:
            raise ValueError(
                f"size ({self.size}) must be at most leaders ({self.leaders}), "
                "since a batch is drawn from the leaders"
            )
        if self.leaders > (self.reserve or self.leaders):
            raise ValueError(
                f"leaders ({self.leaders}) must be at most reserve ({self.reserve}), "
                "since the reserve holds the shortlist"
            )
