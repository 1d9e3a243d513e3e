"""Limits of containers and batch jobs, read from a mock of the kernel's files."""

import pytest

from submodular.core import memory
from submodular.core.native import limits

MB = 2**20
VERSION_2 = {
    "membership": "0::/slurm/job/step\n",
    "slurm/job/step/memory.max": "max\n",
    "slurm/job/step/cpu.max": "max 100000\n",
    "slurm/job/memory.max": 500 * MB,
    "slurm/job/memory.current": 490 * MB,
    "slurm/job/memory.stat": f"anon {90 * MB}\nactive_file {300 * MB}\ninactive_file {100 * MB}\n",
    "slurm/cpu.max": "150000 100000\n",
}
# Inside Docker, the group's own folder is mounted as the root.
VERSION_1 = {
    "membership": "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n",
    "memory/memory.limit_in_bytes": 500 * MB,
    "memory/memory.usage_in_bytes": 490 * MB,
    "memory/memory.stat": f"total_active_file {300 * MB}\ntotal_inactive_file {100 * MB}\n",
    "cpu/cpu.cfs_quota_us": 200_000,
    "cpu/cpu.cfs_period_us": 100_000,
}
UNLIMITED = {"membership": "1:cpu:/\n", "cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 1000}


@pytest.fixture
def mount(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(limits, "MOUNT", tmp_path)
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)

    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(str(text))

    return write


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2], ids=["v1", "nested v2"])
def test_limits_are_seen_and_a_mapped_files_pages_count_as_free(mount, files):
    mount(files)
    assert limits.usable_cores() == 2
    assert memory.available_memory() == 410 * MB


@pytest.mark.parametrize("files", [UNLIMITED, {}], ids=["no quota", "no cgroups"])
def test_without_limits_the_machine_is_ours(mount, files):
    mount(files)
    assert limits.usable_cores() == 64
    assert not list(limits.memory_left())
