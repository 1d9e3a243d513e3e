"""Time the GPU solvers, data on the card, warm: python -m benchmarks.gpu [MODULE ...]."""

import importlib
import pkgutil
import sys

from benchmarks import gpu
from benchmarks.harness import best_time, format_seconds, print_header, print_row
from submodular.core.gpu.runtime import cupy


def modules():
    names = (module.name for module in pkgutil.iter_modules(gpu.__path__))
    return [name for name in names if name not in ("__main__", "counts", "jobs")]


def timed(run, seconds):
    def finished():
        result = run()
        cupy().cuda.runtime.deviceSynchronize()
        return result

    return best_time(finished, seconds, pause=0)


def report(module, scale=1.0, seconds=0.5):
    for job in importlib.import_module(f"benchmarks.gpu.{module}").jobs(scale):
        ours, rivals = timed(job.ours, seconds), []
        for name, run in job.rivals.items():
            rival = timed(run, 0)
            if not job.check(ours.result, rival.result):
                raise AssertionError(f"{job.name}: {name} disagrees")
            rivals.append(
                f"{name} {format_seconds(rival.seconds)}, {rival.seconds / ours.seconds:.1f}×"
            )
        floor = f"{job.least_bytes / 1e9:,.1f} GB, {job.operations / 1e9:,.0f} GFLOP"
        print_row([job.name, format_seconds(ours.seconds), "; ".join(rivals), floor, job.target])


if __name__ == "__main__":
    print(cupy().cuda.runtime.getDeviceProperties(0)["name"].decode())
    print_header("job", "ours", "rivals, and their time over ours", "floor", "target on an H100")
    for module in sys.argv[1:] or modules():
        report(module)
        cupy().get_default_memory_pool().free_all_blocks()
