"""Quantities and expressions, and what `check` says of bad ones."""

import random

import pytest

from kale_ext.resources.amounts import read_amount
from kale_ext.resources.quantities import AmountError, format_amount
from support.notebooks import plan_of


@pytest.mark.parametrize(
    ("name", "text", "resource", "value"),
    [
        ("memory", "2Gi", "memory", 2**31),
        ("memory", "1.5 GB", "memory", 1_500_000_000),
        ("mem", "512M", "memory", 512_000_000),
        ("Memory", "2gib", "memory", 2**31),
        ("memory", "2147483648", "memory", 2**31),
        ("memory", "1e9", "memory", 10**9),
        ("memory", "1E", "memory", 10**18),
        ("mem_mb", "1_000", "memory", 10**9),
        ("disk_mb", "2Gi", "disk", 2**31),
        ("cpu", "500m", "cpu", 0.5),
        ("cores", ".5", "cpu", 0.5),
        ("threads", "4", "cpu", 4),
        ("nvidia.com/gpu", "2", "gpu", 2),
        ("runtime", "90", "runtime", 90),
        ("runtime", "1h30m", "runtime", 5400),
        ("runtime", "1 hour 5 min", "runtime", 3900),
        ("runtime", "2d", "runtime", 172_800),
        ("runtime", "250ms", "runtime", 0.25),
        ("runtime", "1:30:00", "runtime", 5400),
        ("runtime", "1:30", "runtime", 90),
        ("runtime", "1-12:00:00", "runtime", 129_600),
        ("db", "1", "db", 1),
        ("partition", "a100-80gb", "partition", "a100-80gb"),
        ("tmpdir", "'/a b'", "tmpdir", "/a b"),
        # With 800 MB of input, on attempt 3, with 2 threads
        ("memory", "max(2*input.size_mb, 1000)", "memory", 1_600_000_000),
        ("memory", "2Gi*attempt", "memory", 3 * 2**31),
        ("memory", "min(input.size_mb + 1 GB, 1Ti)", "memory", 1_800_000_000),
        ("mem_gb", "ceil(input.size_gb) * threads", "memory", 2 * 10**9),
        ("runtime", "1h30m * 2**(attempt-1)", "runtime", 21_600),
        ("cpu", "100m*attempt", "cpu", 0.3),
        ("gpu", "attempt/2", "gpu", 2),
        ("db", "attempt-1", "db", 2),
    ],
)
def test_amounts(name, text, resource, value):
    amount = read_amount(name, text)
    assert (amount.resource, amount.value(800 * 10**6, 3, 2)) == (resource, value)


def test_a_small_bare_size_means_megabytes_only_on_the_command_line():
    assert read_amount("memory", "4000").value() == 4000
    assert read_amount("memory", "4000", on_command_line=True).value() == 4 * 10**9
    assert read_amount("memory", "2147483648", on_command_line=True).value() == 2**31


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("memory", "4gigs", "such as 512Mi"),
        ("memory", "1G 1M", "such as 512Mi"),
        ("memory", "max(1h, 2)", "such as 512Mi"),
        ("memory", "-1Gi", "negative"),
        ("memory", "1e999", "too large"),
        ("memory", "9**9**9**9", "too large"),
        ("memory", "1/(attempt-1)", "divides by zero"),
        ("memory", "(-1)**0.5", "no value"),
        ("memory", "2*input.sizemb", "did you mean 'input.size_mb'"),
        ("memory", "2^attempt", r"written \*\*"),
        ("memory", "max(1)", "two numbers"),
        ("memory", "open(1)", "none of min, max"),
        ("memory", "attempt.real.imag", "more than arithmetic"),
        ("memory", "-" * 40 + "1", "nested"),
        ("memory", "1+" * 200 + "1", "longer than"),
        ("cpu", "many", "such as 2, 0.5"),
        ("cpu", "2*threads", "itself follows"),
        ("gpu", "0.5", "whole number"),
        ("runtime", "1:75", "':'"),
    ],
)
def test_bad_amounts_name_their_fault(name, text, cause):
    with pytest.raises(AmountError, match=cause):
        read_amount(name, text)


@pytest.mark.parametrize(
    ("name", "text"),
    [("memory", "2Gi"), ("memory", "1.5GB"), ("memory", "1000Mi"), ("runtime", "1h30m"), ("cpu", "0.5")],
)
def test_messages_show_an_amount_as_it_was_written(name, text):
    assert format_amount(name, read_amount(name, text).value()) == text


@pytest.mark.filterwarnings("error")
def test_any_text_gives_an_amount_or_a_clear_error():
    tokens = (
        "0 1 25 .5 1e308 e Gi m h s : : - + * ** / // % ( ) ) , max( int( attempt input.size_mb _ . if ² '"
    )
    rng, read = random.Random(4), 0
    for _ in range(10_000):
        name = rng.choice(["cpu", "memory", "mem_mb", "runtime", "gpu", "db"])
        text = "".join(rng.choices([*tokens.split(), " ", "\0"], k=rng.randint(1, 6)))
        try:
            value = read_amount(name, text).value(rng.choice([0, 10**9]), rng.randint(1, 3))
        except AmountError:
            continue
        read += 1
        assert name == "db" if isinstance(value, str) else 0 <= value <= 10**24, (name, text)
    assert read > 200


def test_check_reports_bad_amounts_with_their_cells():
    text = "--- step:a limit:memory:4gigs\n1\n--- step:b limit:memory:512\n2"
    found = plan_of(text, steps_defaults=["limit:runtime:soon"]).diagnostics
    assert [(each.code, each.severity, each.cell) for each in found] == [
        ("invalid-tag", "error", None),
        ("invalid-tag", "error", "c0"),
        ("invalid-tag", "warning", "c1"),
    ]
    assert "means bytes" in found[2].message


def test_check_reports_texts_that_disagree_in_a_group():
    text = "--- step:a group:g limit:tmpdir:/a\n1\n--- step:b group:g limit:tmpdir:/b\n2"
    (found,) = plan_of(text).diagnostics
    assert (found.severity, found.cell) == ("error", "c1")
    assert "tmpdir '/a' and '/b'" in found.message
    assert plan_of(text.replace("b group:g", "b group:h")).diagnostics == ()
