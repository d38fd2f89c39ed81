"""What the commands that run steps have in common."""

import signal
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kale_ext.cli.assignments import assignments
from kale_ext.runs.options import RunOptions


def run_options(arguments: Namespace) -> RunOptions:
    return RunOptions(
        cache=not arguments.no_cache,
        kernel=arguments.kernel,
        workers=arguments.jobs,
        resources=assignments(arguments.resources, "--resources", "memory=8Gi"),
        default_resources=assignments(arguments.default_resources, "--default-resources", "memory=1Gi"),
        resource_scopes=assignments(arguments.resource_scopes, "--resource-scopes", "db=global"),
        scheduler=arguments.scheduler,
        store=arguments.store,
    )


@contextmanager
def on_interrupt(cancel: Callable[[], None]) -> Iterator[None]:
    signals = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    # Under nohup the hang-up stays ignored.
    heeded = [
        number for number in signals if number == signal.SIGINT or signal.getsignal(number) != signal.SIG_IGN
    ]
    before = {number: signal.signal(number, lambda *_: cancel()) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
