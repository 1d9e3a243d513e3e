"""Facility location: the objective, its swaps, its certificate and the searches behind `cover`."""
