"""No writer replaces other work, unless it is forced to."""

import json
import os
import shutil

import pytest

from kale_ext import Pipeline, UsageError
from kale_ext.cli.main import main
from kale_ext.output_file import FileKind, OutputFile, starts_with
from support.notebooks import write_notebook
from support.sweeping import search, space

NOTEBOOK = "--- pipeline-parameters\nx = 1\n--- step:a\nloss = x + 1\n--- pipeline-metrics\nprint(loss)"
GREETING = FileKind("a greeting", starts_with(rb"hello"))


@pytest.fixture
def notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep = search(space("x", "int", min=1, max=1))
    return write_notebook(tmp_path, NOTEBOOK, "nb.ipynb", pipeline_name="nb", katib_metadata=sweep)


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "name", "other"),
    [
        ("run nb.ipynb --output data.csv", "data.csv", "a,b\n1,2\n"),
        ("split nb.ipynb -o util.py", "util.py", "def f():\n    return 1\n"),
        ("report nb.ipynb -o index.html", "index.html", "<!DOCTYPE html>\n<html><title>Mine</title>"),
        ("sweep nb.ipynb --csv data.csv", "data.csv", "Status,name\nopen,Ada\n"),
        ("compile nb.ipynb -o .", "nb.pipeline.yaml", "pipelineInfo:\n  name: mine\n"),
        (
            "katib submit nb.ipynb -n --manifest mine.yaml",
            "mine.yaml",
            "apiVersion: kubeflow.org/v1beta1\nkind: Experiment\nmetadata:\n  name: mine\n",
        ),
    ],
)
def test_each_writer_replaces_its_own_output_and_other_files_only_by_force(
    notebook, capsys, command, name, other
):
    if command.startswith("report"):
        Pipeline.open(notebook).run()
    file, runs = notebook.with_name(name), Pipeline.open(notebook).runs()
    file.write_text(other)
    assert main(command.split()) == 2
    assert "--force" in capsys.readouterr().err
    assert (file.read_text(), Pipeline.open(notebook).runs()) == (other, runs)
    assert not notebook.with_name("nb.pipeline.py").exists()
    assert main([*command.split(), "--force"]) == 0
    assert file.read_text() != other
    edit(notebook, "x + 1", "x + 2")
    assert main(command.split()) == 0


@pytest.mark.parametrize("command", ["compile nb.ipynb -o .", "--nb nb.ipynb --output_path ."])
def test_compiling_keeps_a_script_of_the_users(notebook, command):
    script = notebook.with_name("nb.pipeline.py")
    script.write_text("from kfp import dsl\n")
    assert (main(command.split()), script.read_text()) == (2, "from kfp import dsl\n")


@pytest.mark.parametrize("name", ["copy.ipynb", "copy.py"])
def test_a_tagged_copy_is_replaced_until_someone_works_on_it(notebook, name):
    copy = notebook.with_name(name)
    Pipeline.open(notebook).save(copy)
    edit(notebook, "x + 1", "x + 2")
    Pipeline.open(notebook).save(copy)
    for old, new in [("x + 2", "x + 3"), ("step:a", "step:b")]:
        edit(copy, old, new)
        with pytest.raises(UsageError, match="--force"):
            Pipeline.open(notebook).save(copy)
        assert new in copy.read_text()
        Pipeline.open(notebook).save(copy, force=True)


@pytest.mark.parametrize("name", ["theirs.ipynb", "theirs.py"])
def test_another_notebook_is_kept_also_if_split_wrote_it(notebook, name):
    theirs = write_notebook(notebook.parent, "--- step:b\ny = 2", "original.ipynb")
    Pipeline.open(theirs).save(name)
    for target in (theirs, name):
        with pytest.raises(UsageError, match="--force"):
            Pipeline.open(notebook).save(target)
    with pytest.raises(UsageError, match="--force"):
        Pipeline.open(notebook).prepare(output=theirs)


def test_the_notebook_itself_and_a_plain_copy_of_it_are_replaced(notebook):
    shutil.copy(notebook, "copy.ipynb")
    for target in (notebook, "copy.ipynb"):
        Pipeline.open(notebook).split().save(target)
    assert "kale_ext_copy" not in notebook.read_text()


def test_edits_made_since_the_notebook_was_opened_are_kept(notebook):
    pipeline, unsaved = Pipeline.open(notebook), json.loads(notebook.read_text())
    edit(notebook, "x + 1", "x + 2")
    for write in (lambda: pipeline.split().save(notebook), lambda: pipeline.prepare(output=notebook)):
        with pytest.raises(UsageError, match="not as it was read"):
            write()
    Pipeline.open(notebook, content=unsaved).save(notebook)  # Here the caller means to change it.
    assert "x + 1" in notebook.read_text()


def test_unsaved_content_does_not_make_its_path_a_notebook(notebook):
    data = notebook.with_name("data.csv")
    data.write_text("a,b\n")
    with pytest.raises(UsageError, match="--force"):
        Pipeline.open(data, content=json.loads(notebook.read_text())).save(data)


@pytest.mark.slow
def test_a_file_that_the_run_itself_makes_is_kept(tmp_path):
    notebook = write_notebook(tmp_path, "--- step:a\nwith open('out.csv', 'w') as f: f.write('a,b')")
    record = Pipeline.open(notebook).run(output=tmp_path / "out.csv")
    assert (record.status, (tmp_path / "out.csv").read_text()) == ("failed", "a,b")
    [aside] = tmp_path.glob(".kale/runs/*/out.ipynb")
    assert str(aside) in record.error.message


def test_an_empty_file_is_replaced_and_keeps_its_permissions(tmp_path):
    file = tmp_path / "made-by-mktemp"
    file.touch(0o600)
    OutputFile(file, GREETING).write(b"hello")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"hello", 0o600)


def test_a_write_protected_file_is_kept(tmp_path):
    file = tmp_path / "final"
    file.write_text("hello")
    file.chmod(0o444)
    with pytest.raises(UsageError, match="write-protected"):
        OutputFile(file, GREETING).write(b"hello again")


def test_a_link_is_judged_by_its_target_and_stays_a_link(tmp_path):
    target, link = tmp_path / "data", tmp_path / "link"
    target.write_text("data")
    link.symlink_to(target)
    with pytest.raises(UsageError, match="is not a greeting"):
        OutputFile(link, GREETING).write(b"hello")
    OutputFile(link, GREETING, force=True).write(b"hello")
    assert (link.is_symlink(), target.read_text()) == (True, "hello")
    OutputFile(link, GREETING, follows_link=False).write(b"hello again")
    assert (link.is_symlink(), target.read_text()) == (False, "hello")


def test_force_replaces_no_folder_pipe_or_standard_output(tmp_path, capfd):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "loop").symlink_to("loop")
    for name in (".", "pipe", "loop", "pipe/below", "/dev/stdout", "a\0b"):
        with pytest.raises(UsageError):
            OutputFile(tmp_path / name, GREETING, force=True).check()
