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
