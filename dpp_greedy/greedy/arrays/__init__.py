"""Exact greedy on a GPU. The driver is the CPU's; only the sweep and the pool step are new."""
