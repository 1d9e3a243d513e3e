"""Map a file so that the process survives if another program cuts that file short.

To touch a page that is gone raises SIGBUS. The handler puts zeros in the place of the map, the
read goes on, and the next check of the file's `Stamp` raises an error before any result is given.
Reading the file in place of mapping it would be safe too, but doubles the time of a pass.
"""

import ctypes
import mmap
import os
import signal
from weakref import WeakKeyDictionary

import numpy as np

from dpp_greedy.files.paths import Stamp

_MAP_FIXED = 0x10

_maps: WeakKeyDictionary[mmap.mmap, Stamp] = WeakKeyDictionary()
_earlier_action = ctypes.create_string_buffer(256)  # Room for any system's `struct sigaction`.


def guarded_map(stamp: Stamp) -> mmap.mmap:
    with stamp.path.open("rb") as file:
        memory = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    if os.name == "posix":  # Windows lets no one shorten a mapped file.
        _maps[memory] = stamp
        system, action = ctypes.CDLL(None), ctypes.create_string_buffer(len(_earlier_action))
        system.sigaction(signal.SIGBUS, None, action)
        system.signal.restype = ctypes.c_void_p
        # Python's own handlers run only after the faulting code has returned, which it never does.
        if system.signal(signal.SIGBUS, _blank) != ctypes.cast(_blank, ctypes.c_void_p).value:
            _earlier_action.raw = action.raw
    return memory


@ctypes.CFUNCTYPE(None, ctypes.c_int)
def _blank(number: int) -> None:
    system, flags = ctypes.CDLL(None), mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS | _MAP_FIXED
    changed = [memory for memory, stamp in list(_maps.items()) if stamp.has_changed()]
    for memory in changed:
        start = ctypes.c_void_p(np.frombuffer(memory, np.uint8).ctypes.data)
        size, offset = ctypes.c_size_t(len(memory)), ctypes.c_long(0)
        system.mmap(start, size, mmap.PROT_READ, flags, -1, offset)
        _maps.pop(memory, None)
    if not changed:  # The fault is not ours. It comes again, to whoever had the signal before.
        system.sigaction(number, _earlier_action, None)
