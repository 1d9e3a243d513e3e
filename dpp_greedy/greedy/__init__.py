"""Exact greedy log det by pool and sweep; docs/architecture.md explains the method."""
