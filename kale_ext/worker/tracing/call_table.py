"""The system calls that the monitor is told of, with their numbers on x86-64 and on AArch64."""

from typing import NamedTuple

ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
"""By machine, the number by which the kernel names its architecture to a filter."""

UNWATCHED_RANDOM = 3
"""The flags of a `getrandom` call that the monitor is not told of: GRND_NONBLOCK and GRND_RANDOM.

The worker's `os.urandom` has them, as it reports its callers itself, and may be called for every row.
"""


class Call(NamedTuple):
    """One system call."""

    x86_64: int
    aarch64: int | None
    action: str
    """What the call does. `SystemCalls` has a method of this name."""
    arguments: str = ""
    """A letter for each argument: `d` a descriptor, `p` a path from the descriptor before it, `f` flags of
    the `AT_` kind, `v` a value that the action needs, and `-` anything else."""
    follows: bool = True
    """Whether a link at the end of the path is followed, unless the flags say otherwise."""


CALLS = {
    "open": Call(2, None, "open", "pv"),
    "openat": Call(257, 56, "open", "dpv"),
    "openat2": Call(437, 437, "open_how", "dpv"),
    "creat": Call(85, None, "open_new", "p"),
    "stat": Call(4, None, "stat", "p"),
    "lstat": Call(6, None, "stat", "p", follows=False),
    "newfstatat": Call(262, 79, "stat", "dp-f"),
    "statx": Call(332, 291, "stat", "dpf"),
    "access": Call(21, None, "access", "p"),
    "faccessat": Call(269, 48, "access", "dp"),
    "faccessat2": Call(439, 439, "access", "dp-f"),
    "readlink": Call(89, None, "access", "p", follows=False),
    "readlinkat": Call(267, 78, "access", "dp", follows=False),
    "mkdir": Call(83, None, "create", "p"),
    "mkdirat": Call(258, 34, "create", "dp"),
    "mknod": Call(133, None, "create", "p"),
    "mknodat": Call(259, 33, "create", "dp"),
    "link": Call(86, None, "link", "pp"),
    "linkat": Call(265, 37, "link", "dpdp"),
    "symlink": Call(88, None, "symlink", "-p"),
    "symlinkat": Call(266, 36, "symlink", "-dp"),
    "rmdir": Call(84, None, "remove", "p"),
    "unlink": Call(87, None, "remove", "p"),
    "unlinkat": Call(263, 35, "remove", "dp"),
    "rename": Call(82, None, "rename", "pp"),
    "renameat": Call(264, 38, "rename", "dpdp"),
    "renameat2": Call(316, 276, "rename", "dpdp"),
    "truncate": Call(76, 45, "truncate", "p"),
    "chmod": Call(90, None, "set_status", "p"),
    "fchmod": Call(91, 52, "set_status", "d"),
    "fchmodat": Call(268, 53, "set_status", "dp"),
    "fchmodat2": Call(452, 452, "set_status", "dp-f"),
    "chown": Call(92, None, "set_status", "p"),
    "fchown": Call(93, 55, "set_status", "d"),
    "lchown": Call(94, None, "set_status", "p", follows=False),
    "fchownat": Call(260, 54, "set_status", "dp--f"),
    "utime": Call(132, None, "set_status", "p"),
    "utimes": Call(235, None, "set_status", "p"),
    "futimesat": Call(261, None, "set_status", "dp"),
    "utimensat": Call(280, 88, "set_status", "dp-f"),
    "setxattr": Call(188, 5, "set_status", "p"),
    "lsetxattr": Call(189, 6, "set_status", "p", follows=False),
    "fsetxattr": Call(190, 7, "set_status", "d"),
    "setxattrat": Call(463, 463, "set_status", "dpf"),
    "removexattr": Call(197, 14, "set_status", "p"),
    "lremovexattr": Call(198, 15, "set_status", "p", follows=False),
    "fremovexattr": Call(199, 16, "set_status", "d"),
    "removexattrat": Call(466, 466, "set_status", "dpf"),
    "flock": Call(73, 32, "lock", "d"),
    "fcntl": Call(72, 25, "lock", "d"),
    "execve": Call(59, 221, "execute", "pv"),
    "execveat": Call(322, 281, "execute", "dpv"),
    "connect": Call(42, 203, "connect", "-vv"),
    "bind": Call(49, 200, "bind", "-vv"),
    "sendto": Call(44, 206, "connect", "----vv"),
    "sendmsg": Call(46, 211, "send_message", "-v"),
    "sendmmsg": Call(307, 269, "send_message", "-v"),
    "kill": Call(62, 129, "signal", "vv"),
    "tkill": Call(200, 130, "signal", "vv"),
    "tgkill": Call(234, 131, "signal", "v-v"),
    "rt_sigqueueinfo": Call(129, 138, "signal", "vv"),
    "pidfd_send_signal": Call(424, 424, "signal_by_descriptor", "vv"),
    "rt_sigaction": Call(13, 134, "handle_child_signal", "-v"),
    "getrandom": Call(318, 278, "get_random", "-vv"),
    "io_uring_setup": Call(425, 425, "set_up_ring"),
}


def numbered(machine: str) -> dict[int, str]:
    """The names of the calls that a machine has, by their numbers."""
    numbers = {name: getattr(call, machine) for name, call in CALLS.items()}
    return {number: name for name, number in numbers.items() if number is not None}
