"""Writes a syntax tree as text that Python 3.11 reads, whichever Python writes it."""

import ast
import re


def text_of(tree: ast.Module) -> str:
    """The module's source, indented by tabs. The tree is used up."""
    text = ast.unparse(_FormattedStrings().visit(tree))
    return re.sub(r"\n+((?:    )*)", lambda found: "\n" + "\t" * (len(found[1]) // 4), text).strip()


class _FormattedStrings(ast.NodeTransformer):
    """Spells each f-string out. From 3.12, `ast.unparse` may use its own quotes inside its braces."""

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        content = self._content(node)
        quotes = '"""' if '"' in content.replace('\\"', "") else '"'
        return ast.Name(f"f{quotes}{content}{quotes}")

    def _content(self, node: ast.expr) -> str:
        match node:
            case ast.JoinedStr():
                return "".join(map(self._content, node.values))
            case ast.FormattedValue():
                value = ast.unparse(self.visit(node.value))
                if isinstance(node.value, ast.Lambda | ast.Dict | ast.Set | ast.DictComp | ast.SetComp):
                    value = f"({value})"
                conversion = f"!{chr(node.conversion)}" if node.conversion > 0 else ""
                specification = f":{self._content(node.format_spec)}" if node.format_spec else ""
                return f"{{{value}{conversion}{specification}}}"
        assert isinstance(node, ast.Constant) and isinstance(node.value, str)
        escaped = node.value.encode("unicode_escape").decode().replace('"', '\\"')
        return escaped.replace("{", "{{").replace("}", "}}")
