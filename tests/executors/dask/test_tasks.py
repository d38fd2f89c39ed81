"""Steps as Dask's own tasks: their names, resources and priorities, and clusters that grow and shrink."""

import logging
import socket
import threading
import time

import pytest
from distributed import Client, Event, LocalCluster

from kale_ext import Pipeline
from kale_ext.executors.dask import dask_tasks
from kale_ext.model.errors import UsageError
from support.clusters import Cluster, wait_until
from support.notebooks import write_notebook

pytestmark = pytest.mark.slow
on_cluster = pytest.mark.parametrize("engine", ["dask-folder"], indirect=True)


def tasks_on(client):
    """The priority and the resources of each task that Dask's scheduler has, by its name on the dashboard."""

    def look(dask_scheduler):
        tasks = dask_scheduler.tasks.values()
        return {task.prefix.name: (-task.priority[0], task.resource_restrictions) for task in tasks}

    return client.run_on_scheduler(look)


@on_cluster
def test_steps_wait_in_dasks_queue_by_name_with_their_resources_and_in_notebook_order(engine, cluster):
    text = (
        "--- step:load-2 limit:at-a:1 limit:memory:1Gi\nx = 1\n--- step:fit limit:at-a:1 limit:cpu:0.5\ny = 2"
    )
    with Client(cluster.address, set_as_default=False) as client:
        begun, go = Event(client=client), Event(client=client)
        other_work = client.submit(lambda: (begun.set(), go.wait()), resources={"at-a": 1}, key="other")
        begun.wait()
        run = engine.prepare(text)
        thread = threading.Thread(target=run.execute)
        thread.start()
        try:
            tasks = wait_until(lambda: len(found := tasks_on(client)) == 3 and found, 30)
        finally:
            go.set()
            thread.join()
        other_work.release()
        wait_until(lambda: not tasks_on(client))

    assert run.record.status == "succeeded"
    assert tasks["load_2"][1] == {"at-a": 1, "kale-ext-millicores": 1000, "kale-ext-bytes": 2**30}
    assert tasks["fit"][1] == {"at-a": 1, "kale-ext-millicores": 500}
    assert tasks["load_2"][0] > tasks["fit"][0]


def test_an_adaptive_cluster_grows_from_zero_keeps_a_waiting_process_and_shrinks(tmp_path):
    # `right` can begin only on a second worker, and is then held there until `left` ends.
    text = """
        --- imports
        import os, time
        --- step:left
        while not os.path.exists("go"):
            time.sleep(0.05)
        left = 1
        --- step:right
        with open("out.txt", "w") as file:
            right = file.write("four")
        --- step:last
        total = left + right
        --- pipeline-metrics
        total"""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    with LocalCluster(
        n_workers=0, threads_per_worker=1, processes=False, protocol="tcp", **loopback
    ) as cluster:
        cluster.adapt(minimum=0, maximum=2, interval="100ms", wait_count=10, target_duration="200ms")
        pipeline = Pipeline.open(write_notebook(tmp_path, text))
        with pytest.raises(UsageError, match="has no worker now"):
            pipeline.preview(engine="dask", scheduler=cluster.scheduler_address)
        run = pipeline.prepare(engine="dask", scheduler=cluster.scheduler_address)

        def let_them_end():
            try:
                wait_until(lambda: list(run.folder.glob("*right*/held.json")), 45)
                time.sleep(2)  # The cluster retires a worker that has been idle for a second.
                (tmp_path / "go").touch()
            except AssertionError:
                run.cancel()

        threading.Thread(target=let_them_end).start()
        record = run.execute()

        assert (record.status, record.metrics) == ("succeeded", {"total": 5})
        assert [step.attempts for step in record.steps] == [1] * 3
        wait_until(lambda: not cluster.scheduler.workers)


def test_a_run_that_waits_for_its_first_worker_says_so_and_can_be_cancelled(tmp_path):
    with Cluster(tmp_path) as empty:
        pipeline = Pipeline.open(write_notebook(tmp_path, "--- step:a\nx = 1"))
        run = pipeline.prepare(engine="dask", scheduler=empty.start().address)
        record = run.execute(lambda event: run.record.notices and run.cancel())
        with Client(empty.address, set_as_default=False) as client:
            wait_until(lambda: not tasks_on(client))

    assert record.status == "cancelled"
    assert "has no worker for this run yet" in record.notices[0]


@on_cluster
def test_a_worker_runs_the_drivers_code_and_keeps_nothing_of_a_run(engine, cluster, monkeypatch):
    def loaded(dask_worker):
        import sys

        hosts = [host for plugin in dask_worker.plugins.values() for host in getattr(plugin, "hosts", ())]
        return sys.modules["kale_ext"].__path__[0], hosts

    with Client(cluster.address, set_as_default=False) as client:
        engine.succeed("--- step:a\nx = 1")
        before = client.run(loaded)
        # Another version: one with a package more
        monkeypatch.setattr(dask_tasks, "_SHIPPED_PACKAGES", (*dask_tasks._SHIPPED_PACKAGES, "engines"))
        engine.succeed("--- step:a\nx = 2")
        after = client.run(loaded)

    for worker, (folder, hosts) in after.items():
        assert "dask-scratch-space" in folder and folder != before[worker][0]
        assert hosts == []


@on_cluster
def test_a_step_connects_once_the_driver_has_heard_of_it(engine):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = server.getsockname()
        run = engine.prepare(f"--- step:a\nimport socket\nsocket.create_connection({address}).close()")
        told = []

        def accept():
            with server.accept()[0]:
                told.extend(path.read_text() for path in run.folder.glob("*/effect"))

        thread = threading.Thread(target=accept, daemon=True)
        thread.start()
        assert run.execute().status == "succeeded"
        thread.join()

    assert told == [f"connected to 127.0.0.1:{address[1]}"]


@pytest.fixture
def small_cluster(tmp_path):
    """One worker of one thread, in this process."""
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": tmp_path}
    options = {"n_workers": 1, "threads_per_worker": 1, "processes": False, "protocol": "tcp"}
    with LocalCluster(**options, **loopback) as cluster:
        yield cluster


def test_a_step_that_is_a_client_of_its_own_cluster_leaves_its_thread_to_its_tasks(small_cluster, tmp_path):
    text = f"""
        --- step:a
        from distributed import Client
        with Client("{small_cluster.scheduler_address}") as client:
            answer = client.submit(abs, -3).result(timeout=30)
        del client
        --- pipeline-metrics
        answer"""
    record = Pipeline.open(write_notebook(tmp_path, text)).run(engine="dask", client=small_cluster)

    assert record.metrics == {"answer": 3}


def test_an_adaptive_cluster_keeps_a_worker_for_the_cache_to_ask(small_cluster, tmp_path):
    pipeline = Pipeline.open(write_notebook(tmp_path, "--- step:a\nx = 1"))
    pipeline.run(engine="dask", client=small_cluster)
    scheduler = small_cluster.scheduler
    wait_until(lambda: not scheduler.tasks)

    run = pipeline.prepare(engine="dask", client=small_cluster)
    wait_until(lambda: not scheduler.workers_to_close(n=1), 5)

    assert [step.status for step in run.execute().steps] == ["cached"]
    wait_until(lambda: not scheduler.tasks)


def test_a_cluster_that_is_closed_during_a_step_is_named_without_a_failed_call(
    small_cluster, tmp_path, caplog
):
    text = "--- step:a\nimport time\nopen('begun', 'w').close()\ntime.sleep(60)"
    client = Client(small_cluster, set_as_default=False)
    threading.Thread(target=lambda: wait_until((tmp_path / "begun").exists) and small_cluster.close()).start()
    logger = logging.getLogger("distributed.scheduler")
    logger.addHandler(caplog.handler)
    try:
        record = Pipeline.open(write_notebook(tmp_path, text)).run(engine="dask", client=client)
    finally:
        logger.removeHandler(caplog.handler)
        client.close()

    assert record.steps[0].error.code == "dask-no-worker"
    assert "broadcast" not in caplog.text
