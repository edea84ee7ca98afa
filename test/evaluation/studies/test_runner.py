import os
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from uncertain_dynamics.core.errors import InputError
from uncertain_dynamics.dynamics.settings import LearnerSettings
from uncertain_dynamics.evaluation.studies import runner, workers
from uncertain_dynamics.evaluation.studies.protocol import Run, perform, split
from uncertain_dynamics.evaluation.studies.runner import Runner, seconds_left
from uncertain_dynamics.evaluation.studies.workers import Workers, open_workers

SMALL = LearnerSettings.parse({"preset": "riro", "members": 2, "max_epochs": 3})
RUNS = [Run("riro", SMALL, seed) for seed in range(4)]


@pytest.fixture(scope="module")
def rows(simulated_data):
    train, _, test = split(simulated_data[:300])
    return train, test


@pytest.fixture
def thread():
    with ThreadPoolExecutor(1) as executor:
        yield Workers(executor, 1)


def performed(runs, rows, folder, on, on_progress=lambda *_: None):
    each = Runner(*rows, folder, on, on_progress)
    histories = each.histories(runs)
    for run in runs:
        assert np.array_equal(histories[run].mse, perform(run, *rows).mse)
    return each.performed


def test_an_interrupted_study_redoes_only_what_is_missing_or_damaged(rows, tmp_path, thread):
    def interrupt(done, total, left):
        if done == 3:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        performed(RUNS, rows, tmp_path, thread, interrupt)
    assert performed(RUNS, rows, tmp_path, thread) == 1
    assert performed(RUNS, rows, tmp_path, thread) == 0

    file = next(tmp_path.iterdir())
    file.write_bytes(file.read_bytes()[:500])
    assert performed(RUNS, rows, tmp_path, thread) == 1


def test_a_run_is_reused_only_for_equal_settings_data_and_code(rows, tmp_path, thread, monkeypatch):
    train, test = rows
    spelled_out = Run("riro", SMALL.replace(buffer_size=100), 0)
    assert performed([RUNS[0], spelled_out], rows, tmp_path, thread) == 1

    others = [Run("reservoir", SMALL, 0), Run("riro", SMALL.replace(probability=0.5), 0)]
    assert performed(others, rows, tmp_path, thread) == 2
    other_test = replace(test, acceleration=-test.acceleration)
    assert performed(RUNS[:1], (train, other_test), tmp_path, thread) == 1
    other_train = replace(train, thrust=2 * train.thrust)
    assert performed(RUNS[:1], (other_train, test), tmp_path, thread) == 1
    monkeypatch.setattr(runner, "code_digest", lambda: "a later release")
    assert performed(RUNS[:1], rows, tmp_path, thread) == 1


def test_the_code_digest_refuses_a_pattern_that_matches_nothing(monkeypatch):
    monkeypatch.setattr(workers, "_LEARNING_CODE", (*workers._LEARNING_CODE, "moved/*.py"))

    with pytest.raises(FileNotFoundError, match="moved"):
        workers.code_digest.__wrapped__()


def test_time_left_prices_each_method_and_buffer_size_apart():
    slow, quick, new = (Run(method, SMALL, 0) for method in ("slow", "quick", "new"))
    done = {slow: SimpleNamespace(cpu_seconds=99), quick: SimpleNamespace(cpu_seconds=1)}

    assert seconds_left(done, [slow, slow, quick, new], workers=2) == (99 + 99 + 1 + 50) / 2
    assert seconds_left(done, [slow], workers=2) == 99
    larger = Run("slow", SMALL.replace(buffer_size=4 * SMALL.buffer_size), 0)
    assert seconds_left(done, [larger], workers=2) == 4 * 99


def test_leaving_ends_local_workers_in_mid_run():
    with open_workers(1, None) as local:
        process = local.executor.submit(os.getpid).result()
        endless = local.executor.submit(time.sleep, 10**6)

    assert endless.done()
    with pytest.raises(ProcessLookupError):
        os.kill(process, 0)


def test_a_worker_that_dies_is_reported():
    with pytest.raises(InputError, match="worker process died"), open_workers(1, None) as local:
        local.executor.submit(os._exit, 1).result()


def test_a_dask_cluster_gives_the_local_results(rows, tmp_path, monkeypatch):
    from distributed import Client, LocalCluster

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            local_directory=tmp_path / "dask",
        ) as cluster,
        Client(cluster) as observer,
    ):
        with open_workers(None, cluster.scheduler_address) as remote:
            assert performed(RUNS, rows, tmp_path / "runs", remote) == 4
        executed = observer.run(lambda dask_worker: dask_worker.state.executed_count)
        assert len(executed) == 2
        assert min(executed.values()) > 0

        observer.run(exec, f"import {workers.__name__} as w; w.code_digest = lambda: 'other'", {})
        with (
            pytest.raises(InputError, match="lacks this version"),
            open_workers(None, cluster.scheduler_address),
        ):
            pass


@pytest.mark.parametrize("form", ["tcp://127.0.0.1:{}", "tcp://127.0.0.1:{}x"])
def test_an_absent_or_mistyped_scheduler_is_reported(monkeypatch, form):
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = form.format(deaf.getsockname()[1])
        with pytest.raises(InputError, match="cannot reach"), open_workers(None, address):
            pass
