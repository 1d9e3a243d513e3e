import threading

import pytest
from threadpoolctl import threadpool_limits

from submodular.core.native.threads import map_ranges, map_tasks


@pytest.mark.parametrize("work", [0, 1e8, 1e12])
@pytest.mark.parametrize("size", [0, 1, 7, 1000])
def test_ranges_cover_everything_once_and_in_order(size, work):
    assert [i for part in map_ranges(range, size, work) for i in part] == list(range(size))


def test_a_limit_on_blas_threads_keeps_work_on_the_calling_thread(monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)

    def slow_task(_):
        threading.Event().wait(0.01)
        return threading.get_ident()

    with threadpool_limits(1):
        assert set(map_tasks(slow_task, 6)) == {threading.get_ident()}


def test_nested_calls_do_not_deadlock():
    assert map_tasks(lambda i: sum(map_tasks(lambda j: i * j, 9)), 9) == [36 * i for i in range(9)]


def test_an_error_in_any_task_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        map_tasks(lambda i: 1 / (i - 5), 8)


def test_a_thread_that_outlives_the_main_one_can_still_share_its_work(installed):
    program = """
import threading
from submodular.core.native.threads import map_tasks
def late():
    threading.main_thread().join()
    print(sum(map_tasks(abs, 100)))
threading.Thread(target=late).start()
"""
    assert installed.run(program, NUMBA_NUM_THREADS="4") == ["4950"]


def test_calls_that_run_side_by_side_do_not_each_take_every_core(installed):
    program = """
import threading
from submodular.core.native.threads import map_tasks
def threads_used(together):
    together.wait()
    used = set(map_tasks(lambda _: time.sleep(0.02) or threading.get_ident(), 8))
    together.wait()
    print(len(used) > 1, end=" ")
for count in 1, 2:
    together = threading.Barrier(count)
    def call(): either(None, lambda: threads_used(together), 0)
    threads = [threading.Thread(target=call) for _ in range(count)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
"""
    printed = installed.run(program, NUMBA_NUM_THREADS="2", DPP_GREEDY_ENGINE="array")
    assert "".join(printed) == "TrueFalseFalse"


def test_the_limit_in_the_environment_is_honoured(installed, monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    program = "from submodular.core.native.threads import thread_count; print(thread_count())"
    assert installed.run(program, OMP_NUM_THREADS="1") == ["1"]
