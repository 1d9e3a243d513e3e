"""The vector width and the shape of a tile, for the processor that code is compiled for."""

import os

from numpy._core._multiarray_umath import __cpu_features__

# NumPy knows without importing LLVM. Numba's own settings can ask for another processor.
_asked = os.environ.get("NUMBA_CPU_FEATURES")
if _asked is None and os.environ.get("NUMBA_CPU_NAME", "").lower() != "generic":
    _features = {name.lower() for name, is_present in __cpu_features__.items() if is_present}
else:
    _features = {name[1:] for name in (_asked or "").split(",") if name.startswith("+")}
_is_arm = bool(__cpu_features__.get("ASIMD"))

VECTOR_BYTES = 64 if "avx512f" in _features else 32 if "avx" in _features else 16
# A tile's sums must stay in registers, of which there are 32 or 16.
TILE_ITEMS = 4
TILE_OTHERS = 4 if _is_arm or "avx512f" in _features else 2
# Numba has no float16, so it travels as uint16, which here never means anything else.
READS_FLOAT16 = _is_arm or "f16c" in _features
MULTIPLIES_BYTES = "avx2" in _features
ADDS_BYTE_PRODUCTS = "avx512vnni" in _features
SHAPE = VECTOR_BYTES, TILE_OTHERS, READS_FLOAT16, MULTIPLIES_BYTES, ADDS_BYTE_PRODUCTS
