import os

import pytest

from kale_ext.worker.tracing.noise import Noise

pytestmark = pytest.mark.skipif(os.name != "posix", reason="has POSIX paths")


@pytest.mark.parametrize(
    "folder", ["/tmp/tmpabcd1234", "/usr/lib/app", "/home/u/.cache/matplotlib/p", "/data/.kale/pods/p"]
)
def test_project_counts_wherever_it_is(folder):
    noise = Noise(folder)
    assert not noise.ignores_reading(f"{folder}/data.csv") and not noise.ignores_writing(f"{folder}/data.csv")
    assert noise.ignores_writing(f"{folder}/__pycache__/own.pyc")


@pytest.mark.parametrize(
    ("path", "is_read", "is_written"),
    [
        ("/dev/null", False, False),
        ("/dev/ttyUSB0", False, True),
        ("/dev/shm/table.csv", True, True),
        ("/usr/lib/libz.so", False, True),
        ("/env/lib/site-packages/a.py", False, True),
        ("/etc/app.conf", True, True),
        ("/library/data.csv", True, True),
        ("/home/u/.cache/matplotlib/fontlist.json", False, False),
        ("/home/u/.cache/ipython/numba_cache/f.nbi", False, False),
        ("/home/u/.cache/datasets/iris.csv", True, True),
        ("/home/u/.ipython/profile_default/db/autorestore/x", True, True),
    ],
)
def test_what_counts(path, is_read, is_written):
    noise = Noise("/project")
    assert (not noise.ignores_reading(path), not noise.ignores_writing(path)) == (is_read, is_written)
