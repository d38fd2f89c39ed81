"""`--verbose`, and Kale's `--debug`."""

import io
import json
import logging

import pytest

from kale_ext.cli.command_table import COMMANDS
from kale_ext.cli.main import main, parse_arguments
from kale_ext.cli.terminal import Terminal
from kale_ext.cli.verbose import showing_logs
from support.kfp_server import isolate, kfp_server
from support.notebooks import write_notebook

NOTEBOOK = "--- pipeline-parameters\npassword = ''\n--- step:a\nx = len(password)"
MORE_WORDS = {"cancel": " RUN", "lineage": " NAME", "collect": " -o DIR", "get": " NAME", "debug": " STEP"}
COMMAND_LINES = [
    *(f"{name} nb{MORE_WORDS.get(name, '')}" for name in COMMANDS if name not in ("katib", "completion")),
    *(f"katib {name} NAME" for name in ("submit", "show", "series", "stop", "delete")),
    "katib list",
    "completion bash",
    "--nb nb",
]


@pytest.fixture
def notebook(tmp_path):
    return str(write_notebook(tmp_path, NOTEBOOK))


@pytest.mark.parametrize("line", COMMAND_LINES)
def test_every_command_takes_the_flag(line):
    assert [parse_arguments([*line.split(), *flag]).verbose for flag in ([], ["-v"], ["--verbose"])] == [
        False,
        True,
        True,
    ]


@pytest.mark.parametrize("flag", ["-v", "--verbose"])
def test_the_flag_may_come_first_in_kales_form(flag):
    assert parse_arguments([flag, "--nb", "nb"]).verbose


@pytest.mark.parametrize("flag", ["--v", "--ve", "--ver", "--vers"])
def test_abbreviations_keep_their_meaning(flag, capsys):
    for command in (["submit"], ["katib", "submit"]):
        for words in ([flag, "first"], [f"{flag}=first"]):
            arguments = parse_arguments([*command, "nb", *words])
            assert (arguments.version_name, arguments.verbose) == ("first", False)
    with pytest.raises(SystemExit):
        main([flag])
    assert capsys.readouterr().out.startswith("kale-ext 0.")


def test_logs_go_to_stderr_beside_the_json_and_only_for_that_command(notebook, capfd):
    assert main(["run", notebook, "-p", "password=s3cr3t", "--json", "-v"]) == 0
    out, errors = capfd.readouterr()
    assert json.loads(out)["status"] == "succeeded"
    assert " kale_ext.runs.run: " in errors
    assert "s3cr3t" not in errors

    assert main(["run", notebook]) == 0
    assert " kale_ext." not in capfd.readouterr().err


def test_an_error_gets_its_traceback_and_stays_the_last_line(tmp_path, capfd):
    words = ["check", str(tmp_path / "absent.ipynb"), "--json"]
    assert main(words) == 2
    plain = capfd.readouterr()
    assert main([*words, "-v"]) == 2
    verbose = capfd.readouterr()
    assert (verbose.out, plain.err.count("\n")) == (plain.out, 1)
    assert "Traceback (most recent call last)" in verbose.err
    assert verbose.err.endswith(plain.err)


@pytest.mark.parametrize(
    ("flags", "has_traceback"), [(["--debug"], False), (["-v"], True), (["--debug", "-v"], True)]
)
def test_each_request_is_shown_once_without_credentials(
    notebook, flags, has_traceback, tmp_path, monkeypatch, capfd
):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setenv("KF_PIPELINES_TOKEN", "s3cr3t")
    with kfp_server() as server:
        server.required_header = ("Cookie", "absent")
        assert main(["experiments", notebook, "--host", server.url, *flags]) == 1
    errors = capfd.readouterr().err
    assert errors.count(f"GET {server.url}") == len(server.requests) > 0
    assert ("Traceback" in errors) == has_traceback
    assert "s3cr3t" not in errors


class Screen(io.StringIO):
    """A stream that passes for a terminal."""

    def isatty(self):
        return True

    def lines(self):
        """What a terminal would show: each line from its last erasure on."""
        return [line.rpartition("\r\x1b[K")[2] for line in self.getvalue().split("\n")]


def test_a_log_line_goes_above_the_status_line(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "1")
    screen = Screen()
    terminal = Terminal(screen)
    with showing_logs(terminal, verbose=True, requests=False):
        terminal.set_status("[0/1] running a")
        logging.getLogger("kale_ext.runs").debug("Something happened")
    logged, status = screen.lines()
    assert (logged.partition(" ")[2], status) == ("kale_ext.runs: Something happened", "[0/1] running a")


def test_a_live_run_leaves_no_part_of_its_status_line(notebook, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    screen = Screen()
    monkeypatch.setattr("sys.stderr", screen)
    assert main(["run", notebook, "-v"]) == 0
    assert "[0/1] running a" in screen.getvalue()
    assert any("kale_ext.runs.run" in line for line in screen.lines())
    assert [line for line in screen.lines() if "/1] " in line] == []
