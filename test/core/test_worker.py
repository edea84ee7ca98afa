import threading

import pytest

from uncertain_dynamics.core.worker import Worker


def test_a_job_runs_on_another_thread_and_is_busy_until_it_is_collected():
    may_end, ended = threading.Event(), threading.Event()
    worker = Worker(ended.set)

    worker.submit(lambda: may_end.wait() and threading.get_ident())
    assert (worker.busy, worker.done) == (True, False)
    may_end.set()
    assert ended.wait(60)

    assert (worker.busy, worker.done) == (True, True)
    assert worker.collect() != threading.get_ident()
    assert (worker.busy, worker.done) == (False, False)


def test_results_come_in_order_and_an_error_costs_only_its_own_job():
    worker = Worker()
    for divisor in (1, 0, 4):
        worker.submit(lambda divisor=divisor: 1 / divisor)

    assert worker.collect() == 1
    with pytest.raises(ZeroDivisionError):
        worker.collect()
    assert worker.collect() == 0.25


def test_a_closed_worker_begins_no_job_and_calls_nobody():
    begun, may_end, threads, calls = threading.Event(), threading.Event(), [], []
    worker = Worker(lambda: calls.append("on_done"))
    worker.submit(lambda: (threads.append(threading.current_thread()), begun.set(), may_end.wait()))
    worker.submit(lambda: calls.append("second job"))
    assert begun.wait(60)

    worker.close()
    may_end.set()
    threads[0].join()

    assert not calls


def test_closing_can_wait_for_every_job():
    worker, finished = Worker(), []
    for number in range(50):
        worker.submit(lambda number=number: finished.append(number))

    worker.close(wait=True)

    assert finished == list(range(50))
