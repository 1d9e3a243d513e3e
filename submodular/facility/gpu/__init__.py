"""Facility location on a GPU."""
