"""Choose a small, diverse, good subset with determinantal point processes."""
