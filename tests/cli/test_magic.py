"""`%kale restore` in a real kernel."""

import pytest

from support.restoring import new_kernel

pytestmark = pytest.mark.slow

NOTEBOOK = """
    ---
    %load_ext kale_ext
    %kale restore
    --- imports
    import time
    import pandas as pd
    --- functions
    def slow(value):
        time.sleep(0.15)
        return value
    def in_some_order(letters):
        return slow(list(set(letters)))
    --- parameters
    k = 1
    --- step:work
    with open("log.txt", "a") as log:
        log.write("x")
    result = int(slow(pd.Series([k]))[0])
    order = in_some_order("abcdefgh")
    k + 1
    --- step:later
    later = True
"""


def test_the_magic_asks_first_and_reuses_only_what_another_hash_seed_cannot_change(project):
    project.write(NOTEBOOK).run({"k": 4})
    log, command = project.folder / "log.txt", "%kale restore notebook.ipynb --to work -p k=4"

    with new_kernel(project.folder, hash_seed="random") as kernel:
        kernel.execute("%load_ext kale_ext")
        assert "Give it: %kale restore NOTEBOOK" in kernel.execute("%kale restore")[1]
        assert "add --yes" in kernel.execute(command)[1]
        _, declined = kernel.execute(command, answer="n")
        assert "step 'work'\n    appends to or changes log.txt\n" in declined
        assert log.read_text() == "x"

        reply, printed = kernel.execute(command, answer="y")

        assert reply["status"] == "ok"
        assert "Reused 1 statement," in printed
        assert "PYTHONHASHSEED=0" in printed
        assert kernel.value("(result, order == list(set('abcdefgh')), 'later' in dir())") == (4, True, False)
        assert (kernel.value("Out"), log.read_text()) == ({4: 5}, "xx")
        assert "Restart the kernel" in kernel.execute(command)[1]
