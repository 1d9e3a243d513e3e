"""Benchmarks of the GPU solvers. All but `counts` need a GPU."""
