"""Packages run in environments that have nothing but Python and pip."""

import base64
import hashlib
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import numpy as np
import pytest

from kale_ext import Pipeline
from support.notebooks import write_notebook
from support.pods import Pods

pytestmark = pytest.mark.slow

QUICK = {"PIP_COMPILE": "false"}


@pytest.fixture(scope="module")
def pristine(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pristine")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    return folder


@pytest.fixture
def programs(pristine, tmp_path):
    """The folder with the programs of a new environment. A copy is much quicker than installing pip again."""
    return shutil.copytree(pristine, tmp_path / "environment", symlinks=True) / "bin"


def test_a_notebook_runs_without_kale_ext_and_without_its_folder(tmp_path, programs):
    project = tmp_path / "project"
    project.mkdir()
    text = """
        --- imports
        import matplotlib.pyplot as plt
        import numpy as np
        --- pipeline-parameters
        alpha = 1.0
        --- step:draw
        points = alpha * np.random.default_rng(0).normal(size=10)
        --- step:explain
        import margins
        plt.plot(points)
        plt.show()
        margin = margins.stated() + points.sum()
        --- pipeline-metrics
        margin
        --- file:margins.py
        def stated():
            return float(open("data/margin.txt").read())
        --- file:data/margin.txt
        100
        """
    pipeline = Pipeline.open(write_notebook(project, text))
    package = pipeline.compile(tmp_path)["pipeline_package_path"]
    shutil.rmtree(project)
    pods = Pods(package, tmp_path / "store", lambda task: programs, QUICK)
    assert pods.run(alpha=0.5) == {"margin": 100 + (0.5 * np.random.default_rng(0).normal(size=10)).sum()}
    assert "data:image/png" in pods.output("explain-step", "report").read_text()
    assert not list((tmp_path / "environment").rglob("kale*"))


def publish(index, name, release, files, requires=()):
    """Write a wheel into a simple index, and return its path."""
    info = f"{name}-{release}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {release}\n"
    files = files | {
        f"{info}/METADATA": metadata + "".join(f"Requires-Dist: {other}\n" for other in requires),
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    digests = {
        path: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for path, text in files.items()
    }
    lines = [f"{path},sha256={digest.decode().rstrip('=')},0\n" for path, digest in digests.items()]
    folder = index / name.replace("_", "-")
    folder.mkdir(parents=True, exist_ok=True)
    wheel = folder / f"{name}-{release}-py3-none-any.whl"
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in (files | {f"{info}/RECORD": "".join(lines) + f"{info}/RECORD,,\n"}).items():
            archive.writestr(path, text)
    with (folder / "index.html").open("a") as page:
        page.write(f'<a href="{wheel.name}">{wheel.name}</a>')
    return wheel


def test_each_pod_installs_the_kernels_versions_of_what_it_needs_from_a_private_index(
    tmp_path, monkeypatch, programs
):
    index, kernel = tmp_path / "index", tmp_path / "kernel/site-packages"
    shapes = "import units\nclass Square:\n def area(self):\n  from acme.fast import N\n  return N * units.N"
    for release, number in (("1.0", 1), ("2.0", 1000)):
        wheels = [
            publish(index, "acme_geometry", release, {"shapes.py": shapes}, ["acme-units"]),
            publish(index, "acme_units", release, {"units.py": f"N = {3 * number}"}),
            publish(index, "acme_fast", release, {"acme/fast/__init__.py": f"N = {7 * number}"}),
        ]
        if release == "1.0":
            for wheel in wheels:
                zipfile.ZipFile(wheel).extractall(kernel)
    text = """
        --- imports
        from shapes import Square
        --- step:make
        square, side = Square(), 2
        --- step:measure
        area = square.area()
        --- step:plain
        twice = 2 * side
        --- pipeline-metrics
        area
        """
    with monkeypatch.context() as patch:
        patch.setenv("PYTHONPATH", str(kernel))
        patch.setenv("KALE_PYPI_PROD_URL", index.as_uri())
        package = Pipeline.open(write_notebook(tmp_path, text)).compile()["pipeline_package_path"]
    (site,) = tmp_path.glob("environment/lib/*/site-packages")
    # The worker's packages come from this environment. pip would spend seconds on reading all of its own.
    borrowed = f"sys.path.append({sysconfig.get_path('purelib')!r})"
    (site / "worker.pth").write_text(f"import sys; 'pip' in sys.orig_argv or {borrowed}")
    installed = []

    def image(task):
        installed.append({path.name for path in site.glob("acme_*")})
        for path in (*site.glob("acme*"), *site.glob("shapes.py"), *site.glob("units.py")):
            if path.is_dir():
                shutil.rmtree(path)
            else:
                path.unlink()
        return programs

    pods = Pods(package, tmp_path / "store", image, {"PIP_CONFIG_FILE": "/dev/null"})
    assert pods.run() == {"area": 21}
    after = dict(zip(pods.logs, installed[1:], strict=False))
    direct = {"acme_geometry-1.0.dist-info", "acme_units-1.0.dist-info"}
    assert after["make-step"] == direct
    assert after["measure-step"] == {*direct, "acme_fast-1.0.dist-info"}
    assert after["plain-step"] == set()
