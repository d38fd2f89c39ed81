"""Chooses the variables of which a part records an excerpt or the value, and makes each safe to store."""

import json
from collections.abc import Mapping, Sized
from contextlib import suppress
from time import thread_time

from kale_ext.masking.forms import as_bytes
from kale_ext.masking.names import HIDDEN, is_secret, masked_parameter, passwords_in
from kale_ext.masking.secrets import Secrets
from kale_ext.model.manifest import Manifest
from kale_ext.model.plain_values import plain
from kale_ext.model.task import Task
from kale_ext.model.value_preview import Excerpt
from kale_ext.worker.previews.excerpts import excerpt_of

MAX_VALUES = 50
MAX_CELL_LENGTH = 80
MAX_TEXT_LENGTH = 500
_MAX_CPU_SECONDS = 0.1


def excerpts_for(
    task: Task, manifest: Manifest, variables: Mapping[str, object], secrets: Secrets
) -> dict[str, Excerpt]:
    """An excerpt of each variable that a successful part gave or took; first those that later parts read.

    Only what the store has anyway, or lacks only for its size, gets one. Anything else may be a password.
    """
    if manifest.failure or manifest.missing_input:
        return {}
    state = task.state.copy()
    state.extend([manifest], {})
    used = dict.fromkeys((*manifest.names, *manifest.read_names))
    names = [name for name in used if name in variables and name in state.writers and state.names.get(name)]
    names.sort(key=lambda name: name not in task.part.saves)
    excerpts = {}
    deadline = thread_time() + _MAX_CPU_SECONDS
    for name in names[:MAX_VALUES]:
        if thread_time() < deadline and not state.unpicklable_segments([name]):
            try:
                excerpts[name] = safe_to_store(excerpt_of(variables[name], is_secret(name)), secrets)
            except KeyboardInterrupt:
                raise
            except BaseException:  # No excerpt is worth a step. A panic in Polars is no `Exception`.
                continue
    return excerpts


def parameters_for(
    task: Task, manifest: Manifest, variables: Mapping[str, object], secrets: Secrets
) -> dict[str, object]:
    """The values that a part gave to computed parameters, if they are short and JSON can hold them."""
    if manifest.failure or manifest.missing_input or not any(span.executed for span in task.part.code_spans):
        return {}
    found: dict[str, object] = {}
    for name in filter(variables.__contains__, task.part.rebinds):
        with suppress(Exception):  # As for an excerpt
            value = variables[name]
            if isinstance(value, Sized) and len(value) > MAX_TEXT_LENGTH:
                continue
            text = json.dumps(plain(value), allow_nan=False)
            if len(text) <= MAX_TEXT_LENGTH:
                value = json.loads(text)
                is_hidden = (manifest.has_secret and isinstance(value, str | list | dict)) or secrets.masked(
                    value
                ) != value
                found[name] = HIDDEN if is_hidden else masked_parameter(name, value)
    return found


def safe_to_store(excerpt: Excerpt, secrets: Secrets) -> Excerpt:
    """Hide each of the excerpt's texts that holds a secret, and only then cut the long ones."""

    def has_secret(text: str) -> bool:
        return bool(secrets.within(as_bytes(text))) or any(passwords_in(text)) or "PRIVATE KEY-----" in text

    lists = [excerpt.columns, excerpt.dtypes, excerpt.index, *excerpt.rows]
    is_suspect = has_secret("\n".join(text for texts in lists for text in texts))
    for texts in lists:
        texts[:] = (
            HIDDEN if is_suspect and has_secret(text) else _cut(text, MAX_CELL_LENGTH) for text in texts
        )
    if excerpt.text:
        excerpt.text = HIDDEN if has_secret(excerpt.text) else _cut(excerpt.text, MAX_TEXT_LENGTH)
    return excerpt


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
