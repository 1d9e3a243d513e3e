"""Divide-and-conquer subset selection, and a robustness test for object detectors."""
