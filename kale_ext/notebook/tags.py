"""The tag language: what one cell's tags say.

A new tag for a step's option needs its syntax in `_SYNTAX`, a case in `_read_option`, and a field of
`StepOptions` whose default is None. `edits/tag_edits.py` must list its prefix, so that the tag goes when its
cell stops being a step.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from kale_ext.model.diagnostic import Diagnostic, Fix, Severity, nearest, offer, tag_fix
from kale_ext.model.document import Role, Secret, StepOptions
from kale_ext.resources.amounts import MEGABYTE, read_amount
from kale_ext.resources.names import MEMORY, kind_of, resource_of, unit_in
from kale_ext.resources.quantities import EXAMPLES, AmountError, is_number, seconds_in

_ROLES: dict[str, Role] = {
    "imports": "imports",
    "functions": "functions",
    "pipeline-parameters": "parameters",
    "parameters": "parameters",
    "pipeline-metrics": "metrics",
    "skip": "skip",
    "skip-execution": "skip",
}
"""The role that each tag without a colon gives."""
_RAISES = "raises-exception"
_SYNTAX = {
    "step": "step:NAME",
    "block": "block:NAME",
    "prev": "prev:NAME",
    "notebook": "notebook:NAME",
    "limit": "limit:RESOURCE:AMOUNT",
    "image": "image:REF",
    "label": "label:KEY:VALUE",
    "annotation": "annotation:KEY:VALUE",
    "secret": "secret:NAME:KEY:ENV",
    "cache": "cache:enabled, cache:disabled, or an age such as cache:30m or cache:1h30m",
    "report": "report:enabled or report:disabled",
    "retry": "retry:N",
    "group": "group:NAME",
    "effects": "effects:independent or effects:ordered",
}
"""Each prefix that takes a value, with the form that a message shows."""
_SWITCH = {"enabled": True, "disabled": False}
_INDEPENDENT = {"independent": True, "ordered": False}
# Other tools' tags that look like misspellings of ours.
_OTHER_TOOLS_TAGS = re.compile(r"injected-parameters|skip[-_](?!exec).+|.+[-_]skip")
_STEP_NAME = re.compile(r"\w[\w .-]*")


@dataclass(slots=True)
class Tags:
    """What one cell's tags say, and what is wrong with them."""

    role: Role | None = None
    """None if no tag gives a role, so that the cell joins the one above."""
    step: str | None = None
    """The name of the step, or of the reference."""
    prev: list[str] = field(default_factory=list)
    options: StepOptions = field(default_factory=StepOptions)
    diagnostics: list[Diagnostic] = field(default_factory=list)
    may_raise: bool = False
    for_cells_below: "Tags | None" = None
    """What the other tags of a `skip-execution` cell say, if they give a role: the cells below have it."""


def tags_of(cell: dict[str, Any]) -> list[str]:
    """The tags in a normalized cell's metadata. Anything that is no string is ignored."""
    tags = cell["metadata"].get("tags")
    return [tag for tag in (tags if isinstance(tags, list) else [tags]) if isinstance(tag, str)]


def split_tag(tag: str) -> tuple[str, str | None]:
    """A tag's prefix, and what follows the colon if it has one.

    Case and surrounding spaces do not matter in a prefix.
    """
    prefix, colon, rest = tag.partition(":")
    return prefix.strip().lower(), rest.strip() if colon else None


def read_tags(texts: Iterable[str], cell: str | None) -> Tags:
    """Read one cell's tags. `cell` is its id, for the diagnostics, or None for tags in the settings."""
    tags = Tags()
    claims: dict[tuple[Role, str | None], str] = {}  # Each role and name that is asked for, with its tag
    is_executed = True

    def report(code: str, severity: Severity, message: str, remedy: str, fix: Fix | None = None) -> None:
        tags.diagnostics.append(Diagnostic(code, severity, message, remedy, cell, 1 if cell else None, fix))

    for text in texts:
        prefix, after = split_tag(text)
        colon = after is not None
        rest = after or ""
        if not colon and prefix == _RAISES:
            tags.may_raise = True
        elif not colon and prefix == "skip-execution":
            is_executed = False
        elif not colon and prefix in _ROLES:
            claims[_ROLES[prefix], None] = text
        elif not colon or prefix not in _SYNTAX:
            if meant := _near_miss(prefix, colon):
                message = f"The tag '{text}' is ignored."
                remedy = f"{offer(meant)}If another tool uses it, leave it."
                report("tag-near-miss", "warning", message, remedy, tag_fix(cell, text, meant + rest))
        elif prefix in ("step", "block", "prev", "notebook") and not rest:
            continue  # Kale's sidebar leaves these behind when a tag is cleared.
        elif prefix in ("step", "block") and rest in _ROLES and rest not in ("parameters", "skip-execution"):
            claims[_ROLES[rest], None] = text  # Kale reads `block:imports` as `imports`.
        elif prefix in ("step", "block", "notebook"):
            kind: Role = "notebook" if prefix == "notebook" else "step"
            claims[kind, rest] = text
            if not _STEP_NAME.fullmatch(rest):
                plain = re.sub(r"\W+", "_", rest).strip("_")
                remedy = "Use letters, digits, '_', '-', '.' and spaces."
                report(
                    "invalid-tag",
                    "error",
                    f"'{rest}' cannot be the name of a {kind}.",
                    remedy,
                    tag_fix(cell, text, f"{kind}:{plain}") if plain else None,
                )
        elif prefix == "prev":
            tags.prev.append(rest)
        elif option := _read_option(prefix, rest):
            tags.options = option.with_defaults_from(tags.options)
            for fault in _amount_faults(option.limits):
                report("invalid-tag", *fault)
        else:
            report(
                "invalid-tag",
                "error",
                f"The tag '{text}' is malformed.",
                f"Write {_SYNTAX[prefix]}.",
                tag_fix(cell, text),
            )

    if ("skip", None) in claims:
        return Tags(role="skip")
    if len(claims) > 1:
        listed = " and ".join(f"'{text}'" for text in claims.values())
        report(
            "conflicting-tags",
            "error",
            f"This cell is tagged {listed}.",
            "Keep one of these tags.",
            tag_fix(cell, list(claims.values())[-1]),
        )
    if claims:
        tags.role, tags.step = next(iter(claims))
    if is_executed:
        return tags
    if tags.role in (None, "notebook"):
        return Tags(role="skip")
    return Tags(role="skip", diagnostics=tags.diagnostics, for_cells_below=tags)


def _amount_faults(limits: dict[str, str]) -> Iterator[tuple[Severity, str, str]]:
    """The severity, message and remedy for each limit whose amount is wrong or doubtful."""
    for name, text in limits.items():
        subject = f"The {name} limit, {text!r},"
        resource = resource_of(name)
        try:
            read_amount(name, text)
        except AmountError as error:
            if error.has_examples:
                remedy = "Arithmetic on input.size_mb, attempt and threads will do too."
            else:
                examples = EXAMPLES[kind_of(resource)]
                remedy = f"Write one such as {examples}, or arithmetic on input.size_mb, attempt and threads."
            yield "error", f"{subject} {error}.", remedy
        else:
            if resource == MEMORY and not unit_in(name) and is_number(text) and 0 < float(text) < MEGABYTE:
                yield "warning", f"{subject} has no unit, so it means bytes.", f"Write {text}MB or {text}Gi."


def _near_miss(prefix: str, has_colon: bool) -> str | None:
    """The tag or the prefix that an unknown one seems to be a misspelling of, if any."""
    if _OTHER_TOOLS_TAGS.fullmatch(prefix):
        return None
    if has_colon:
        return nearest(f"{prefix}:", (f"{known}:" for known in _SYNTAX))
    if run_on := re.fullmatch(r"(step|block|prev)[ =;]+(\w.*)", prefix):
        return f"{run_on[1]}:{run_on[2]}"
    if re.fullmatch(r"effects?[ =;_-]+independent|independent([ _-]effects?)?", prefix):
        return "effects:independent"
    return nearest(prefix, (*_ROLES, _RAISES))


def _read_option(prefix: str, rest: str) -> StepOptions | None:
    """The option that a tag sets. None if the tag is malformed."""
    key, colon, value = (part.strip() for part in rest.partition(":"))
    match prefix:
        case "limit" if key and value:
            return StepOptions(limits={key.lower(): value})
        case "label" if key and colon:
            return StepOptions(labels={key: value})
        case "annotation" if key and colon:
            return StepOptions(annotations={key: value})
        case "secret":
            parts = [part.strip() for part in rest.split(":")]
            if len(parts) == 3 and all(parts):
                return StepOptions(secrets=(Secret(*parts),))
        case "image":
            return StepOptions(image=rest or None)
        case "cache" if rest.lower() in _SWITCH:
            return StepOptions(cache=_SWITCH[rest.lower()])
        case "cache" if seconds_in(rest):
            return StepOptions(cache=True, cache_age=rest)
        case "report" if rest.lower() in _SWITCH:
            return StepOptions(report=_SWITCH[rest.lower()])
        case "retry" if re.fullmatch(r"[0-9]{1,4}", rest):
            return StepOptions(retries=int(rest))
        case "effects" if rest.lower() in _INDEPENDENT:
            return StepOptions(independent_effects=_INDEPENDENT[rest.lower()])
        case "group" if rest:
            return StepOptions(group=rest)
    return None
