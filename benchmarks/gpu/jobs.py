"""What a GPU benchmark is. Each other module here has `jobs(scale=1.0)`, which yields them.

A scale below 1 shrinks the inputs, so that a test can run the code.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Job(NamedTuple):
    name: str
    ours: Callable[[], Any]
    rivals: Mapping[str, Callable[[], Any]]
    check: Callable[[Any, Any], bool]  # whether our result and a rival's agree
    least_bytes: float  # that any method must move
    operations: float  # that the method does, counting a multiply-add as two
    target: str = ""
