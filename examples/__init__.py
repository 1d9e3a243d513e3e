"""Runnable comparisons with the usual alternatives. The manual has the outcomes."""
