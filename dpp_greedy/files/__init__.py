"""Rows that come from files: `sources` reads them in blocks, and `tables` names their columns."""
