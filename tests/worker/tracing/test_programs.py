"""Which programs can be reused, and what is recorded of them."""

import shutil
import sys

import pytest

from kale_ext.model.traces import EVERY_VARIABLE
from kale_ext.util.file_state import holds
from support.programs import require_package

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs seccomp")]

SAFE = [
    "!sort in | cut -c1 | uniq -c | wc -l > out",
    "!grep -c time in; sed s/a/b/ in; awk -F, '{{print $1}}' in",
    "!for f in i*; do gzip -c $f > out.gz; done; zcat out.gz",
    "!mkdir -p d && cp in d/ && tar czf out.tgz d && tar xzf out.tgz",
    "!find . -name 'i*' -type f | xargs cat; ls",
    "!sh safe.sh",
    "!./safe.sh",
    "lines = !cat in",
    "%%bash\nsort in | wc -l",
    "import subprocess; subprocess.run(['sort', 'in'])",
]
VOLATILE = [
    "!date",
    "!shuf in",
    "!sort -uR in",
    "!bash -c 'echo $RANDOM'",
    "import os; os.system('echo $$')",
    "%%bash\necho $RANDOM",
    "!sh pid.sh",
    "!sh -c '. ./pid.sh'",
    "!cat pid.sh | sh",
    "!bash -c 'time true'",
    "!awk 'BEGIN {{srand(); print rand()}}'",
    "!ls -l",
    "!find . -mmin -5",
    "!df",
    "!cat /proc/uptime",
    "!cat link",
    "!head -c4 /dev/urandom | od",
    "!echo in | xargs stat",
    "!./sort in",
    "import subprocess, sys; subprocess.run([sys.executable, '-c', ''])",
    "import subprocess; subprocess.run(['uname'])",
    "import subprocess; subprocess.run(['sh', '-c', 'true;' * 1000 + 'echo $$'])",
]


def test_only_programs_that_give_the_same_each_time_are_reusable(worker):
    (worker.folder / "in").write_text("b\na\n")
    (worker.folder / "safe.sh").write_text("#!/bin/sh\n# Takes some time\nsort in\n")
    (worker.folder / "safe.sh").chmod(0o755)
    (worker.folder / "pid.sh").write_text("echo $$\n")
    (worker.folder / "link").symlink_to("/proc/uptime")
    shutil.copy(shutil.which("shuf"), worker.folder / "sort")
    reasons = {code: worker.run(code).uncacheable_reason for code in SAFE + VOLATILE}
    assert {code: reasons[code] for code in SAFE if reasons[code]} == {}
    assert [code for code in VOLATILE if not reasons[code]] == []


def test_a_program_depends_on_its_environment_its_executable_and_the_search_for_it(worker):
    (worker.folder / "in").write_text("a\n")
    (worker.folder / "tools").mkdir()
    setting = "import os; os.environ['PATH'] = os.path.abspath('tools') + ':/usr/bin:/bin'\n"
    for code in ("!sort in", "import subprocess; subprocess.run(['sort', 'in'])"):
        traces = worker.run(setting + code)
        assert EVERY_VARIABLE in traces.variables
        assert "absent" in traces.input_files["tools/sort"]
        assert any(path.endswith("bin/sort") for path in traces.program_files)
        assert any("libc.so" in path for path in traces.program_files)
        assert all(holds(state, path) for path, state in traces.program_files.items())
        assert traces.has_effects


def test_a_file_that_a_shell_asks_about_counts_although_it_is_then_written(worker):
    traces = worker.run("!test -f flag && echo again > flag || echo first > flag")
    assert traces.input_files["flag"] == "absent"


def test_an_archive_depends_on_the_times_of_its_files(worker):
    (worker.folder / "in").write_text("a\n")
    assert "stat " in worker.run("!gzip -c in > out.gz").input_files["in"]


def test_a_module_that_a_helper_imported_earlier_is_an_input_of_later_work(worker):
    require_package("joblib")
    (worker.folder / "rates.py").write_text("RATE = 1\n")
    code = "import joblib\nwork = joblib.delayed(lambda: __import__('rates').RATE)\n"
    code += "joblib.Parallel(2)([work()] * 40)"
    worker.run(code)
    assert "rates.py" not in worker.run("pass").input_files
    traces = worker.run(code)
    assert ("rates.py" in traces.input_files, traces.programs, traces.uncacheable_reason) == (True, [], "")


def test_what_a_library_does_while_a_helper_imports_it_is_no_effect(worker):
    require_package("joblib")
    packages = worker.folder / "site-packages"
    packages.mkdir()
    probe = "import os, socket\nos.system('date')\nwith socket.socket() as s:\n    s.bind(('127.0.0.1', 0))\n"
    (packages / "probing.py").write_text(probe)
    traces = worker.run("""
        import joblib, os, sys
        def work():
            sys.path.append("site-packages")
            __import__("probing")
            os.mkdir("made")
        joblib.Parallel(2)([joblib.delayed(work)()])
    """)
    assert (traces.uncacheable_reason, traces.connections, list(traces.output_files)) == ("", [], ["made"])
