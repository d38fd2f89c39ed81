"""What a build gives, and what it says when it cannot."""

import shutil
import subprocess
import sys
import zipfile

import pytest

from support.paths import PROJECT


@pytest.fixture
def sources(tmp_path):
    """A copy of the project with its sidebar built, as in an sdist."""
    copy = tmp_path / "sources"
    for folder in ("kale_ext", "labextension", "jupyter_config"):
        shutil.copytree(PROJECT / folder, copy / folder, ignore=shutil.ignore_patterns("node_modules"))
    for file in PROJECT.iterdir():
        if file.is_file():
            shutil.copy(file, copy)
    return copy


def build_without_node(sources):
    command = [sys.executable, "-m", "hatchling", "build", "--target", "wheel"]
    return subprocess.run(command, cwd=sources, env={"PATH": str(sources)}, capture_output=True, text=True)


def test_one_wheel_holds_the_server_its_config_and_the_sidebar(sources):
    build = build_without_node(sources)
    assert build.returncode == 0, build.stderr
    [wheel] = sources.glob("dist/*.whl")
    with zipfile.ZipFile(wheel) as archive:
        files = {name.split(".data/data/")[-1] for name in archive.namelist()}
    assert {
        "kale_ext/server/handler.py",
        "kale_ext/reports/html/templates/page.html",
        "etc/jupyter/jupyter_server_config.d/kale_ext.json",
        "share/jupyter/labextensions/kale-ext/package.json",
    } <= files
    assert any(file.startswith("share/jupyter/labextensions/kale-ext/static/remoteEntry") for file in files)


@pytest.mark.parametrize("bundle", ["absent", "stale"])
def test_building_the_sidebar_without_node_says_so(sources, bundle):
    if bundle == "absent":
        shutil.rmtree(sources / "kale_ext" / "labextension")
    else:
        (sources / "labextension" / "src" / "index.ts").write_text("export default [];")
    build = build_without_node(sources)
    assert build.returncode != 0
    assert "needs Node.js" in build.stderr
    assert "Traceback" not in build.stderr
