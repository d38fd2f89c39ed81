"""Which version of each step a run was of, so that an editor can tell what has been edited since."""

from collections.abc import Iterable

from kale_ext.model.document import Document
from kale_ext.model.plan import Step
from kale_ext.store.blobs import digest_of


def source_digests(document: Document, steps: Iterable[Step]) -> dict[str, str]:
    """By step. All else that runs is under "(setup)"."""
    sources = {cell.id: cell.source.strip() for cell in document.cells}
    cells = {step.name: step.cells for step in steps}
    cells["(setup)"] = tuple(cell.id for cell in document.cells if not cell.step and cell.role != "skip")
    texts = {name: "\0".join(filter(None, map(sources.get, ids))) for name, ids in cells.items()}
    return {name: digest_of(text.encode(errors="replace"))[:12] for name, text in texts.items()}
