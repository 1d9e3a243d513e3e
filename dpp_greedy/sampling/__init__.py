"""Exact draws from determinantal point processes."""
