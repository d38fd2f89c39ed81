"""Writes proposed tags into a notebook. Code is never touched, and no tag is removed."""

from kale_ext.model.document import Proposal
from kale_ext.notebook.normalize import Json
from kale_ext.notebook.settings import METADATA_KEY
from kale_ext.notebook.tags import tags_of


def with_proposal(content: Json, proposal: Proposal) -> Json:
    """A copy of the notebook with the proposal's tags on its cells, and its metrics in the settings."""
    cells = [
        _tagged(cell, proposal.tags[cell["id"]]) if cell["id"] in proposal.tags else cell
        for cell in content["cells"]
    ]
    metadata = dict(content["metadata"])
    settings = metadata.get(METADATA_KEY) or {}
    if proposal.metrics and isinstance(settings, dict):
        metadata[METADATA_KEY] = {**settings, "metrics": list(proposal.metrics)}
    return {**content, "cells": cells, "metadata": metadata}


def _tagged(cell: Json, tag: str) -> Json:
    return {**cell, "metadata": {**cell["metadata"], "tags": [*tags_of(cell), tag]}}
