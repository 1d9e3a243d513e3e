"""What the command says on standard error."""

import sys


def say(message: str) -> None:
    """Print one line, without the control characters that a file's text may bring."""
    line = "".join(letter if letter.isprintable() else " " for letter in message)
    print(f"dpp-greedy: {line}", file=sys.stderr)
