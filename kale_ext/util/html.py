"""Turns cell outputs into HTML that needs no network, for the report of a run and that of a pod.

Markup in an output stays in a frame that runs no script. Pods have no jinja2, so this module uses only
the standard library, and escapes all text itself.
"""

import re
from collections.abc import Iterable
from html import escape
from typing import Any

_PAGE_STYLE = """
body { font: 14px/1.5 system-ui, sans-serif; max-width: 70rem; margin: 1.5rem auto; padding: 0 1rem;
  color: #1f2328; background: #fff }
pre { font: 13px/1.4 ui-monospace, monospace; margin: .4rem 0; padding: .4rem .7rem; white-space: pre-wrap;
  overflow-wrap: anywhere }
.code { background: #f3f5f7; border-left: 3px solid #8c959f; margin-top: 1.2rem }
.stderr { background: #fff8e5 } .error { background: #ffebe9 }
img { max-width: 100% } iframe { width: 100%; border: 0; resize: vertical }
"""
_FRAME_STYLE = (
    "<style>body{font:13px system-ui,sans-serif;margin:4px}table{border-collapse:collapse;border:0}"
    "td,th{padding:3px 8px;border:0;border-bottom:1px solid #ddd;text-align:right}</style>"
)
_COLOUR_CODE = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
# Text before a carriage return, such as a progress bar's earlier states
_OVERWRITTEN_TEXT = re.compile(r"(?m)^[^\n]*\r(?=[^\n])")
_MAX_TEXT_LENGTH = 200_000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
# The policy holds in frames too, but a browser may connect ahead for these before it asks the policy.
_CONNECTING_TAG = re.compile(r"<(?=(?:link|meta|i?frame|object|embed)\b)", re.IGNORECASE)


def page(title: str, body: Iterable[str], style: str = "") -> str:
    """A whole HTML document, whose policy forbids scripts and requests.

    `title` is text. `body` is markup and `style` is CSS, and neither is escaped.
    """
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
        f"<style>{_PAGE_STYLE}{style}</style></head>\n<body>{''.join(body)}</body></html>\n"
    )


def text_block(text: str, css_class: str, max_length: int = _MAX_TEXT_LENGTH) -> str:
    """A `<pre>` element with the text as a terminal would leave it. A long text loses its middle."""
    text = _OVERWRITTEN_TEXT.sub("", _COLOUR_CODE.sub("", text))
    if len(text) > max_length:
        text = f"{text[: max_length // 2]}\n[... the rest is in the log ...]\n{text[-max_length // 2 :]}"
    return f'<pre class="{escape(css_class[:20])}">{escape(text)}</pre>'


def output_markup(output: dict[str, Any], max_text_length: int = _MAX_TEXT_LENGTH) -> str:
    """The markup for an nbformat output: its image if it has one, else its HTML or SVG, else its text."""
    if output["output_type"] == "stream":
        return text_block(output["text"], output["name"], max_text_length)
    if output["output_type"] == "error":
        return text_block("\n".join(output["traceback"]), "error", max_text_length)
    data = {mime_type: text for mime_type, text in output["data"].items() if isinstance(text, str)}
    for mime_type in ("image/png", "image/jpeg", "image/gif"):
        if encoded := data.get(mime_type):
            description = escape(data.get("text/plain", "A picture")[:200])
            return f'<img alt="{description}" src="data:{mime_type};base64,{escape(encoded)}">'
    if markup := data.get("text/html") or data.get("image/svg+xml"):
        return _sandboxed_frame(markup)
    return text_block(data.get("text/markdown") or data.get("text/plain", ""), "result", max_text_length)


def _sandboxed_frame(markup: str) -> str:
    content = escape(_FRAME_STYLE + _CONNECTING_TAG.sub("<inert-", markup))
    height = _frame_height(markup)
    return f'<iframe sandbox="" title="Output" style="height:{height}px" srcdoc="{content}"></iframe>'


def _frame_height(markup: str) -> int:
    """A guess at the height in pixels. Without a script, a frame cannot be fitted to its content."""
    if table_rows := markup.count("<tr"):
        return min(24 * table_rows + 60, 600)
    return 400 if len(markup) > 1000 else 80
