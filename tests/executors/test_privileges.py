import sys

import pytest

from kale_ext.executors.kernel import Kernel
from kale_ext.executors.privileges import kernel_for


@pytest.mark.parametrize(
    ("code", "watch"),
    [
        ("!sudo make install", "privileged"),
        ("import subprocess\nsubprocess.run(['mount', 'data'])", "privileged"),
        ("amount = ping = 1", None),
    ],
)
def test_notebook_that_names_a_privileged_program_keeps_its_privileges(pipeline_of, monkeypatch, code, watch):
    monkeypatch.delenv("KALE_EXT_WATCH", raising=False)
    plan = pipeline_of(f"--- step:a\n{code}").plan
    assert kernel_for(plan, Kernel(sys.executable)).variables.get("KALE_EXT_WATCH") == watch
