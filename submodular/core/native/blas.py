"""Two routines of SciPy's BLAS for compiled code, since Numba's `np.dot` takes no submatrices.

Every argument is an address. Call `link_blas` before any code that uses them is run or loaded.
"""

import functools

from submodular.core.native.toolchain import Symbol, types


def _routine(name: str, arguments: int) -> Symbol:
    return Symbol(
        lambda: types.ExternalFunction(f"dpp_greedy_{name}", types.void(*[types.uintp] * arguments))
    )


dtrsm, dgemm = _routine("dtrsm", 11), _routine("dgemm", 13)


@functools.cache
def link_blas() -> None:
    from llvmlite.binding import add_symbol
    from numba.extending import get_cython_function_address

    for name in "dtrsm", "dgemm":
        address = get_cython_function_address("scipy.linalg.cython_blas", name)
        add_symbol(f"dpp_greedy_{name}", address)
