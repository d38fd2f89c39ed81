"""Runs a notebook's cells in this one process. Its last line of output lists the seconds that each took."""

import json
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    namespace: dict[str, object] = {}
    seconds = []
    for cell in json.loads(Path(sys.argv[1]).read_bytes())["cells"]:
        start = time.perf_counter()
        exec(cell["source"], namespace)
        seconds.append(time.perf_counter() - start)
    print(json.dumps(seconds))
