"""A process that compiles for this one. It ends as soon as its input closes."""

import os
import sys
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import IO, TYPE_CHECKING

from submodular.core.native import toolchain

if TYPE_CHECKING:
    from subprocess import Popen

_PROGRAM = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


class Helper:
    def __init__(self) -> None:
        self._process: Popen[bytes] | None = None

    def start(self) -> None:
        from subprocess import DEVNULL, PIPE, Popen

        # In a frozen or embedded Python, the executable is the application itself.
        name = os.path.basename(sys.executable or "").lower()
        if getattr(sys, "frozen", False) or "python" not in name:
            raise OSError("there is no Python to start")
        self._process = self._process or Popen(
            [sys.executable, "-c", _PROGRAM, *map(str, sys.path)],
            bufsize=0,
            stdin=PIPE,
            stdout=PIPE,
            stderr=DEVNULL,
            creationflags=0x08000000 if sys.platform == "win32" else 0,  # No console window.
        )

    def fill(self, order: bytes) -> bytes:
        """Return the machine code for an order, or nothing."""
        process = self._process
        assert process and process.stdin and process.stdout  # noqa: PT018
        _send(process.stdin, order)
        return _receive(process.stdout)

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with process:
                process.kill()

    def disown(self) -> None:
        """In a forked child, let go of the parent's helper, so that it can see the parent end."""
        if (process := self._process) is not None:
            process.returncode = 0
            process.__exit__(None, None, None)


def serve() -> None:
    orders: SimpleQueue[bytes] = SimpleQueue()
    answers, sys.stdout = open(os.dup(1), "wb", buffering=0), sys.stderr  # noqa: SIM115
    os.dup2(2, 1)

    def listen() -> None:
        while order := _receive(sys.stdin.buffer):
            orders.put(order)
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(AttributeError, OSError):
        os.nice(5)
    while True:
        _send(answers, toolchain.compiler().fill_order(orders.get()))


def _send(pipe: IO[bytes], message: bytes) -> None:
    rest = memoryview(len(message).to_bytes(8) + message)
    while rest:
        rest = rest[pipe.write(rest) :]


def _receive(pipe: IO[bytes]) -> bytes:
    return _read(pipe, int.from_bytes(_read(pipe, 8)))


def _read(pipe: IO[bytes], size: int) -> bytes:
    """Return exactly that many bytes, or none if the pipe closes first."""
    message = bytearray()
    while len(message) < size:
        if not (part := pipe.read(size - len(message))):
            return b""
        message += part
    return bytes(message)
