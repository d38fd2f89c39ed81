"""Secrets are found in a notebook or a `.env` file of any encoding."""

import pytest

from kale_ext import Pipeline
from support.notebooks import write_notebook

NOTEBOOK = """
--- step:connect secret:vault:key:HANDLE
import os
print(os.environ["HANDLE"], "-".join(["from", "the", "file"]))
1 / 0
"""


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_secrets_are_known_whatever_the_encoding(tmp_path, monkeypatch, encoding):
    monkeypatch.setenv("HANDLE", "from-the-vault")
    path = write_notebook(tmp_path, NOTEBOOK)
    path.write_text(path.read_text(), encoding)
    (tmp_path / ".env").write_bytes("DB_PASSWORD=from-the-file\r\n".encode(encoding))
    pipeline = Pipeline.open(path)
    assert "ZeroDivisionError" in pipeline.run().steps[0].error.message
    evidence = tmp_path / "evidence"
    pipeline.collect(evidence)
    text = "".join(file.read_text() for file in evidence.rglob("*") if file.is_file())
    assert "[secret] [secret]" in text
    assert "from-the-" not in text
