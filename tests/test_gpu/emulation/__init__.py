"""A stand-in for a GPU, with which the logic of the GPU solvers is checked where there is none.

NumPy stands in for CuPy, and the .cu files run on the CPU, one simulated thread after another.
This is not a GPU test. It shows nothing about CuPy, cuBLAS, the driver, true concurrency or speed.
"""

import sys
from contextlib import contextmanager

from tests.test_gpu.emulation.arrays import Card, modules


@contextmanager
def emulated_gpu():
    """Make `import cupy` find the stand-in. Yields the `Card`, which counts the transfers."""
    Card.reset()
    hidden = {name: sys.modules.pop(name) for name in modules if name in sys.modules}
    sys.modules.update(modules)
    try:
        yield Card
    finally:
        for name in modules:
            del sys.modules[name]
        sys.modules.update(hidden)
