"""Flags that take NAME=VALUE."""

from kale_ext.model.errors import UsageError


def assignments(texts: list[str], flag: str, example: str) -> dict[str, str]:
    assigned = {}
    for text in texts:
        name, equals, value = text.partition("=")
        if not equals or not name.strip():
            raise UsageError(f"{flag} takes NAME=VALUE, as in {flag} {example}; '{text}' is not that.")
        assigned[name.strip()] = value
    return assigned
