"""Which engine answers, and the work in the background."""

import os

import psutil
import pytest

from submodular.core.native.engine import either

SERVE = """
import threading
def serve():
    answers = [answer() for _ in range(5)]
    for thread in threading.enumerate():
        if thread.name == "dpp-greedy-load":
            thread.join()
    return answers[0]
"""
CHILDREN = "import psutil; children = psutil.Process().children\n"
can_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="this system cannot fork")


def test_a_short_script_imports_no_compiler_and_a_long_job_compiles(installed):
    program = "print(*(answer() for _ in 'abcd'), 'numba' in sys.modules, answer(seconds=100))"
    assert installed.run(program) == [*["array"] * 4, "False", "compiled"]


def test_a_middling_job_loads_what_is_cached_and_does_not_wait_for_the_rest(installed):
    program = "print(answer(seconds=2), answer(int, seconds=2), 'numba' in sys.modules)"
    assert installed.run(program) == ["array", "array", "False"]
    assert installed.run("print(answer())", DPP_GREEDY_ENGINE="compiled") == ["compiled"]
    assert installed.run(program) == ["compiled", "array", "True"]


@pytest.mark.parametrize("has_cache", [True, False], ids=["cache", "no writable folder"])
def test_steady_use_reaches_compiled_code_without_compiling_in_this_process(installed, has_cache):
    if not has_cache:
        installed.cache.parent.write_text("a file, which stops even root")
    program = "print(serve(), answer(), answer(int), compilations(), len(children()))"
    assert installed.run(SERVE + CHILDREN + program) == ["array", "compiled", "compiled", "0", "0"]


def test_the_users_own_import_of_numba_does_not_collide_with_ours(installed):
    program = "while 'numba' not in sys.modules: answer(), time.sleep(0.001)\n"
    program += "from numba.core import types\nprint(types.int8, first(np.array([7])))"
    assert installed.run(program) == ["int8", "7"]


def test_calls_stay_on_arrays_where_no_process_may_start(installed):
    program = "sys.executable = 'no-such-python'\nprint(serve(), answer(), compilations())"
    assert installed.run(SERVE + program) == ["array", "array", "0"]


@pytest.mark.parametrize("ending", ["sys.exit()", "os._exit(0)"])
def test_the_helper_ends_with_its_parent(installed, ending):
    program = "while not children(): answer(), time.sleep(0.01)\n"
    (helper,) = installed.run(f"{CHILDREN}{program}print(children()[0].pid, flush=True); {ending}")
    try:
        while psutil.Process(int(helper)).status() != psutil.STATUS_ZOMBIE:
            psutil.wait_procs([psutil.Process(int(helper))], timeout=0.1)
    except psutil.NoSuchProcess:
        pass
    assert not list(installed.cache.glob("*.code"))  # It did not go on to compile.


@can_fork
def test_a_child_that_is_forked_while_another_thread_compiles_can_compile(installed):
    program = """
import signal, threading, warnings
from numba.core import event
warnings.simplefilter("ignore", DeprecationWarning)
is_compiling = threading.Event()
class Watch(event.Listener):
    def on_start(self, _): is_compiling.set(), time.sleep(0.2)
    def on_end(self, _): pass
event.register("numba:compile", Watch())
threading.Thread(target=first, args=[np.ones(1)]).start()
is_compiling.wait()
if not os.fork():
    signal.alarm(200)
    os._exit(int(first(np.array([7]))))
print(os.waitstatus_to_exitcode(os.wait()[1]))
"""
    assert installed.run(program) == ["7"]


def test_an_inner_choice_follows_the_outer_one(engine):
    def inner():
        return either(lambda: "compiled", lambda: "array", 1e9 if engine == "array" else 0)

    assert either(inner, inner, 0) == engine


def test_an_unknown_engine_is_refused_with_the_choices(monkeypatch):
    monkeypatch.setenv("DPP_GREEDY_ENGINE", "numpy")
    with pytest.raises(ValueError, match="auto, compiled or array; got 'numpy'"):
        either(int, int, 0)
