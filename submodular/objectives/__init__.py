"""Set functions. `base.Objective` says what each must offer."""
