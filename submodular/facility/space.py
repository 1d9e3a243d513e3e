"""A table of rows, how they are compared, and where that work is done."""

import copy
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from submodular.core.checks.arrays import is_sparse, read_only, to_host
from submodular.core.gpu.runtime import free_gpu_memory
from submodular.core.kernels.base import Kernel
from submodular.core.kernels.blocks import Indices, Matrix, scaled_rows, squared_norms
from submodular.core.kernels.features import FeatureKernel
from submodular.core.kernels.similarities import Similarity
from submodular.core.kernels.tanimoto import Tanimoto
from submodular.core.memory import fits_in_memory
from submodular.core.native.threads import map_tasks
from submodular.core.progress import Progress
from submodular.facility.comparing import Comparer, Floats, Part, spans
from submodular.facility.gpu.screening import GpuScreen
from submodular.facility.screening import Screen, comparer_for
from submodular.facility.sparse import SharedCounts, SparseProducts

T = TypeVar("T")
Job = tuple[Any, ...]  # The arguments of one call. Rows among them are `Part`s.

ROWS_PER_JOB = 4000
_JOBS_AT_ONCE, _PROBE_ROWS, _NUMBERS_PER_SUM = 128, 64, 2**19
# Sparse rows that are fuller than this are compared faster as dense ones.
_DENSE_ENOUGH = 0.1
_PAIRS_PER_GPU_BLOCK = 2**24


class Space:
    """Rows in memory, on a GPU or in files.

    Attributes
    ----------
    table : matrix, or an object with `shape` and `take`
    comparer : Comparer
    diagonal : (n,) array
        Each row's similarity to itself.
    unit : float
        The largest of those. A search holds similarities in this unit.
    report : callable
        It is told of the pairs that each job has compared.
    """

    are_points = False
    is_remote = False

    def __init__(self, table: Matrix, similarity: Similarity) -> None:
        self.table, self.n = table, table.shape[0]
        self.similarity, self.comparer = similarity, Comparer(similarity)
        self.is_cuda = getattr(table, "is_cuda", False)
        self.report: Callable[[int], None] = lambda pairs: None

    @classmethod
    def of(cls, kernel: Kernel) -> "Space":
        """Return the space of a kernel that has rows of features."""
        assert kernel.similarity is not None
        table = kernel.X
        if is_sparse(table) and table.nnz >= _DENSE_ENOUGH * np.prod(table.shape, dtype=float):
            table = table.toarray()
        if isinstance(table, np.ndarray) and fits_in_memory(table.nbytes * table.flags.fnc):
            table = read_only(table) if table.flags.fnc else table  # Rows are read one by one.
        space = cls(table, kernel.similarity.plain)
        space.settle(kernel.base_diagonal, float(kernel.squared_norms.max()) if kernel.n else 0.0)
        if is_sparse(table) and space.similarity.is_product:
            space.table, space.are_points = space.similarity.points(table), True
            space.comparer = SparseProducts(space.similarity)
        return space

    def measure(self) -> None:
        """Read and check rows that no kernel holds."""
        jobs = ((self.similarity, self.part(np.arange(s.start, s.stop))) for s in self.spans())
        parts = list(self.run(_measured, jobs))
        diagonal = np.concatenate([np.empty(0), *(part[0] for part in parts)])
        self.settle(diagonal, max((part[1] for part in parts), default=0.0))

    def settle(self, diagonal: Floats, largest_square: float) -> None:
        """Take note of the rows' sizes, and choose the arithmetic."""
        self.diagonal, self.unit = diagonal, float(diagonal.max(initial=0)) or 1.0
        if isinstance(self.similarity, Tanimoto) and not self.is_cuda:
            self.comparer = SharedCounts(self.similarity)
        elif self.n and not is_sparse(self.table) and largest_square < np.inf:
            is_unit = self.similarity.is_product and self.similarity.is_normalised
            probe = self.points(np.linspace(0, self.n - 1, _PROBE_ROWS).astype(np.int64))
            longest = 1.0 if is_unit else largest_square**0.5
            self.comparer = comparer_for(self.similarity, probe, longest)
        if self.is_cuda:
            if isinstance(self.comparer, Screen):
                self.comparer = GpuScreen(self.similarity)
            self.comparer.pairs_per_block = min(_PAIRS_PER_GPU_BLOCK, free_gpu_memory() // 64)
            self.table.hold_what_fits(64 * _PAIRS_PER_GPU_BLOCK)

    @property
    def width(self) -> float:
        """Roughly how many multiply-adds it takes to compare two rows."""
        return (
            40 * self.table.nnz / max(self.n, 1) if is_sparse(self.table) else self.table.shape[1]
        )

    @contextmanager
    def showing_progress(self, planned_pairs: float, show: bool | None) -> Iterator[None]:
        """Report the comparisons inside the `with` block as a share of an estimate."""
        done = 0

        def report(pairs: int) -> None:
            nonlocal done
            done += pairs
            bar.update(min(99, int(100 * done / (planned_pairs + 1))))

        with Progress(100, show, "%") as bar:
            quiet, self.report = self.report, report
            yield
            self.report = quiet
            bar.update(100)

    def part(self, rows: Indices) -> Part:
        return Part(self.table, rows, self.are_points)

    def spans(self) -> list[slice]:
        return spans(self.n, ROWS_PER_JOB)

    def points(self, rows: Indices) -> Matrix:
        """Return these rows' points, on the host."""
        return to_host(self.comparer.points(self.part(rows)))

    def on(self, points: Matrix) -> "Space":
        """Return a space of these points, which are compared in the same way."""
        if self.comparer.takes_float32:
            # In the table's own dtype they need no code of their own.
            points = points.astype(np.float32).astype("f" if self.table.dtype == "f" else "d")
        space = Space(points, self.similarity)
        space.comparer, space.report, space.are_points = self.comparer, self.report, True
        space.unit, space.is_cuda = self.unit, self.is_cuda
        if self.is_cuda:
            space.table = type(self.table)(points, "points")
        return space

    def with_comparer(self, comparer: Comparer) -> "Space":
        space = copy.copy(self)
        space.comparer = comparer
        return space

    def run(self, task: Callable[..., T], jobs: Iterable[Job]) -> Iterator[T]:
        """Yield `task(*job)` for each job in order. A few are worked on at a time, by threads."""
        jobs = iter(jobs)
        while batch := list(islice(jobs, _JOBS_AT_ONCE)):
            # Another thread would be on another device, or would compete with those of BLAS.
            if self.is_cuda or (isinstance(self.comparer, Screen) and not self.comparer.compiles):
                yield from (task(*job) for job in batch)
            else:
                yield from map_tasks(lambda place: task(*batch[place]), len(batch))

    def compare(self, task: Callable[..., T], others: "Space", jobs: Sequence[Job]) -> Iterator[T]:
        """Run jobs that begin with some rows here and some of `others`, both as indices."""
        parts = ((self.part(rows), others.part(items), *rest) for rows, items, *rest in jobs)
        results = (others if others.is_remote else self).run(task, parts)
        for job, result in zip(jobs, results, strict=True):
            self.report(len(job[0]) * len(job[1]))
            yield result

    def means(
        self, rows: Indices, owners: NDArray[np.integer], weights: Floats, count: int
    ) -> "Space":
        """Return the weighted mean of each owner's rows; for products, at the greatest length."""
        from scipy.sparse import csr_array, vstack

        order = in_groups(owners, count)
        rows, owners = rows[order], owners[order]
        shares = weights[order] / np.maximum(np.bincount(owners, weights[order]), 1e-300)[owners]
        # A job may end within an owner's rows, so each gives sums for a run of owners.
        cuts = spans(len(rows), 64 + int(_NUMBERS_PER_SUM / min(max(self.width, 32), 1000)))
        runs = [(span, *np.unique(owners[span], return_index=True)) for span in cuts]
        shares = shares.astype(np.float32) if isinstance(self.comparer, Screen) else shares
        jobs = ((self.part(rows[span]), _by_runs(shares[span], starts)) for span, _, starts in runs)
        parts = list(self.run(self.comparer.sums, jobs))
        named = np.concatenate([names for _, names, _ in runs])
        adding = csr_array(
            (np.ones(len(named)), (named, np.arange(len(named)))), (count, len(named))
        )
        means = adding @ (vstack(parts, "csr") if is_sparse(parts[0]) else np.concatenate(parts))
        if self.similarity.is_product:
            lengths = np.sqrt(np.maximum(squared_norms(means), 1e-280))
            means = scaled_rows(means, self.unit**0.5 / lengths)
        return self.on(means)


def in_groups(labels: NDArray[np.integer], count: int) -> Indices:
    """Return the stable order of labels below `count`. Narrow ones sort in linear time."""
    return labels.astype(np.min_scalar_type(count)).argsort(kind="stable")


def _by_runs(shares: Floats, starts: Indices) -> Matrix:
    from scipy.sparse import csr_array

    return csr_array((shares, np.arange(len(shares)), np.append(starts, len(shares))))


def _measured(similarity: Similarity, part: Part) -> tuple[Floats, float]:
    """Return the diagonal of consecutive rows, and their largest squared length if it is usable."""
    table, rows, _ = part.read()
    kernel = FeatureKernel(block := table[rows[0] : rows[-1] + 1], similarity)
    is_rescaled = not similarity.prepares and not np.shares_memory(kernel.X[:1], block[:1])
    return kernel.base_diagonal, np.inf if is_rescaled else float(kernel.squared_norms.max())
