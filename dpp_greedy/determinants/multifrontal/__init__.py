"""Sparse Cholesky for a log-determinant: order the rows, group them into fronts, eliminate.

SciPy offers only SuperLU, which does twice the arithmetic, keeps both factors, and can be neither
interrupted nor asked in advance what it will cost.
"""
