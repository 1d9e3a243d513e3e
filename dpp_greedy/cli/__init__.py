"""The `dpp-greedy` command."""

import gc
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from dpp_greedy.cli.commands import run_command
from dpp_greedy.cli.messages import say
from dpp_greedy.cli.parser import build_parser

_INTERRUPTED, _BROKEN_PIPE = 130, 141


class _WithoutPandas:
    """Arrow imports pandas only to know its types, which doubles the time of a small job."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("the command does without pandas", name=name)


def run() -> NoReturn:
    """Run the command as a process of its own, which can skip some of Python's housekeeping."""
    # Loading Numba makes many objects that last. Scanning them takes a fifth of a short run.
    gc.freeze()
    gc.set_threshold(200_000)
    # Arrow's allocator would reserve a gigabyte at once, which counts against a cap on memory.
    os.environ.setdefault("MIMALLOC_ARENA_RESERVE", "64MiB")
    if getattr(build_parser().parse_args(), "text_column", None) is None:  # Models need pandas.
        sys.meta_path.insert(0, _WithoutPandas())
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    options = build_parser().parse_args(arguments)
    try:
        run_command(options)
        sys.stdout.flush()
    except KeyboardInterrupt:
        say("interrupted")
        return _INTERRUPTED
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except (ImportError, MemoryError, OSError, RuntimeError, TypeError, ValueError) as error:
        say(f"error: {re.sub(r'^.Errno [0-9]+. ', '', str(error))}")
        return 1
    return 0
