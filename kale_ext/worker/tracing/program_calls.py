"""Records what else the result of a safe program depends on, beyond the files that count for any code."""

import os
import re
import stat
from contextlib import suppress

from kale_ext.util.file_state import Aspect
from kale_ext.worker.tracing.recorder import Recorder
from kale_ext.worker.tracing.safe_programs import Program, is_safe_script
from kale_ext.worker.tracing.status import Activity

# What the C library and its like read as a program starts, and the devices that never give anything new
_CONSTANT = re.compile(
    r"/proc/(filesystems|mounts|self/(maps|mounts|mountinfo|cgroup|fd(/\d+)?)|sys/(kernel/ngroups_max|crypto/\w+))$"
    r"|/sys/(fs/(selinux|cgroup)|devices/system/cpu)|/dev(/(null|zero|tty|std(in|out|err)|(fd|pts)/\d+))?$"
)
_VOLATILE = re.compile(r"/(proc|sys|dev(?!/shm/))(/|$)")
_BINARY_OR_SYSTEM = re.compile(r"/(usr/)?lib\w*/|/etc/(ld\.so|nsswitch|passwd|localtime)|/usr/share/locale/")


def note_open(recorder: Recorder, program: Program, path: str, flags: int, by: int) -> None:
    """Note a file or a folder that a safe program opens."""
    if program.overwrites and flags & os.O_EXCL:
        recorder.allow_existing(path)
    if flags & os.O_ACCMODE == os.O_WRONLY:
        return
    if _note_system_file(recorder, path, "listing" if os.path.isdir(path) else "stat", by) and os.path.isfile(
        path
    ):
        if program.keeps_times:
            recorder.look(path, "stat", True, by)
        if program.is_shell and not _BINARY_OR_SYSTEM.match(path) and not is_safe_script(path):
            recorder.mark_uncacheable(f"runs {os.path.basename(path)}, whose result may differ each time")


def note_look(recorder: Recorder, program: Program, path: str, follow: bool, by: int) -> None:
    """Note a call such as `stat`. Unlike a library's, it counts even if the file is then overwritten."""
    is_file = False
    with suppress(OSError):
        is_file = stat.S_ISREG(os.stat(path).st_mode)
    aspect: Aspect = "stat" if is_file else "kind"
    if not _note_system_file(recorder, path, aspect, by):
        return
    if not program.overwrites and by == Activity.RUNNING:
        by = Activity.ASKING_STATUS if is_file else Activity.CHECKING_EXISTENCE
    recorder.look(path, aspect, follow, by)


def _note_system_file(recorder: Recorder, path: str, aspect: Aspect, by: int) -> bool:
    """Record a path that is left out for other code. Returns whether it is outside /proc, /sys and /dev."""
    if _CONSTANT.match(os.path.normpath(path)):
        return False
    if _VOLATILE.match(os.path.realpath(path)):
        recorder.mark_uncacheable(f"runs a program that reads {path}")
        return False
    recorder.read_for_program(path, aspect, by)
    return True
