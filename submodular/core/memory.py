"""Refuse a job that cannot fit, before anything is allocated."""

# Asking the system takes longer than a small job does.
_ALWAYS_FITS = 64 * 2**20


def fits_in_memory(size: float) -> bool:
    """Say whether `size` more bytes can be allocated and used."""
    return size <= _ALWAYS_FITS or size <= available_memory()


def require_memory(size: float, what: str, remedy: str) -> None:
    """Raise `MemoryError`, naming the size and the remedy, unless `size` bytes fit."""
    if not fits_in_memory(size):
        raise MemoryError(
            f"{what} needs {size / 1e9:,.1f} GB of memory, but only "
            f"{available_memory() / 1e9:,.1f} GB is available; {remedy}"
        )


def available_memory() -> int:
    """Return the bytes left under the machine's, the container's and the process's limits."""
    import psutil

    from submodular.core.native.limits import memory_left

    process = psutil.Process()
    used = process.memory_info()
    room = [psutil.virtual_memory().available, *memory_left()]
    if psutil.LINUX:
        for resource, spent in (psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data):
            limit = process.rlimit(resource)[0]
            if limit != psutil.RLIM_INFINITY:
                room.append(limit - spent)
    return max(0, min(room))
