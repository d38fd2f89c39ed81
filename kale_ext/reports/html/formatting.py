"""Markup in which all is escaped unless it was made here.

A record may come from someone else and is not checked when it is read, so not even a number is trusted.
"""

from collections.abc import Iterable, Iterator
from html import escape


class Markup(str):
    """Safe to put in the page as it is."""


def tag(name: str, *children: object, **attributes: object) -> Markup:
    """`name` may end in classes, as in "td.number". None and False are left out, and iterables joined."""
    element, *classes = name.split(".")
    written = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else escape(str(value))}"'
        for key, value in ({"class": " ".join(filter(None, classes)) or None} | attributes).items()
        if value is not None and value is not False
    )
    return Markup(f"<{element}{written}>{_markup(children)}</{element}>")


def _markup(child: object) -> str:
    if isinstance(child, list | tuple | Iterator):
        return "".join(map(_markup, child))
    if child is None or child is False:
        return ""
    return child if isinstance(child, Markup) else escape(str(child))


def table(titles: Iterable[str], rows: Iterable[Iterable[object]], numbers: int = 0) -> Markup:
    """The first `numbers` columns are figures."""

    def row(cell: str, values: Iterable[object]) -> Markup:
        return tag("tr", (tag(f"{cell}.{'number' * (at < numbers)}", each) for at, each in enumerate(values)))

    return tag("table", tag("thead", row("th", titles)), tag("tbody", (row("td", each) for each in rows)))


def facts(pairs: Iterable[tuple[object, object]]) -> Markup:
    return tag("dl", ((tag("dt", name), tag("dd", value)) for name, value in pairs))


def with_code(text: str) -> list[object]:
    """Messages put commands between backticks."""
    return [tag("code", span) if number % 2 else span for number, span in enumerate(text.split("`"))]


def duration(seconds: float) -> str:
    if seconds >= 120:
        return f"{seconds / 60:.1f} min"
    if seconds >= 0.9995:
        return f"{seconds:.2f} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms" if seconds else "0"


def size(count: float) -> str:
    for unit, worth in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= worth:
            return f"{count / worth:.1f} {unit}"
    return f"{count:.0f} B"


def shortened(text: object, most: int) -> str:
    whole = str(text)
    return whole if len(whole) <= most else f"{whole[: most - 1]}…"
