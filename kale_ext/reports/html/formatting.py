"""Figures and long texts as the page shows them. The templates have these functions as filters."""


def duration(seconds: float) -> str:
    """A time in minutes, seconds or milliseconds, whichever suits its length."""
    if seconds >= 120:
        return f"{seconds / 60:.1f} min"
    if seconds >= 0.9995:  # Anything longer would round to "1000 ms".
        return f"{seconds:.2f} s"
    if seconds >= 0.001:
        return f"{seconds * 1000:.0f} ms"
    return "<1 ms" if seconds else "0"


def size(count: float) -> str:
    """A number of bytes in decimal units."""
    for unit, factor in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= factor:
            return f"{count / factor:.1f} {unit}"
    return f"{count:.0f} B"


def percent(fraction: float, decimals: int = 0) -> str:
    return f"{fraction:.{decimals}%}"


def shortened(value: object, max_length: int) -> str:
    """The value as text, cut off with an ellipsis if it is longer than `max_length`."""
    text = str(value)
    return text if len(text) <= max_length else f"{text[: max_length - 1]}…"


def first_line(source: str) -> str:
    """The start of a statement's source, with an ellipsis if more follows."""
    first, *more = source.splitlines() or [""]
    return shortened(f"{first} …" if more else first, 100)
