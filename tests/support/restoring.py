"""A real kernel that is restored as the sidebar does it, or through the magic."""

import ast
import os
from contextlib import contextmanager

from jupyter_client.manager import start_new_kernel

from kale_ext import Pipeline

TIMEOUT = 120


class Kernel:
    """`printed` has what each cell of the last restore printed, by cell id."""

    def __init__(self, manager, client):
        self.manager = manager
        self.client = client
        self.printed = {}

    def execute(self, code, answer=None, on_text=lambda text: None, **options):
        """Run code, and return the reply and what it printed. `answer` is given to `input`."""
        texts = []

        def note(message):
            if message["msg_type"] == "stream":
                texts.append(message["content"]["text"])
                on_text(texts[-1])

        def reply_to(request):
            self.client.input(answer)

        reply = self.client.execute_interactive(
            code,
            output_hook=note,
            stdin_hook=reply_to,
            allow_stdin=answer is not None,
            stop_on_error=False,
            timeout=TIMEOUT,
            **options,
        )
        return reply["content"], "".join(texts)

    def _evaluated(self, expression):
        reply, _ = self.execute("", silent=True, user_expressions={"value": expression})
        found = reply["user_expressions"]["value"]
        assert found["status"] == "ok", found["evalue"]
        return found["data"]

    def value(self, expression):
        """The value of an expression, which must be a literal."""
        return ast.literal_eval(ast.literal_eval(self._evaluated(f"repr({expression})")["text/plain"]))

    def restore(self, path, parameters=None, **options):
        """Plan a restore and carry it out. Returns its outcome."""
        return self.carry_out(Pipeline.open(path).plan_restore(parameters, **options))

    def carry_out(self, restore, on_text=lambda text: None):
        reply, _ = self.execute(restore.begin, silent=True)
        if reply["status"] != "ok":
            return {"status": "refused", "message": reply["evalue"]}
        self.printed = {}
        for cell in restore.cells:
            reply, self.printed[cell.id] = self.execute(cell.source, on_text=on_text)
            if reply["status"] != "ok" and not cell.may_raise:
                break
        return self._evaluated(restore.end)["application/json"]


@contextmanager
def new_kernel(folder, hash_seed="0"):
    manager, client = start_new_kernel(cwd=str(folder), env={**os.environ, "PYTHONHASHSEED": hash_seed})
    try:
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
