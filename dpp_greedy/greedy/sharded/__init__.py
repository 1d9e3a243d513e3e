"""Exact greedy on rows that stay in files or on a cluster. docs/architecture.md has the plan."""
