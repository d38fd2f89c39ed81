"""Workers that share no folder with the driver, over TLS by Dask's own configuration, with S3 between."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from distributed import Security

import kale_ext
from support.clusters import HERE, Cluster, Minio, s3_variables
from support.namespaces import separate_machines
from support.notebooks import cell_texts, write_notebook
from support.plain_execution import execute_plainly
from support.ports import free_port
from support.programs import require_program
from support.slow_turns import SlowCalls

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="namespaces need Linux")]

NOTEBOOK = """\
--- imports
import scaling
--- step:load limit:at-a:1
rows = [scaling.scaled(int(line)) for line in open("rows.csv")] * 5000
with open("count.txt", "w") as count:
    print(len(rows), file=count)
--- step:add limit:at-b:1
total = sum(rows) + int(open("count.txt").read())
with open("total.txt", "w") as out:
    print(total, file=out)
--- step:show limit:at-a:1
print(total, rows[:3], open("total.txt").read())
--- step:loop prev:show
def fit(k):
    return [scaling.scaled(row) for row in rows[: 500 + slow(k, first=not k)]]
for k in range(3):
    fitted = fit(k)
    print(sum(fitted))
--- step:where limit:at-b:1 prev:loop
print(os.getcwd())
"""


def project_in(folder, slow):
    folder.mkdir()
    (folder / "rows.csv").write_text("1\n2\n3\n")
    (folder / "scaling.py").write_text("def scaled(x):\n    return 7 * x\n")
    return write_notebook(folder, slow.cells + NOTEBOOK)


def tls_configuration(folder):
    """The variables by which Dask finds a configuration that demands TLS."""
    folder.mkdir()
    made = Security.temporary()
    (folder / "cert.pem").write_text(made.tls_ca_file)
    (folder / "key.pem").write_text(made.tls_client_key)
    own = {"cert": str(folder / "cert.pem"), "key": str(folder / "key.pem")}
    tls = {"ca-file": own["cert"], "client": own, "scheduler": own, "worker": own}
    (folder / "tls.json").write_text(
        json.dumps({"distributed": {"comm": {"require-encryption": True, "tls": tls}}})
    )
    return {"DASK_CONFIG": str(folder)}


@pytest.mark.parametrize("place", ["loopback", "namespaces"])
def test_values_files_and_turns_cross_between_machines_that_share_only_the_store(place, tmp_path):
    slow = SlowCalls(tmp_path)
    plain, notebook = (project_in(tmp_path / name, slow) for name in ("plain", "project"))
    (servers := tmp_path / "servers").mkdir()
    tls, port = tls_configuration(tmp_path / "tls"), free_port()
    with ExitStack() as stack:
        if place == "namespaces":
            hub, driver, a, b = stack.enter_context(separate_machines(3))
            for name, worker in (("a", a), ("b", b)):
                (servers / name).mkdir()
                worker.hide(notebook.parent, servers / name, Path(kale_ext.__file__).parent)
            apart = {}
        else:
            hub = driver = a = b = HERE
            apart = {"KALE_EXT_DASK_FOLDER": "scratch"}
        variables = tls | s3_variables(port, hub.address)
        stack.enter_context(Minio(servers, hub)).start(require_program("minio"), port)
        cluster = stack.enter_context(Cluster(servers, hub, {"a": a, "b": b})).start(
            variables,
            "tls",
            a=["--resources", "at-a=1", "--no-nanny"],
            b=["--resources", "at-b=1", "--no-nanny"],
        )
        command = [*driver.prefix, sys.executable, "-m", "kale_ext", "run", notebook, "--engine", "dask"]
        command += [
            "--scheduler",
            cluster.address,
            "--store",
            "s3://bucket/kale",
            "--output",
            tmp_path / "out.ipynb",
        ]
        inherited = {name: text for name, text in os.environ.items() if not name.startswith("AWS_")}
        done = subprocess.run(command, env=inherited | variables | apart, capture_output=True, text=True)

    assert done.returncode == 0, done.stdout + done.stderr
    assert cluster.address.startswith(f"tls://{hub.address}:")
    *printed, where = filter(None, cell_texts(json.loads((tmp_path / "out.ipynb").read_text())).values())
    assert printed == list(execute_plainly(plain)["printed"].values())[:-1]
    assert where.startswith(str(servers / "b"))
    assert sorted(k for k, _ in slow.made()) == [0, 1, 2]
    assert {worker for _, worker in slow.made()} == {"a", "b"}
    for name in ("count.txt", "total.txt"):
        assert notebook.with_name(name).read_text() == plain.with_name(name).read_text()
    assert list(servers.glob("data/bucket/kale/*/blobs/*"))
    assert not list(notebook.parent.glob(".kale/blobs/*"))
