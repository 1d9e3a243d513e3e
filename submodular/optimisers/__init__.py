"""Optimisers, each written once for every objective. `maximize` is the way in."""
