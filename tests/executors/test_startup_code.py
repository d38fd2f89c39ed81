"""Whether a kernel may run the user's code when it starts, told from files alone."""

import json

from kale_ext.executors.startup_code import may_run_startup_code


def test_startup_files_count_in_the_environment_of_the_kernels_python(tmp_path, monkeypatch):
    spec = tmp_path / "kernels" / "other" / "kernel.json"
    spec.parent.mkdir(parents=True)
    python = tmp_path / "env" / "bin" / "python"
    spec.write_text(
        json.dumps({"argv": [str(python), "-m", "ipykernel_launcher", "-f", "{connection_file}"]})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.delenv("PYTHONSTARTUP", raising=False)
    assert not may_run_startup_code("other")

    startup = tmp_path / "env" / "etc" / "ipython" / "startup"
    startup.mkdir(parents=True)
    (startup / "names.py").write_text("rate = 1")
    assert may_run_startup_code("other")
