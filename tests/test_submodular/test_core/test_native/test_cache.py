"""The cache never changes an answer and never fails a call."""

import pytest

CALL = "print(first(np.array([3])), compilations())"
OWN_STATE = """
from typing import NamedTuple
from submodular.core.native.compiling import compiled_methods

@compiled_methods
class State(NamedTuple):
    size: int
    def gain(self, item):
        return {}

print(gain(State(0)))
"""


def test_code_is_reused_until_a_callee_changes_and_the_old_file_then_goes(installed):
    assert installed.run(CALL) == ["3", "1"]
    assert installed.run(CALL) == ["3", "0"]
    installed.edit_callee()
    assert installed.run(CALL) == ["6", "1"]
    assert len(list(installed.cache.iterdir())) == 1


def test_a_process_that_runs_through_an_upgrade_does_not_cache_its_old_code(installed):
    edit = "text = open(p := 'submodular/callee.py').read()\ntime.sleep(0.05)\n"
    edit += "with open(p, 'w') as file: file.write(text.replace('1 * x', '2 * x'))\n"
    assert installed.run(edit + CALL) == ["3", "1"]
    assert installed.run(CALL) == ["6", "1"]


def test_an_edit_to_a_users_class_takes_effect_in_the_next_process_and_in_this_one(installed):
    assert installed.run(OWN_STATE.format(1)) == ["1"]
    assert installed.run(OWN_STATE.format(2) + OWN_STATE.format(3)) == ["2", "3"]
    assert not installed.cache.exists()


def test_processes_that_fill_one_cache_together_each_keep_their_own_code(installed):
    dtypes = ["f4", "f8", "i2"]
    call = "print(first(np.array([7], '{}')), compilations())\n"
    for process in [installed.start(call.format(dtype)) for dtype in dtypes]:
        installed.finish(process)
    assert installed.run("".join(map(call.format, dtypes))) == ["7.0", "0", "7.0", "0", "7", "0"]


def test_files_that_are_cut_short_altered_or_swapped_are_compiled_again(installed):
    calls = "print(*(first(np.array([7], t)) for t in ['i1', 'i2', 'i4']), compilations())"
    installed.run(calls)
    one, two, three = installed.cache.iterdir()
    whole = one.read_bytes()
    one.write_bytes(whole[:100])
    two.write_bytes(two.read_bytes()[:-500] + bytes(500))
    three.write_bytes(whole)
    assert installed.run(calls) == ["7", "7", "7", "3"]
    assert installed.run(calls) == ["7", "7", "7", "0"]


def test_a_full_volume_fails_no_call_and_keeps_no_fragment(installed):
    pytest.importorskip("resource")
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200))\n"
    assert installed.run(full + CALL) == ["3", "1"]
    assert not list(installed.cache.iterdir())


def test_the_users_own_folder_serves_when_the_package_is_read_only(installed):
    (installed.folder / "submodular/__pycache__").write_text("a file, which stops even root")
    settings = {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(installed.folder / "home")}
    assert installed.run(CALL, **settings) == ["3", "1"]
    assert installed.run(CALL, **settings) == ["3", "0"]


def test_another_processor_does_not_get_this_ones_code(installed):
    installed.run(CALL)
    assert installed.run(CALL, NUMBA_CPU_NAME="generic") == ["3", "1"]
    assert len(list(installed.cache.iterdir())) == 2
