"""D-optimal designs of experiments."""
