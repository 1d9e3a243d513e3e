"""Runnable comparisons with the usual alternatives. docs/examples.md has the outcomes."""
