"""The array engine: exact greedy as operations on NumPy or CuPy arrays. It compiles nothing.

NumPy's functions hand CuPy's arrays over to CuPy, so `xp` is named only where an array is made.
"""
