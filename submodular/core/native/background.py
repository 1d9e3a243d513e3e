"""Get compiled code ready while calls are answered on arrays.

A thread loads what the cache has. The rest is compiled by a helper process, which holds neither
this one's GIL nor its compiler's lock. If anything fails, calls simply stay on arrays.
"""

import _imp
import atexit
import os
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from importlib import _bootstrap

from submodular.core.native import toolchain
from submodular.core.native.helper import Helper
from submodular.core.native.toolchain import NotCompiled, Patience

# A script that ends within this time pays nothing for work that it would never use.
_DELAY_SECONDS = 1.0
# Array code gives up the GIL often, and would wait 5 ms each time to get it back from this thread.
_SWITCH_SECONDS = 5e-5


class _Worker:
    def __init__(self) -> None:
        self.asked: set[Hashable] = set()
        self.tasks: deque[Callable[[], object]] = deque()
        self.guard = threading.Lock()
        self.is_running = self.is_dismissed = False
        self.helper = Helper()

    def ask(self, key: Hashable, task: Callable[[], object]) -> None:
        with self.guard:
            if key in self.asked:
                return
            self.asked.add(key)
            self.tasks.append(task)
            if not self.is_running:
                with suppress(RuntimeError):  # Threads are not allowed, or Python is ending.
                    threading.Thread(target=self.work, name="dpp-greedy-load", daemon=True).start()
                    self.is_running = True

    def work(self) -> None:
        time.sleep(_DELAY_SECONDS)
        toolchain.patience.set(Patience.NONE)
        with suppress(Exception):
            self.import_compiler()
        while True:
            if not self.tasks:
                self.helper.stop()
            with self.guard:
                if not self.tasks:
                    self.is_running = False
                    return
                task = self.tasks.popleft()
            with suppress(Exception):
                task()

    def import_compiler(self) -> None:
        """Import Numba while no other thread imports: two that enter one package can break it."""
        while not toolchain.is_loaded():
            with self.turn():
                _imp.acquire_lock()  # Every new import now waits, before it has locked a module.
                try:
                    if not _is_importing():
                        toolchain.compiler()
                finally:
                    _imp.release_lock()
            time.sleep(0.05)

    def rehearse(self, rehearsal: Callable[[], object]) -> None:
        while True:
            try:
                with self.turn():
                    toolchain.compiler()
                    rehearsal()
                return
            except NotCompiled as missing:
                if not self.fetch(missing):
                    return

    def fetch(self, missing: NotCompiled) -> bool:
        dispatcher, signature = missing.dispatcher, missing.signature
        with self.turn():
            if dispatcher.load(signature):
                return True
            self.helper.start()
            order = dispatcher.order(signature)
        code = self.helper.fill(order)
        with self.turn():
            return bool(dispatcher.load(signature, code))

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keep a fork or an exit from cutting into an import or into LLVM."""
        with toolchain.lock:
            if self.is_dismissed:
                raise SystemExit
            usual = sys.getswitchinterval()
            sys.setswitchinterval(min(usual, _SWITCH_SECONDS))
            try:
                yield
            finally:
                sys.setswitchinterval(usual)


def _is_importing() -> bool:
    locks = [reference() for reference in getattr(_bootstrap, "_module_locks", {}).copy().values()]
    return any(getattr(lock, "owner", None) is not None for lock in locks)


_worker = _Worker()


def prepare(rehearsal: Callable[[], object] | None, missing: NotCompiled | None) -> None:
    """Have the code that a call missed made ready, and then all that the rehearsal reaches."""
    toolchain.guard_forks()
    if missing is not None:
        _worker.ask((missing.dispatcher, missing.signature), partial(_worker.fetch, missing))
    _worker.ask(rehearsal, partial(_worker.rehearse, rehearsal or toolchain.compiler))


@atexit.register
def _dismiss() -> None:
    _worker.is_dismissed = True
    with toolchain.lock:
        _worker.helper.stop()


def _start_afresh() -> None:
    global _worker
    _worker.helper.disown()
    _worker = _Worker()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_start_afresh)
