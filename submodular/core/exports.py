"""A package's public names, imported on first use so that a call pays only for what it needs."""

import dis
import sys
from collections.abc import Callable
from importlib import import_module


def lazy_exports() -> tuple[Callable[[str], object], Callable[[], list[str]]]:
    """Return the calling package's `__getattr__` and `__dir__`, for what it imports for typing.

    The imports are read from its bytecode, since a frozen application has no source.
    """
    caller = sys._getframe(1)
    namespace, homes, module = caller.f_globals, {}, ""
    for instruction in dis.get_instructions(caller.f_code):
        if instruction.opname == "IMPORT_NAME":
            module = instruction.argval
        elif instruction.opname == "IMPORT_FROM":
            homes[instruction.argval] = module

    def find(name: str) -> object:
        if name not in homes:
            raise AttributeError(f"module {namespace['__name__']!r} has no attribute {name!r}")
        namespace[name] = getattr(import_module(homes[name]), name)
        return namespace[name]

    return find, lambda: sorted({*namespace, *namespace["__all__"]})
