"""The kinds of matrix that `logdet` takes, each behind the one interface `base.Matrix`."""
