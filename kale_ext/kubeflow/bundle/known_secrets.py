"""The secrets that are known when a notebook is compiled, and the check that its code has none of them."""

import os
from collections.abc import Iterator
from pathlib import Path

from kale_ext.kubeflow.compiler.secret_parameters import secret_defaults, secrets_in, without_secret_defaults
from kale_ext.masking.credential_search import holds_credentials, is_unusual
from kale_ext.masking.sources import dotenv_files, dotenv_values, is_secret_value, looks_random, small_file
from kale_ext.model.diagnostic import Diagnostic
from kale_ext.model.errors import UsageError
from kale_ext.model.plan import CodeSpan, Plan

_REMEDY = "Make it a parameter, or read it from a variable that a 'secret:NAME:KEY:ENV' tag sets."


class KnownSecrets:
    """The values of secret parameters, environment variables and `.env` files.

    Only unusual values are looked for: a password such as "postgres" is also a word that code may have.
    """

    def __init__(self, plan: Plan, folder: Path) -> None:
        self._plan = plan
        self._defaults = {
            text: name for name, value in secret_defaults(plan).items() for text in secrets_in(name, value)
        }
        self.cells = {each.cell for each in plan.parameters if each.name in self._defaults.values()}
        """The cells that give a parameter a secret default."""
        self._sources = {text: f"the secret parameter '{name}'" for text, name in self._defaults.items()}
        """By value that is surely a secret, where it comes from."""
        self.values: set[str] = set()
        """Those values, and the long ones of `.env` files."""
        for name, value in os.environ.items():
            if any(secrets_in(name, value)) and is_secret_value(name, value, is_used=False):
                self._sources[value] = f"the environment variable {name}"
        for file in dotenv_files(folder):
            for name, value in dotenv_values(small_file(file)):
                if not is_secret_value(name, value, is_used=True):
                    continue
                if any(secrets_in(name, value)) or looks_random(value):
                    self._sources[value] = f"{name} in {file.name}"
                elif len(value) >= 16 and is_unusual(value) and "/" not in value:
                    self.values.add(value)
        self._sources = {value: source for value, source in self._sources.items() if is_unusual(value)}
        self.values.update(self._sources)

    def check_code(self) -> Iterator[Diagnostic]:
        """Raise UsageError if code that goes into the package has a known secret in it.

        Gives a warning for code with what only looks like one.
        """
        for part in self._plan.parts:
            history = "\n".join(part.inputs_above)
            if name := next((name for text, name in self._defaults.items() if text in history), None):
                raise UsageError(
                    f"'{part.step}' reads the source of earlier cells, which would bring the secret default "
                    f"of '{name}' into the package. Make the default empty, and give the value with -p."
                )
        for span in self._packed_code():
            if source := next((self._sources[text] for text in self._sources if text in span.source), None):
                raise UsageError(
                    f"Cell {span.cell} has the value of {source} in its code, which anyone who sees the "
                    f"pipeline could read. {_REMEDY}"
                )
            if holds_credentials("cell.py", span.source.encode(errors="replace")):
                message = "This code seems to hold a password or a key, and the package holds the code."
                yield Diagnostic("secret-in-code", "warning", message, _REMEDY, span.cell)

    def default_notes(self) -> Iterator[Diagnostic]:
        """A note for each default that is left out of the package. It has no line, which would be shown."""
        for parameter in self._plan.parameters:
            if parameter.name in self._defaults.values():
                message = f"The default of '{parameter.name}' is a secret, so the package does not hold it."
                remedy = (
                    "'kale-ext submit' gives it to the run. A run started in another way must be given it."
                )
                yield Diagnostic("secret-default", "note", message, remedy, parameter.cell)

    def _packed_code(self) -> Iterator[CodeSpan]:
        yield from (each.span for each in without_secret_defaults(self._plan))
        yield from (span for part in self._plan.parts for span in part.code_spans)
