"""The parameters of the two approximate solvers."""

from dataclasses import dataclass, fields

from submodular.core.checks.arguments import as_count, as_number


@dataclass(frozen=True, kw_only=True)
class ApproximateMethod:
    """The parameters that both solvers take. `Partitioned` describes them."""

    partitions: int = 5
    leaders: int = 20
    cg_steps: int = 30
    cg_tolerance: float = 1e-10
    redeal: float = 1.0
    reserve: int = 100
    max_loss: float = 5.0

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if field.type is int:
                value = as_count(value, field.name, minimum=1)
            else:
                value = as_number(value, field.name, minimum=0)
            object.__setattr__(self, field.name, value)


@dataclass(frozen=True, kw_only=True)
class Partitioned(ApproximateMethod):
    """Han et al.'s Algorithm 1, to pass to `greedy_map` as `method`.

    Cheap upper bounds rank the items. Before each pick only the leaders get a true gain, so k
    picks take O(leaders · k³) arithmetic, O((n + leaders · k) · k) kernel entries and O(n + k²)
    memory.

    Parameters
    ----------
    partitions : int
        How many random parts the items are dealt into (the paper's p). Each takes one solve.
    leaders : int
        How many items get a true gain before each pick (the paper's ℓ).
    cg_steps, cg_tolerance : int, float
        Conjugate gradients stop after so many steps, or at this relative residual.
    redeal : float
        The items are dealt and scored again once the selection has grown by this fraction.
        The paper does so after every pick, which is 0.
    reserve : int
        How many of the best evaluated items have their true gains kept up to date. The paper
        keeps only the one that it picks, which is 1.
    max_loss : float
        No pick's gain is more than so many nats below the best eligible gain. More leaders are
        evaluated until that is certain. 0 gives exact greedy's picks.

    References
    ----------
    I. Han, P. Kambadur, K. Park and J. Shin, "Faster Greedy MAP Inference for Determinantal
    Point Processes", ICML 2017.

    Examples
    --------
    >>> Partitioned(leaders=50).leaders
    50
    """


@dataclass(frozen=True, kw_only=True)
class Batch(ApproximateMethod):
    """Han et al.'s Algorithm 2, to pass to `greedy_map` as `method`.

    It draws random batches from a shortlist, ranks them by a first-order estimate whose
    log-determinants share their probes, and adds the best batch. It computes fewer true gains
    than `Partitioned`, and reaches a lower value.

    Parameters
    ----------
    size : int
        The most items in a batch (the paper's k). At most `leaders`.
    batches : int
        How many batches are drawn in each round (the paper's s).
    probes, degree : int
        The Chebyshev estimator's number of probes and degree (the paper's m and n).
    screened : int
        How many items get a true gain for each pick that the last batch made.
    leaders : int
        The length of the shortlist, and how many batches get a true gain (the paper's ℓ).
        At most `reserve`.
    partitions, cg_steps, cg_tolerance, redeal, reserve, max_loss
        As for `Partitioned`. The batches too are dealt into `partitions` parts.

    Examples
    --------
    >>> Batch(size=30)
    Traceback (most recent call last):
    ValueError: size (30) must be at most leaders (20), since a batch is drawn from the leaders
    """

    size: int = 10
    batches: int = 50
    probes: int = 20
    degree: int = 15
    screened: int = 5

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.size > self.leaders:
            raise ValueError(
                f"size ({self.size}) must be at most leaders ({self.leaders}), "
                "since a batch is drawn from the leaders"
            )
        if self.leaders > self.reserve:
            raise ValueError(
                f"leaders ({self.leaders}) must be at most reserve ({self.reserve}), "
                "since the reserve holds the shortlist"
            )
