"""Cholesky's factorisation of a Dask array, tile by tile on its workers."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dpp_greedy.determinants.bands import DaskKernel, dense_piece
from dpp_greedy.determinants.factorisations import Factored

Tile = NDArray[Any]

# There are about count³ / 6 tasks for a count × count grid.
_LEAST_TILE, _USUAL_TILE, _MOST_COUNT = 256, 2048, 48


def tiled_cholesky(kernel: DaskKernel, probes: Any, shift: float) -> Factored:
    """Like `dense_cholesky`. Only the pivots and the solved probes leave the workers."""
    import dask

    def task(function: Any, *arguments: Any) -> Any:
        return dask.delayed(function, pure=False)(*arguments)

    def pieces(rows: slice, columns: slice) -> list[Any]:
        return [
            task(
                dense_piece,
                band,
                slice(max(0, rows.start - at.start), rows.stop - at.start),
                columns,
            )
            for at, band in kernel.bands
            if at.start < rows.stop and rows.start < at.stop
        ]

    n, scale = kernel.n, 1 / np.sqrt(kernel.base_diagonal)
    size = max(_LEAST_TILE, min(_USUAL_TILE, math.ceil(n / 4)), math.ceil(n / _MOST_COUNT))
    spans = [slice(start, min(start + size, n)) for start in range(0, n, size)]
    scales = [dask.delayed(scale[span], pure=False) for span in spans]
    columns: list[list[Any]] = []  # Of the factor. The probes ride along as a last row of tiles.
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


def _tile(pieces: list[Tile], mirrored: list[Tile], row_scale: Tile, column_scale: Tile) -> Tile:
    """The mean of both triangles, or rounding-sized asymmetry would count in full."""
    return (np.vstack(pieces) + np.vstack(mirrored).T) * (row_scale[:, None] / 2) * column_scale


def _diagonal_tile(pieces: list[Tile], scale: Tile, shift: float) -> Tile:
    tile = _tile(pieces, pieces, scale, scale)
    np.fill_diagonal(tile, 1 + shift)
    return tile


def _update(tile: Tile, left: Tile, above: Tile) -> Tile:
    return tile - left @ above.T


def _factor(tile: Tile) -> Tile:
    """A failure becomes NaN, since every worker would log an exception."""
    try:
        return np.linalg.cholesky(tile)
    except np.linalg.LinAlgError:
        return np.full(tile.shape, np.nan)


def _solve(tile: Tile, head: Tile) -> Tile:
    from scipy.linalg import solve_triangular

    return solve_triangular(head, tile.T, lower=True, check_finite=False).T
