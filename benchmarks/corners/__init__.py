"""Every feature on awkward inputs. Each module here has a `corners()` that yields `Corner`s."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple


class Corner(NamedTuple):
    """One row of the table. `build` makes the input, untimed, and only if the row is wanted.

    `ours` and each rival are called with that input. `check(input, our result, a rival's result)`
    says whether the two agree.
    """

    name: str
    build: Callable[[], Any]
    ours: Callable[[Any], Any]
    rivals: Mapping[str, Callable[[Any], Any]]
    check: Callable[[Any, Any, Any], bool]
