"""The selection rules. `base.py` says what a rule supplies."""
