"""Kernelspecs and IPython profiles for tests, and a real kernel's run to compare with."""

import json
import sys

import nbformat
import pytest
from nbclient import NotebookClient

from support.notebooks import cell_texts

PLAIN_ARGV = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]


class UserSetup:
    """The user's IPython folder, and the kernelspec that stands in for "python3"."""

    def __init__(self, folder):
        self.profile = folder / "ipython" / "profile_default"
        self.resources = folder / "jupyter" / "kernels" / "python3"

    def write(self, name, text):
        """Write a file into the profile."""
        (self.profile / name).parent.mkdir(parents=True, exist_ok=True)
        (self.profile / name).write_text(text)

    def kernelspec(self, argv=PLAIN_ARGV, files=None, **fields):
        """Write the kernelspec, with programs beside it."""
        self.resources.mkdir(parents=True, exist_ok=True)
        spec = {"argv": argv, "display_name": "Python", "language": "python", **fields}
        (self.resources / "kernel.json").write_text(json.dumps(spec))
        for name, text in (files or {}).items():
            (self.resources / name).write_text(text)
            (self.resources / name).chmod(0o755)


@pytest.fixture
def user_setup(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("user")
    monkeypatch.setenv("IPYTHONDIR", str(folder / "ipython"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(folder))  # numba keeps a kernel's functions there.
    monkeypatch.setenv("JUPYTER_PATH", str(folder / "jupyter"))
    return UserSetup(folder)


def run_all(path):
    """The notebook as nbclient leaves it, in plain JSON."""
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": str(path.parent)}}).execute()
    return json.loads(nbformat.writes(notebook))


def printed_as_in_a_kernel(project, **options):
    """Run a project's notebook both ways, check that its cells show the same text, and return that."""
    project.run(**options)
    assert cell_texts(project.executed) == cell_texts(run_all(project.path))
    return project.printed
