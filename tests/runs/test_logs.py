"""Reading a run's logs from files that the test writes as a worker would."""

import json

import pytest

from kale_ext.masking.holes import Source
from kale_ext.masking.secrets import Secrets
from kale_ext.model.resources import Estimate
from kale_ext.model.run import RunRecord, StepRecord
from kale_ext.runs.estimates import seconds_left
from kale_ext.runs.logs import attempt_reader
from kale_ext.runs.logs.attempt_reader import AttemptReader
from kale_ext.runs.logs.run_reader import RunLogReader
from kale_ext.store.attempt import Attempt
from kale_ext.store.log_fingerprints import add_fingerprints
from kale_ext.store.logs import size_of
from kale_ext.util.terminal_text import cut_to_width

TOKEN = "q7Zk29XbLm40PvTs81Wd"


def append(attempt, data, stream="stdout"):
    attempt.folder.mkdir(exist_ok=True)
    with attempt.log(stream).open("ab") as log:
        log.write(data.encode() if isinstance(data, str) else data)


def mark(attempt, cell, **content):
    sizes = {stream: size_of(attempt.log(stream)) for stream in ("stdout", "stderr")}
    with attempt.outputs_file.open("a") as marks:
        print(json.dumps({"cell": cell, **sizes, **content}), file=marks)


def texts(lines):
    return [line.text for line in lines]


@pytest.fixture
def attempt(tmp_path):
    return Attempt(tmp_path)


@pytest.fixture
def reader(attempt):
    return AttemptReader(attempt, Secrets(attempt.folder, {}, "key"))


@pytest.mark.parametrize("bytewise", [False, True])
@pytest.mark.parametrize(
    ("printed", "lines"),
    [
        ("a\n\nb", ["a", "", "b"]),
        ("a\r\nb\r\n", ["a", "b"]),
        ("\r 1%\r 50%\r100%\nnext\n", ["100%", "next"]),
        ("1/2\r2/2\r", ["2/2"]),
        ("\rbar\r   \rafter\n", ["after"]),
        ("\x1b[2J\x1b[1;31mred\x1b[0m\x1b]0;title\x07\x1b(B\x1bc!\n", ["red!"]),
        ("spin |\b/\b-\n", ["spin -"]),
        ("größe\t日本\n", ["größe\t日本"]),
    ],
)
def test_lines_are_plain_however_the_bytes_arrive(attempt, reader, printed, lines, bytewise):
    found = []
    for piece in [bytes([byte]) for byte in printed.encode()] if bytewise else [printed]:
        append(attempt, piece)
        found += reader.read()
    assert texts([*found, *reader.read(is_last=True)]) == lines


def test_an_inner_bar_adds_no_lines(attempt, reader):
    append(attempt, "\router 0\n\rinner 1\x1b[A\n\rinner 2\x1b[A")
    assert (texts(reader.read()), reader.peek()) == ([], "inner 2")
    append(attempt, "\router 1\n")
    assert texts(reader.read()) == ["outer 1"]


def test_the_streams_are_in_order_and_a_cell_ends_its_last_line(attempt, reader):
    mark(attempt, "c1")
    append(attempt, "warning\n", "stderr")
    mark(attempt, "c1")
    append(attempt, "no break")
    mark(attempt, "c2")
    append(attempt, "next\n")
    expected = [("stderr", "warning", "c1"), ("stdout", "no break", "c1"), ("stdout", "next", "c2")]
    assert list(reader.read()) == expected


def test_the_freed_middle_of_a_huge_log_is_one_notice(attempt, reader):
    append(attempt, b"first\ncut" + bytes(3_000_000) + b"last\n")
    assert texts(reader.read()) == ["first", "cut", "[3,000,000 bytes are left out here.]", "last"]


def test_a_line_longer_than_a_chunk_loses_nothing(attempt, reader):
    append(attempt, "x" * 3_500_000 + "\nend\n")
    assert "".join(texts(reader.read())) == "x" * 3_500_000 + "end"


def test_a_plain_log_gets_a_bar_now_and_then_and_a_stalled_line_once(attempt, reader, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(attempt_reader, "monotonic", lambda: clock[0])

    def after(seconds, printed=""):
        append(attempt, printed)
        clock[0] += seconds
        return texts([*reader.read(), *reader.overdue()])

    reported = [text for number in range(1, 21) for text in after(1, f"\r{number}/20")]
    assert (reported, after(0, "\n")) == (["3/20", "7/20", "15/20"], ["20/20"])
    assert [after(0, "Loading..."), after(9), after(9), after(0, "ok\n")] == [[], ["Loading..."], [], ["ok"]]


def test_a_secret_that_only_the_worker_knows_is_masked_even_in_halves(attempt, reader):
    known = Secrets(attempt.folder, {}, "key")
    known.add(TOKEN, Source("environment", "API_TOKEN"))
    known.add("first line of it\nsecond line of it", Source("environment", "PASSWORD"))
    add_fingerprints(attempt.folder, known)
    append(attempt, f"second line of it\nurl?t={TOKEN[:15]}...\ntoken {TOKEN[:9]}")
    assert (texts(reader.read()), reader.peek()) == (["[secret]", "url?t=[secret]"], "token ")
    append(attempt, f"{TOKEN[9:]} sent\n")
    assert texts(reader.read()) == ["token [secret] sent"]
    assert TOKEN[:8] not in (attempt.folder / "fingerprints.jsonl").read_text()


class Run:
    """A running run with the one step `b`."""

    def __init__(self, folder):
        self.folder = folder
        self.record = RunRecord("id", "nb.ipynb", "local", "", steps=[StepRecord("b", "running")])
        self.reader = RunLogReader(folder, Secrets(folder, {}))

    def attempt(self, name, printed):
        append(attempt := Attempt(self.folder / name), printed)
        self.record.steps[0].logs = [name]
        return attempt

    def new_lines(self):
        return [(line.attempt, line.text) for line in self.reader.read(self.record)]


def test_a_step_that_runs_ahead_shows_only_its_last_line_until_its_turn(tmp_path):
    run = Run(tmp_path)
    dropped = run.attempt("002-b", "wrong guess\n")
    assert (run.new_lines(), run.reader.last_lines(run.record)) == ([], {"b": "wrong guess"})
    dropped.withdrawn_file.touch()
    run.attempt("002-b.2", "right\n").turn_file.touch()
    assert (run.new_lines(), run.new_lines()) == ([(1, "right")], [])


@pytest.mark.parametrize(("is_withdrawn", "again"), [(True, [(1, "two")]), (False, [(2, "one"), (2, "two")])])
def test_only_a_retry_repeats_lines(tmp_path, is_withdrawn, again):
    run = Run(tmp_path)
    first = run.attempt("002-b", "one\n")
    first.turn_file.touch()
    assert run.new_lines() == [(1, "one")]
    if is_withdrawn:
        first.withdrawn_file.touch()
    run.attempt("002-b.2", "one\ntwo\n").turn_file.touch()
    assert run.new_lines() == again


def test_the_time_left_follows_the_steps():
    estimate = Estimate(40, {}, steps={"a": 30, "b": 10})
    assert seconds_left(estimate, {"a": 5}, ()) == 35
    assert seconds_left(estimate, {"a": 90}, ()) == seconds_left(estimate, {}, {"a"}) == 10
    side_by_side = Estimate(30, {}, steps={"a": 30, "b": 10})
    assert seconds_left(side_by_side, {"a": 10}, {"b"}) == 20


def test_wide_characters_and_tabs_count_for_their_width():
    assert [cut_to_width(text, 5) for text in ("日本語", "a\tb", "abc")] == ["日本", "a    ", "abc"]
