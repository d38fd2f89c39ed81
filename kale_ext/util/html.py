"""Cell outputs as HTML that needs no network. Markup in an output stays in a frame that runs no script."""

import re
from collections.abc import Iterable
from html import escape
from typing import Any

STYLE = """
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
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_MAX_TEXT = 200_000
_POLICY = "default-src 'none'; style-src 'unsafe-inline'; img-src data:; base-uri 'none'; form-action 'none'"
# The policy holds in frames too, but a browser may connect ahead for these before it asks the policy.
_CONNECTING = re.compile(r"<(?=(?:link|meta|i?frame|object|embed)\b)", re.IGNORECASE)


def page(title: str, body: Iterable[str], style: str = "") -> str:
    return (
        '<!DOCTYPE html>\n<html lang="en"><head><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width"><title>{escape(title)}</title>'
        f"<style>{STYLE}{style}</style></head>\n<body>{''.join(body)}</body></html>\n"
    )


def text_block(text: str, kind: str, most: int = _MAX_TEXT) -> str:
    text = re.sub(r"(?m)^[^\n]*\r(?=[^\n])", "", _COLOUR.sub("", text))  # A progress bar's earlier states
    if len(text) > most:
        text = f"{text[: most // 2]}\n[... the rest is in the log ...]\n{text[-most // 2 :]}"
    return f'<pre class="{escape(kind[:20])}">{escape(text)}</pre>'


def output_markup(output: dict[str, Any], most_text: int = _MAX_TEXT) -> str:
    """`output` is in nbformat's form."""
    if output["output_type"] == "stream":
        return text_block(output["text"], output["name"], most_text)
    if output["output_type"] == "error":
        return text_block("\n".join(output["traceback"]), "error", most_text)
    data = {kind: text for kind, text in output["data"].items() if isinstance(text, str)}
    for kind in filter(data.get, ("image/png", "image/jpeg", "image/gif")):
        described = escape(data.get("text/plain", "A picture")[:200])
        return f'<img alt="{described}" src="data:{kind};base64,{escape(data[kind])}">'
    for kind in filter(data.get, ("text/html", "image/svg+xml")):
        rows = data[kind].count("<tr")
        height = min(24 * rows + 60, 600) if rows else 400 if len(data[kind]) > 1000 else 80
        framed = escape(_FRAME_STYLE + _CONNECTING.sub("<inert-", data[kind]))
        return f'<iframe sandbox="" title="Output" style="height:{height}px" srcdoc="{framed}"></iframe>'
    return text_block(data.get("text/markdown") or data.get("text/plain", ""), "result", most_text)
