"""Benchmarks against baselines and peers. Run each as `python -m benchmarks.NAME`."""
