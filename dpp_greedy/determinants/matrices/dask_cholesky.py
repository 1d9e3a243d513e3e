"""Cholesky's factorisation of a Dask array, tile by tile on its workers."""

import math
from collections.abc import Callable

import numpy as np

from dpp_greedy.determinants.cholesky import Factored
from dpp_greedy.determinants.operators import Floats
from submodular.core.kernels.blocks import Array, dense, widened

Band = tuple[slice, Array]  # Some rows, and the delayed array or CSR array that holds them.

# There are about count³ / 6 tasks for a count × count grid.
_LEAST_TILE, _USUAL_TILE, _MOST_COUNT = 256, 2048, 48


def dense_piece(band: Array, rows: slice, columns: slice) -> Floats:
    return widened(dense(band[rows, columns]))


def tiled_cholesky(bands: list[Band], scale: Floats, probes: Floats, shift: float) -> Factored:
    """Like `dense_cholesky`. Only the pivots and the solved probes leave the workers."""
    import dask

    def task(function: Callable[..., Floats], *arguments: object) -> Array:
        return dask.delayed(function, pure=False)(*arguments)

    def pieces(rows: slice, columns: slice) -> list[Array]:
        return [
            task(dense_piece, band, slice(max(0, top), rows.stop - at.start), columns)
            for at, band in bands
            if (top := rows.start - at.start) < at.stop - at.start and at.start < rows.stop
        ]

    n = len(scale)
    size = max(_LEAST_TILE, min(_USUAL_TILE, math.ceil(n / 4)), math.ceil(n / _MOST_COUNT))
    spans = [slice(start, min(start + size, n)) for start in range(0, n, size)]
    scales = [dask.delayed(scale[span], pure=False) for span in spans]
    columns: list[list[Array]] = []  # Of the factor. The probes ride along as a last row of tiles.
    for j, span in enumerate(spans):
        own = pieces(span, span)
        column = [task(_diagonal_tile, own, scales[j], shift)]
        for below, row_scale in zip(spans[j + 1 :], scales[j + 1 :], strict=True):
            column.append(
                task(_tile, pieces(below, span), pieces(span, below), row_scale, scales[j])
            )
        column.append(probes[span].T)
        for earlier in columns:
            tail = earlier[-len(column) :]
            column = [task(_update, *pair, tail[0]) for pair in zip(column, tail, strict=True)]
        head = task(_factor, column[0])
        columns.append([head, *(task(_solve, tile, head) for tile in column[1:])])
    wanted = [task(np.diag, column[0]) for column in columns], [column[-1] for column in columns]
    roots, solved = (np.hstack(parts) for parts in dask.compute(*wanted))
    return (roots**2, np.einsum("ji,ki->jk", solved, solved)) if np.isfinite(roots).all() else None


def _tile(
    pieces: list[Floats], mirrored: list[Floats], row_scale: Floats, column_scale: Floats
) -> Floats:
    """The mean of both triangles, or rounding-sized asymmetry would count in full."""
    return (np.vstack(pieces) + np.vstack(mirrored).T) * (row_scale[:, None] / 2) * column_scale


def _diagonal_tile(pieces: list[Floats], scale: Floats, shift: float) -> Floats:
    tile = _tile(pieces, pieces, scale, scale)
    np.fill_diagonal(tile, 1 + shift)
    return tile


def _update(tile: Floats, left: Floats, above: Floats) -> Floats:
    return tile - left @ above.T


def _factor(tile: Floats) -> Array:
    """A failure becomes NaN, since every worker would log an exception."""
    try:
        return np.linalg.cholesky(tile)
    except np.linalg.LinAlgError:
        return np.full(tile.shape, np.nan)


def _solve(tile: Floats, head: Floats) -> Floats:
    from scipy.linalg import solve_triangular

    return solve_triangular(head, tile.T, lower=True, check_finite=False).T
