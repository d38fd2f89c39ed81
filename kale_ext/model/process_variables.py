"""The environment variables that Python and native libraries read without `os.environ`.

No trace has them, so every cache key counts them.
"""

import re

SETTINGS = re.compile(r"PYTHON(HASHSEED|PATH|OPTIMIZE|UTF8|WARNINGS)|TZ|LANG|LC_\w+")
THREADS = re.compile(r"\w+_THREADS")


def is_process_variable(name: str) -> bool:
    return bool(SETTINGS.fullmatch(name) or THREADS.fullmatch(name))
