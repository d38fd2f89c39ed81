import re
from pathlib import Path

import pytest

from kale_ext.worker.tracing.call_table import numbered

HEADERS = {"x86_64": "x86_64-linux-gnu/asm/unistd_64.h", "aarch64": "asm-generic/unistd.h"}


@pytest.mark.parametrize("machine", HEADERS)
def test_numbers_are_those_of_the_kernels_headers(machine):
    header = Path("/usr/include", HEADERS[machine])
    if not header.exists():
        pytest.skip("needs Linux's headers")
    defined = re.findall(r"#define __NR(?:3264)?_(\w+)\s+(\d+)", header.read_text())
    theirs = {int(number): name.replace("newfstatat", "fstatat") for name, number in defined}
    ours = {number: name.replace("newfstatat", "fstatat") for number, name in numbered(machine).items()}
    # The headers may be older than the newest calls.
    assert {number: name for number, name in ours.items() if number < 440}.items() <= theirs.items()
