"""Map a file so that the process survives if another program cuts that file short.

To touch a page that is gone raises SIGBUS. The handler puts zeros in the place of the map, the
read goes on, and the next check of the file's `Stamp` raises an error before any result is given.
The handler is there only while such a map is, and passes on any other fault.
"""

import ctypes
import mmap
import os
import signal
import threading
import weakref

import numpy as np

from dpp_greedy.files.paths import Stamp

_MAP_FIXED = 0x10
# Room for any system's `struct sigaction`, which begins with the handler. Zeros mean the default.
_Action = ctypes.c_void_p * 32

_maps: dict[tuple[int, int], Stamp] = {}  # By address and size.
_earlier_action, _turn = _Action(), threading.RLock()


def guarded_map(stamp: Stamp) -> mmap.mmap:
    with stamp.path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if os.name == "posix":  # Windows lets no one shorten a mapped file.
        place = np.frombuffer(memory, np.uint8).ctypes.data, len(memory)
        _maps[place] = stamp
        weakref.finalize(memory, _settle_handler, place)
        _settle_handler()
    return memory


def _settle_handler(gone: tuple[int, int] | None = None) -> None:
    """Take the signal for a new map, and give it back when the last is `gone`."""
    with _turn:
        action = _Action()
        ctypes.PyDLL(None).sigaction(signal.SIGBUS, None, action)
        is_ours = action[0] == ctypes.cast(_blank, ctypes.c_void_p).value
        if gone:
            _maps.pop(gone, None)
            if is_ours and not _maps:
                _give_back()
        elif not is_ours:
            ctypes.memmove(_earlier_action, action, ctypes.sizeof(action))
            # A handler of Python's own would run only once the faulting code had returned.
            ctypes.PyDLL(None).signal(signal.SIGBUS, _blank)


def _give_back() -> None:
    ctypes.PyDLL(None).sigaction(signal.SIGBUS, _earlier_action, None)
    # That handler may pass a fault on to ours in turn, and then the process must end.
    ctypes.memset(_earlier_action, 0, ctypes.sizeof(_earlier_action))


@ctypes.CFUNCTYPE(None, ctypes.c_int)
def _blank(number: int) -> None:
    flags = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
    changed = [place for place, stamp in _maps.copy().items() if stamp.has_changed()]
    for start, size in changed:
        place = ctypes.c_void_p(start), ctypes.c_size_t(size)
        ctypes.PyDLL(None).mmap(*place, mmap.PROT_READ, flags, -1, ctypes.c_long(0))
        _maps.pop((start, size), None)
    if not changed:  # The fault is not ours. It comes again, to whoever had the signal before.
        _give_back()
