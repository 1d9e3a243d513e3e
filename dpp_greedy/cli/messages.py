"""What the command says on standard error."""

import sys
from collections.abc import Iterable

_MOST_LISTED = 12


def say(message: str) -> None:
    """Print one line, without the control characters that a file's text may bring."""
    line = "".join(letter if letter.isprintable() else " " for letter in message)
    print(f"dpp-greedy: {line}", file=sys.stderr)


def listed(names: Iterable[str]) -> str:
    """Join names, leaving out the middle of a long list."""
    names = list(names)
    if len(names) > _MOST_LISTED:
        half = _MOST_LISTED // 2
        names[half:-half] = [f"... {len(names) - _MOST_LISTED:,} more ..."]
    return ", ".join(names)
