"""Compiled code: the compiler, its cache, threads and vector instructions."""
