"""Workers are started as the kernelspec says."""

import sys

import pytest

from kale_ext import UsageError
from kale_ext.executors import wrapper
from kale_ext.executors.python_command import split_flags
from support.kernels import PLAIN_ARGV, printed_as_in_a_kernel

slow = pytest.mark.slow

NOTEBOOK = """
--- step:a
import os, sys
found = os.environ["MODE"], sys.flags.dont_write_bytecode, get_ipython().cache_size
--- step:b
print(*found, os.environ.get("PYTHONSTARTUP"))
"""
SCRIPT = "{resource_dir}/start"
FLAGGED = [sys.executable, "-B", *PLAIN_ARGV[1:], "--cache-size=77"]
HIDDEN = f'{sys.executable} -B -m ipykernel_launcher -f "$1" --cache-size=77'
LAUNCHER = """
import os
from ipykernel.kernelapp import IPKernelApp
app = IPKernelApp.instance()
app.initialize()
app.shell.cache_size = 77
os.environ["MODE"] = "set"
app.start()
"""
CLOSING = f"""#!{sys.executable}
import os, subprocess, sys
print("Starting")
sys.exit(subprocess.call(sys.argv[1:], stdin=subprocess.DEVNULL, env={{**os.environ, "MODE": "set"}}))
"""
KERNELSPECS = {
    "flags": {"argv": FLAGGED, "env": {"MODE": "set"}},
    "env": {"argv": ["env", "MODE=set", *FLAGGED]},
    "parent that closes descriptors": {"argv": [SCRIPT, *FLAGGED], "files": {"start": CLOSING}},
    "hidden": {
        "argv": [SCRIPT, "{connection_file}"],
        "files": {"start": f"#!/bin/sh\necho Starting\nexport MODE=set\nexec {HIDDEN}\n"},
    },
    "hidden child": {"argv": ["sh", "-c", f"MODE=set {HIDDEN}; echo Ended", "sh", "{connection_file}"]},
    "own launcher": {
        "argv": [sys.executable, "-B", SCRIPT, "-f", "{connection_file}"],
        "files": {"start": LAUNCHER},
    },
}


@slow
@pytest.mark.parametrize("name", KERNELSPECS)
def test_steps_get_what_the_kernelspec_gives_a_kernel(project, user_setup, start_method, name):
    user_setup.kernelspec(**KERNELSPECS[name])
    assert printed_as_in_a_kernel(project.write(NOTEBOOK)) == "set 1 77 None"
    assert project.run() == {}


@slow
@pytest.mark.parametrize("engine", ["dask", "kfp-local"])
def test_other_engines_on_this_machine_follow_the_kernelspec(project, user_setup, engine):
    user_setup.kernelspec(**KERNELSPECS["hidden"])
    project.write(NOTEBOOK).run(engine=engine)
    assert project.printed == "set 1 77 None"


@slow
def test_a_wrappers_limits_and_folder_hold_for_the_steps(project, user_setup, start_method):
    user_setup.kernelspec([SCRIPT, *PLAIN_ARGV], {"start": '#!/bin/sh\nulimit -n 321\ncd data\nexec "$@"'})
    project.write("""
        --- file:data/value.txt
        one
        --- step:a
        import resource
        print(resource.getrlimit(resource.RLIMIT_NOFILE)[0])
        --- step:b
        print(open("value.txt").read())
        """)
    assert printed_as_in_a_kernel(project) == "321\none"
    (project.folder / "data" / "value.txt").write_text("other")
    project.run()
    assert project.printed == "321\nother"


@slow
def test_a_change_to_what_the_kernelspec_gives_reruns_the_steps(project, user_setup):
    changed = {"a": "the kernelspec's command or variables changed"}
    project.write("--- file:settings.sh\nexport MODE=one\n--- step:a\nprint(1)").run()
    wrapped = {"argv": [SCRIPT, *PLAIN_ARGV], "files": {"start": '#!/bin/sh\n. ./settings.sh\nexec "$@"'}}
    for spec in ({"env": {"MODE": "one"}}, {"argv": FLAGGED}, wrapped):
        user_setup.kernelspec(**spec)
        assert (project.run(), project.run()) == (changed, {})
    (project.folder / "settings.sh").write_text("export MODE=two")
    assert project.run() == changed


@slow
def test_a_cached_run_starts_no_kernel(project, user_setup):
    starts = user_setup.profile / "starts"
    user_setup.write("ipython_config.py", f"open({str(starts)!r}, 'a').write('+')")
    project.write("--- step:a\nprint(1)").run()
    before = starts.read_text()
    assert (project.run(), starts.read_text()) == ({}, before)


@pytest.mark.parametrize(
    ("spec", "said"),
    [
        ({"argv": ["sh", "-c", "echo No such module >&2; exit 3"]}, "status 3 .* it said: No such module"),
        ({"argv": ["/absent/start"]}, "does not exist"),
        ({"argv": ["sh"], "language": "R"}, "is not a Python interpreter"),
        ({"argv": []}, "does not describe a kernel"),
    ],
)
def test_a_kernelspec_that_starts_no_kernel_is_refused(project, user_setup, spec, said):
    user_setup.kernelspec(**spec)
    with pytest.raises(UsageError, match=said):
        project.write("--- step:a\n1").run()


@slow
def test_a_wrapper_that_keeps_its_kernel_out_of_reach_is_refused(project, user_setup, monkeypatch):
    monkeypatch.setattr(wrapper, "_MAX_KERNEL_SECONDS", 0.5)
    user_setup.kernelspec(["sh", "-c", f"unset PYTHONSTARTUP; {HIDDEN}", "sh", "{connection_file}"])
    with pytest.raises(UsageError, match="does not run the PYTHONSTARTUP file"):
        project.write("--- step:a\n1").run()


@slow
def test_a_wrapper_that_fails_for_a_worker_fails_the_step(project, user_setup, start_method):
    script = '#!/bin/sh\n[ -e used ] && echo "No licence is free" && exit 1\ntouch used\nexec "$@"'
    user_setup.kernelspec([SCRIPT, *PLAIN_ARGV], {"start": script})
    project.write("--- step:a\n1").run(status="failed")
    error = project.record.steps[0].error
    assert error.code == "cannot-start"
    assert "No licence is free" in error.message


@pytest.mark.parametrize(
    ("command", "flags", "program"),
    [
        ("-m tool -f x", "", "-m tool -f x"),
        ("-X dev -Wignore -u tool.py -m", "-X dev -Wignore -u", "tool.py -m"),
        ("-Xfrozen_modules=off -Bmtool x", "-Xfrozen_modules=off -B", "-m tool x"),
        ("-OW error -c pass", "-OW error", "-c pass"),
    ],
)
def test_pythons_flags_are_told_from_its_program(command, flags, program):
    assert split_flags(command.split()) == (tuple(flags.split()), tuple(program.split()))
