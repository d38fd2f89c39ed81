"""The clocks and the process's id, without the wrappers that tell of the notebook's use of them.

The cache calls these very often, and must not be misled by a clock that the notebook has frozen.
"""

import os
import time
from collections.abc import Callable
from inspect import unwrap

perf_counter: Callable[[], float] = unwrap(time.perf_counter)
process_time: Callable[[], float] = unwrap(time.process_time)
thread_time: Callable[[], float] = unwrap(time.thread_time)
getpid: Callable[[], int] = unwrap(os.getpid)
