"""Adapts diagnostics about included notebooks for the user of the notebook that is run."""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.document import Document

_OF_WHAT_IS_MISSING = ("undefined-name", "metric-not-written", "unknown-prev", "no-steps")


def as_seen_from_the_root(document: Document, diagnostics: Iterable[Diagnostic]) -> Iterator[Diagnostic]:
    """Name the included notebook in each diagnostic about one, and drop fixes to other files."""
    incomplete = any(reference.broken for reference in document.references)
    for found in diagnostics:
        if incomplete and found.code in _OF_WHAT_IS_MISSING:
            continue  # The notebook that could not be read may well supply it.
        if place := document.places.get(found.cell or ""):
            yield replace(found, message=f"{place.notebook}: {found.message}", fix=None)
        elif found.fix and found.fix.cell in document.places:
            yield replace(found, fix=None)
        else:
            yield found
