"""Steps run in ipykernel's own kernel. Each notebook here is also run by nbclient."""

import pytest

from kale_ext.model.plan import CodeSpan
from kale_ext.worker.cell_filenames import cell_filename, cell_of, with_cells_named
from support.kernels import PLAIN_ARGV, printed_as_in_a_kernel
from support.programs import require_package

slow = pytest.mark.slow

NOTEBOOKS = {
    "identity": (
        """
        --- step:a
        import sys, ipykernel.ipkernel, ipykernel.zmqshell
        print(type(get_ipython()) is ipykernel.zmqshell.ZMQInteractiveShell)
        print("IPKernelApp" in get_ipython().config)
        print(type(get_ipython().kernel) is ipykernel.ipkernel.IPythonKernel, sys.argv[0][-21:], sys.argv[1])
        """,
        "True\nTrue\nTrue ipykernel_launcher.py -f",
    ),
    "history": (
        """
        --- step:a
        6 * 7
        ---
        %precision 2
        --- step:b
        print(_1, Out[1], __, In[1], _ii, len(In))
        ---
        %history 1
        """,
        "42'%.2f'42 42 42 6 * 7 6 * 7 4\n6 * 7",
    ),
    "task between cells": (
        """
        --- step:a
        import asyncio
        got = []
        async def fetch():
            for n in range(3):
                await asyncio.sleep(0)
                got.append(n)
        asyncio.ensure_future(fetch())
        print(got)
        --- step:b
        print(got, await asyncio.sleep(0.01, "awaited"))
        """,
        "[]\n[0, 1, 2] awaited",
    ),
    "running loop": (
        """
        --- step:a
        import asyncio
        print(get_ipython().kernel.io_loop.asyncio_loop is asyncio.get_running_loop())
        """,
        "True",
    ),
    "nested loop": (
        """
        --- step:a
        import asyncio, nest_asyncio
        nest_asyncio.apply()
        print(asyncio.run(asyncio.sleep(0.01, 1)))
        ---
        print(asyncio.run(asyncio.sleep(0, 2)), await asyncio.sleep(0, 3))
        """,
        "1\n2 3",
    ),
    "context variable": (
        """
        --- step:a
        import decimal
        decimal.setcontext(decimal.Context(prec=3))
        ---
        print(decimal.Decimal(1) / 3)
        """,
        "0.333",
    ),
    "store": (
        """
        --- step:a
        kept = [1]
        %store kept
        print(get_ipython().db["autorestore/kept"])
        """,
        "Stored 'kept' (list)\n[1]",
    ),
    "input": (
        """
        --- step:a
        try:
            input()
        except Exception as error:
            print(type(error).__name__)
        """,
        "StdinNotImplementedError",
    ),
}


@slow
@pytest.mark.parametrize("name", NOTEBOOKS)
def test_a_notebook_shows_what_it_shows_in_a_kernel(project, user_setup, name):
    text, expected = NOTEBOOKS[name]
    if "nest_asyncio" in text:
        require_package("nest_asyncio")
    assert printed_as_in_a_kernel(project.write(text)) == expected


@slow
def test_startup_code_runs_in_order_and_before_the_notebooks_imports(project, user_setup, start_method):
    user_setup.write(
        "startup/10-first.py", "import os, sys\nos.environ['SEEN'] = str('numpy' in sys.modules)"
    )
    user_setup.write("startup/20-second.ipy", "%precision 1\nos.environ['SEEN'] += ' file'")
    user_setup.write(
        "ipython_config.py", "c.InteractiveShellApp.exec_lines = [\"os.environ['SEEN'] += ' line'\"]"
    )
    project.write("--- imports\nimport os, numpy\n--- step:a\nprint(os.environ['SEEN'])\n--- step:b\n1 / 3")
    assert printed_as_in_a_kernel(project) == "False file line\n0.3"


@slow
def test_config_can_choose_the_kernels_class_and_its_results(project, user_setup):
    source = """
from ipykernel.ipkernel import IPythonKernel
class Loud(IPythonKernel):
    async def do_execute(self, code, *arguments, **options):
        return await super().do_execute(code.replace("quiet", "LOUD"), *arguments, **options)
c.IPKernelApp.kernel_class = Loud
"""
    user_setup.write("ipython_kernel_config.py", source)
    user_setup.kernelspec([*PLAIN_ARGV, "--InteractiveShell.ast_node_interactivity=all"])
    assert printed_as_in_a_kernel(project.write("--- step:a\n'quiet'\n2")) == "'LOUD'2"


@slow
@pytest.mark.parametrize("name", ["startup/new.py", "ipython_kernel_config.py", "named.py"])
def test_a_new_or_edited_startup_file_reruns_the_steps(project, user_setup, name):
    user_setup.write(
        "ipython_config.py", f"c.InteractiveShellApp.exec_files = ['{user_setup.profile}/named.py']"
    )
    project.write("--- step:a\nprint(1 / 4)").run()
    for text in ("pass", "1"):
        assert project.run() == {}
        user_setup.write(name, text)
        assert project.run() == {"a": "a startup or config file of IPython changed"}


@slow
@pytest.mark.parametrize(
    ("name", "startup"),
    [("value.txt", "exec(open('value.txt').read())"), ("value.py", "from value import LIMIT")],
)
def test_what_startup_code_binds_is_usable_and_what_it_reads_counts(project, user_setup, name, startup):
    user_setup.write("startup/limit.py", f"{startup}\nopen('started.log', 'a').write('+')")
    project.write(f"--- file:{name}\nLIMIT = 1\n--- step:a\nprint(LIMIT)\n--- step:b\nprint(LIMIT + 1)")
    assert printed_as_in_a_kernel(project) == "1\n2"
    assert project.run() == {}
    (project.folder / name).write_text("LIMIT = 10")
    project.run()
    assert project.printed == "10\n11"


@slow
def test_numbas_disk_cache_is_used_until_the_cell_changes(project, user_setup):
    require_package("numba")
    project.write("""
        --- step:a
        from numba import njit
        FACTOR = 2
        @njit(cache=True)
        def scale(x):
            return x * FACTOR
        ---
        print(scale(2), len(scale.stats.cache_hits))
        """).run()
    assert project.printed == "4 0"
    project.edit("scale(2)", "scale(3)")
    project.run()
    assert project.printed == "6 1"
    project.edit("FACTOR = 2", "FACTOR = 5")
    project.run()
    assert project.printed == "15 0"


@pytest.mark.parametrize("cell", ["c1", "lib/a.ipynb#c2"])
def test_a_file_name_tells_its_cell_and_looks_like_a_kernels(cell):
    name = cell_filename(CodeSpan(cell, "x = 1"))
    assert name.split("/")[-2].startswith("ipykernel_")
    assert name != cell_filename(CodeSpan(cell, "x = 2"))
    assert (cell_of(name), with_cells_named(name)) == (cell, f"<cell {cell}>")


def test_the_first_releases_file_names_still_tell_their_cell():
    assert [cell_of(name) for name in ("<cell c1>", "<string>", "/a/<cell c1>")] == ["c1", None, None]
