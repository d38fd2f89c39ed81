"""docs/reference/diagnostics.md, which is written by hand, lists the codes that the source gives."""

import ast
import re

from support.paths import PROJECT

CODE = re.compile(r"[a-z]+(-[a-z]+)+")


def codes_in(source):
    """The codes of the diagnostics that a module makes.

    Where a module passes `Diagnostic` a variable, a code is also any call's first argument, or the value
    assigned to `code`, if it has the form of a code.
    """
    nodes = list(ast.walk(ast.parse(source)))
    calls = [node for node in nodes if isinstance(node, ast.Call) and node.args]
    given = [call.args[0] for call in calls if ast.unparse(call.func) == "Diagnostic"]
    codes = {each.value for each in given if isinstance(each, ast.Constant)}
    if all(isinstance(each, ast.Constant) for each in given):
        return codes
    values = [call.args[0] for call in calls]
    values += [
        part
        for node in nodes
        if isinstance(node, ast.Assign) and re.match(r"\(?code\b", ast.unparse(node.targets[0]))
        for part in ast.walk(node.value)
    ]
    texts = {each.value for each in values if isinstance(each, ast.Constant) and isinstance(each.value, str)}
    return codes | set(filter(CODE.fullmatch, texts))


def test_the_page_lists_every_code_and_no_other():
    sources = [path.read_text(encoding="utf-8") for path in (PROJECT / "kale_ext").rglob("*.py")]
    in_source = {code for source in sources if "Diagnostic(" in source for code in codes_in(source)}
    page = (PROJECT / "docs/reference/diagnostics.md").read_text(encoding="utf-8")
    assert set(re.findall(r"^\| `([a-z-]+)` \|", page, re.MULTILINE)) == in_source
