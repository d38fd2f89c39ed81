"""Where the repository's files and the installed command are."""

import sys
from pathlib import Path

TESTS = Path(__file__).parents[1]
PROJECT = TESTS.parent
KALE_EXT = str(Path(sys.executable).with_name("kale-ext"))
