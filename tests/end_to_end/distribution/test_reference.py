"""The parts of docs/reference/ that docs/generate.py writes."""

import runpy

import pytest

from support.paths import PROJECT

DOCS = PROJECT / "docs"


@pytest.fixture(scope="module")
def generator():
    return runpy.run_path(str(DOCS / "generate.py"))


@pytest.fixture(scope="module")
def pages():
    return {page.name: page.read_text(encoding="utf-8") for page in (DOCS / "reference").glob("*.md")}


def test_the_generated_text_is_current(generator, pages, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    stale = [name for name, text in pages.items() if generator["regenerated"](text) != text]
    assert stale == [], "run `make docs`"


def test_each_generated_part_stands_on_one_page(generator, pages):
    used = [match[2] for text in pages.values() for match in generator["GENERATED"].finditer(text)]
    assert sorted(used) == sorted(generator["SECTIONS"])


def test_only_the_marked_part_of_a_page_is_replaced(generator):
    page = "above\n<!-- generated: run-options -->\nold\n<!-- end of generated text -->\nbelow\n"
    lines = generator["regenerated"](page).splitlines()
    assert (lines[0], lines[-1]) == ("above", "below")
    assert "old" not in lines
    assert any(line.startswith("| `engine` | `'local'` |") for line in lines)


def test_text_from_the_code_does_not_become_markup(generator):
    cell = generator["prose"]("<b> a|b\n*.csv __del__ `<x> *`")
    assert generator["table"](["A"], [[cell]]).endswith(r"| \<b> a\|b \*.csv \_\_del\_\_ `<x> *` |")
