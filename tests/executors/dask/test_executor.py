"""The Dask executor, on real clusters on this machine."""

import json
import os
import socket
import ssl
import threading
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
from distributed import Client, Security

from kale_ext import Pipeline
from kale_ext.executors.dask.cluster import ClusterSource, connect
from kale_ext.model.errors import UsageError
from support.clusters import SECRET, Cluster, wait_until
from support.fidelity_cases import printed_answer, sample
from support.ports import free_port
from support.programs import require_package

pytestmark = pytest.mark.slow


def on(*engines):
    return pytest.mark.parametrize("engine", engines, indirect=True)


def listeners():
    return {c.laddr for c in psutil.Process().net_connections() if c.status == psutil.CONN_LISTEN}


@on("dask-scratch")
@pytest.mark.parametrize("case", sample(20), ids=lambda case: case.name)
def test_the_kernels_answer_comes_from_a_cluster(engine, case, monkeypatch):
    for package in case.needs:
        require_package(package)
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    output = engine.folder.parent / "out.ipynb"
    record = Pipeline.open(case.write(engine.folder)).run(output=output, **engine.options)

    assert record.status == "succeeded", [s.error for s in (*record.setup, *record.steps) if s.error]
    assert printed_answer(json.loads(output.read_text(encoding="utf-8"))) == case.expected()


@on("dask-own")
def test_a_cluster_of_our_own_listens_on_loopback_and_is_stopped(engine):
    before, during = listeners(), set()
    run = engine.prepare("--- step:a\nx = [1] * 500\n--- step:b\ny = sum(x)\n--- pipeline-metrics\ny")
    record = run.execute(lambda event: during.update(listeners()))

    assert record.metrics == {"y": 500}
    assert {address.ip for address in during - before} == {"127.0.0.1"}
    assert listeners() <= before


def test_a_cluster_of_our_own_refuses_a_client_without_its_credentials():
    before = listeners()
    with connect(ClusterSource()) as cluster:
        (worker,), scheduler = cluster.client.nthreads(), cluster.client.scheduler.address
        ports = {int(address.rpartition(":")[2]) for address in (scheduler, worker)}
        assert {address.port for address in listeners() - before} == ports
        assert cluster.client.run(abs, -1) == {worker: 1}
        for address in (scheduler, worker):
            for target, security in (
                (address.replace("tls://", "tcp://"), Security()),
                (address, Security.temporary()),
            ):
                with pytest.raises((OSError, RuntimeError)):
                    Client(target, security=security, timeout=0.3, set_as_default=False)
            # A client that trusts the cluster, and shows no certificate of its own
            context = ssl.create_default_context()
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            plain = socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2])), timeout=10)
            with plain, suppress(ssl.SSLError, ConnectionError), context.wrap_socket(plain) as connection:
                assert connection.recv(1) == b""
        folder = Path(cluster.client.run(lambda dask_worker: dask_worker.local_directory)[worker])
        assert any(not each.stat().st_mode & 0o077 for each in (folder, *folder.parents[:2]))


@on("dask-folder")
def test_resources_choose_the_worker_and_the_nannys_settings_are_undone(engine, monkeypatch):
    monkeypatch.setenv("PYTHONHASHSEED", "11")
    show = "import os; print(*map(os.environ.get, ['WORKER', 'OMP_NUM_THREADS', 'PYTHONHASHSEED']))"
    text = f"--- step:free limit:at-a:1\n{show}\n--- step:held limit:at-a:1 limit:cpu:1\n{show}\n"
    run = engine.prepare(f"{text}--- step:gpu limit:nvidia.com/gpu:1\n{show}")
    record = run.execute()

    printed = [(run.folder / step.logs[0] / "stdout.log").read_text().split() for step in record.steps]
    kernels = str(os.environ.get("OMP_NUM_THREADS"))
    assert printed == [["a", kernels, "11"], ["a", "1", "11"], ["b", kernels, "11"]]


@on("dask-folder")
def test_steps_side_by_side_get_different_gpus_and_their_logs_come_as_they_run(engine):
    step = """
        --- step:{0} limit:nvidia.com/gpu:1
        print(os.getenv("CUDA_VISIBLE_DEVICES"), flush=True)
        while not os.path.exists("go"):
            time.sleep(0.05)
        """
    imports = """
        --- imports
        import os, time
        """
    run = engine.prepare(imports + step.format("one") + step.format("two"))

    def printed():
        return sorted("".join(log.read_text() for log in run.folder.glob("*/stdout.log")).split())

    def let_them_end():
        try:
            wait_until(lambda: len(printed()) == 2, 45)
            (engine.folder / "go").touch()
        except AssertionError:
            run.cancel()

    threading.Thread(target=let_them_end).start()
    assert run.execute().status == "succeeded"
    assert printed() == ["4", "7"]


@on("dask-folder")
def test_a_process_that_holds_a_value_leaves_its_only_slot_to_others(engine, cluster):
    text = """
        --- step:hold limit:at-a:1
        numbers = (n for n in range(5))
        start = 10
        --- step:between limit:at-a:1
        more = start + 1
        --- step:use limit:at-a:1
        total = more + sum(numbers)
        --- pipeline-metrics
        total
        """
    assert engine.succeed(text).metrics == {"total": 21}
    with Client(cluster.address, set_as_default=False) as client:
        wait_until(lambda: not any(client.processing().values()))


@on("dask-folder")
def test_a_released_step_goes_on_although_later_steps_wait_for_it_in_all_threads(engine, tmp_path):
    text = """
        --- imports
        import os, time, helper
        --- step:slow
        time.sleep(1.5)
        --- step:write
        helper.write()
        --- step:poll_one
        one = helper.wait()
        --- step:poll_two
        two = helper.wait()
        --- pipeline-metrics
        one
        two
        --- file:helper.py
        import os, time
        def write():
            open("ready", "w").close()
        def wait():
            for _ in range(600):
                if os.path.exists("ready"):
                    return 1
                time.sleep(0.1)
            os._exit(1)
        """
    with Cluster(tmp_path) as cluster:
        address = cluster.start(a=["--no-nanny", "--nthreads", "2"]).address
        record = engine.succeed(text, scheduler=address)
    assert record.metrics == {"one": 1, "two": 1}
    assert not any(step.retried for step in record.steps)


@on("dask-s3")
def test_a_worker_fetches_only_the_blobs_that_it_needs_even_unforeseen(engine):
    text = """
        --- step:make limit:at-a:1
        import helper
        needed, unforeseen, unread = b"n" * 3000, b"f" * 5000, b"u" * 7000
        box = helper.hide(lambda: len(unforeseen))
        --- step:use limit:at-b:1
        import os
        total = len(needed) + box.call()
        copies = os.popen(f"ls {os.getcwd().partition('/tree/')[0]}/blobs/*").read().split()
        has_unread = sum(os.system(f"grep -q uuuuuuuu {path}") == 0 for path in copies)
        has_needed = sum(os.system(f"grep -q nnnnnnnn {path}") == 0 for path in copies)
        --- step:other limit:at-a:1
        print(len(unread))
        --- pipeline-metrics
        total
        has_unread
        has_needed
        --- file:helper.py
        import types
        def hide(function):
            return types.SimpleNamespace(call=function)
        """
    record = engine.succeed(text)

    assert record.metrics == {"total": 8000, "has-unread": 0, "has-needed": 1}
    kept = [path for path in (engine.folder / ".kale").rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in path.read_bytes() or path.parent.name == "blobs" for path in kept)


@on("dask-folder")
def test_a_workers_variable_is_told_of_and_is_part_of_the_cache_key(engine, cluster, monkeypatch):
    monkeypatch.setenv("WIDTH", "1")
    text = "--- step:a\nimport os\nwidth = int(os.getenv('WIDTH'))\n--- pipeline-metrics\nwidth"
    with Client(cluster.address, set_as_default=False) as client:
        for width in (2, 3):
            client.run(exec, f"import os; os.environ['WIDTH'] = '{width}'", {})
            record = engine.succeed(text)
            assert record.metrics == {"width": width}
            assert "variable WIDTH is not on the Dask workers as it is here" in " ".join(record.notices)


@on("dask-folder")
def test_a_request_that_no_worker_can_meet_is_refused(engine):
    with pytest.raises(UsageError, match="at-a"):
        engine.prepare("--- step:a limit:at-a:5\nx = 1")


@on("dask-own")
def test_a_scheduler_that_is_absent_or_has_no_workers_is_named(engine, tmp_path, monkeypatch):
    monkeypatch.setenv("KALE_EXT_DASK_WAIT", "1")
    monkeypatch.setattr("kale_ext.executors.dask.clients._CONNECT_SECONDS", 2)
    address = f"tcp://127.0.0.1:{free_port()}"
    with pytest.raises(UsageError, match=f"No Dask scheduler answers at {address}"):
        engine.prepare("--- step:a\nx = 1", scheduler=address)
    with Cluster(tmp_path) as empty, pytest.raises(UsageError, match="has had no worker"):
        engine.run("--- step:a\nx = 1", scheduler=empty.start().address)


@on("dask-folder")
def test_a_folder_or_store_that_workers_do_not_see_is_found_out(engine, monkeypatch):
    monkeypatch.chdir(engine.folder)
    only_here = "/proc/self/cwd"  # Another folder for each process
    with pytest.raises(UsageError, match="does not see the store"):
        engine.prepare("--- step:a\nx = 1", store=f"{only_here}/store")
    with pytest.raises(UsageError, match=r"does not see the notebook's folder.*--store"):
        Pipeline.open(f"{only_here}/notebook.ipynb").prepare(**engine.options | {"store": None})


@on("dask-s3")
def test_bad_credentials_are_named_as_the_cause(engine, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "mistaken")
    with pytest.raises(UsageError, match="check the credentials") as refusal:
        engine.prepare("--- step:a\nx = 1")
    assert "mistaken" not in str(refusal.value)
