"""Reads exceptions back from text: a pod's log, or a message in which joblib or scikit-learn wraps one."""

import builtins
import re
from dataclasses import replace

from kale_ext.diagnosis.evidence.models import ErrorSummary
from kale_ext.util.traceback_summary import calls_of

TRACEBACK_START = "Traceback (most recent call last):"
_FRAME = re.compile(r'^ +File "(.*)", line (\d+)(?:, in (.*))?', re.MULTILINE)
_HEADLINE = re.compile(r"^((?:[\w<>]+\.)*[A-Za-z_]\w*)(?:: ?(.*)|$)", re.MULTILINE | re.DOTALL)
_EXCEPTION_MESSAGE = re.compile(r"(?:[\w.]+\.)?(\w+(?:Error|Exception)): (.*)", re.DOTALL)
_END = re.compile(
    r'\n(?:\nThe above exception|\nDuring handling|"""|-{20}'
    # Kubeflow's launcher and Argo's executor write to the same log.
    r'|[IWEF]\d{4} \d\d:|time="?\d{4}-|Error: exit status)'
)
_OWN = re.compile(r'File "<cell .*\n +(?:.*: )?(?:raise|assert) .*\n(?:    .*\n)*\Z')
_CHAINED = ("The above exception was the direct cause", "During handling of the above exception")


def last_chain(text: str) -> list[ErrorSummary]:
    """The last traceback's exception, and those that Python printed as leading to it, outermost first."""
    errors: list[ErrorSummary] = []
    incidental = False
    blocks = text.split(TRACEBACK_START)[1:]
    for block in reversed(blocks):
        if errors and not any(link in block for link in _CHAINED):
            break
        incidental |= bool(errors) and _CHAINED[1] in block
        if error := _read(block):
            errors.append(replace(error, incidental=incidental))
    return errors


def with_wrapped(errors: list[ErrorSummary]) -> tuple[ErrorSummary, ...]:
    """The errors, each followed by the exceptions of any traceback that its text quotes."""
    unwrapped: list[ErrorSummary] = []
    for error in errors:
        unwrapped.append(replace(error, text=error.text.partition(TRACEBACK_START)[0].strip(' \n"')))
        inner = last_chain(error.text)
        unwrapped += (replace(each, incidental=each.incidental or error.incidental) for each in inner)
    return tuple(unwrapped)


def from_message(message: str) -> ErrorSummary:
    """The exception in a line such as "KeyError: 'a'", for a failure of which only the message is left."""
    found = _EXCEPTION_MESSAGE.match(message)
    return ErrorSummary(_classes(found[1]), found[2]) if found else ErrorSummary((), message)


def _read(block: str) -> ErrorSummary | None:
    if not (headline := _HEADLINE.search(block)):
        return None
    frames = _FRAME.findall(block[: headline.start()])
    own = tuple((file[6:-1], int(line)) for file, line, _ in frames if file.startswith("<cell "))
    calls = calls_of((file, function) for file, _, function in frames)
    text = _END.split(headline[2] or "")[0].strip()[:4000]
    facts = {"calls": calls} | ({"own": "yes"} if _OWN.search(block[: headline.start()]) else {})
    return ErrorSummary(_classes(headline[1].rpartition(".")[2]), text, own, facts)


def _classes(name: str) -> tuple[str, ...]:
    """The class's name, followed by those of its bases if it is built in."""
    known = getattr(builtins, name, None)
    return tuple(kind.__name__ for kind in known.__mro__[:-2]) if isinstance(known, type) else (name,)
