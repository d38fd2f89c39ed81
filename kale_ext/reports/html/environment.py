"""How jinja2 is set up for the page's templates."""

import re
from collections.abc import Iterator
from functools import cache

from jinja2 import Environment, PackageLoader, StrictUndefined
from jinja2.ext import Extension
from jinja2.lexer import TOKEN_DATA, Token, TokenStream

from kale_ext.reports.html import formatting

_LINE_BREAK_BESIDE_TAG = re.compile(r"(?:\A|(?<=>))\n\s*|\n\s*(?=<|\Z)")
_LINE_BREAK = re.compile(r"\n\s*")


class _JoinLines(Extension):
    """Keeps the templates' own line breaks and indentation out of the page.

    A browser would show them between inline elements, and they would double the size of a long listing.
    As in JSX, a line break beside an HTML or jinja tag is dropped, and one between words or attributes
    becomes a space. Values are not touched.
    """

    def filter_stream(self, stream: TokenStream) -> Iterator[Token]:
        for token in stream:
            if token.type == TOKEN_DATA:
                text = _LINE_BREAK_BESIDE_TAG.sub("", token.value)
                yield Token(token.lineno, TOKEN_DATA, _LINE_BREAK.sub(" ", text))
            else:
                yield token


@cache
def template_environment() -> Environment:
    """The environment, in which every value is escaped and an unknown name is an error.

    A record may come from someone else and is not checked when it is read, so not even a number is
    trusted. The `safe` filter is only for markup from `util/html.py`, which does its own escaping.
    """
    environment = Environment(
        loader=PackageLoader("kale_ext.reports.html"),
        autoescape=True,
        undefined=StrictUndefined,
        extensions=[_JoinLines],
        auto_reload=False,
    )
    environment.filters.update(
        duration=formatting.duration,
        first_line=formatting.first_line,
        percent=formatting.percent,
        shortened=formatting.shortened,
        size=formatting.size,
    )
    return environment
