"""A progress bar that costs nothing until it is shown."""

import sys
from time import monotonic
from typing import Any, Self

_QUIET_SECONDS = 2.0


class Progress:
    """A context manager that reports work on standard error.

    `show=None` draws a bar on a terminal or in a notebook once two seconds have passed;
    `True` and `False` force it.
    """

    def __init__(self, total: int | None, show: bool | None, unit: str = "pick") -> None:
        if show is not None and not isinstance(show, bool):
            raise TypeError(f"progress must be None, True or False, got {show!r}")
        self._total, self._show, self._unit = total, show, unit
        self._started = monotonic()
        self._bar: Any = None

    def __enter__(self) -> Self:
        self.update(0)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def update(self, done: int) -> None:
        """Record that `done` units are finished in all."""
        if self._show is None and monotonic() - self._started > _QUIET_SECONDS:
            self._show = _someone_is_watching()
        if not self._show:
            return
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=self._total, initial=done, unit=self._unit)
        self._bar.update(done - self._bar.n)


def _someone_is_watching() -> bool:
    return "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
