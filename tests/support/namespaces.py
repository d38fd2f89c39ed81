"""Stand-ins for separate machines: Linux namespaces, joined by virtual cables to one hub.

The namespaces have no names, and go when their processes do. The host's own network is never changed, and
none of the addresses here can be reached from it.
"""

import subprocess
from contextlib import ExitStack, contextmanager

import pytest

from support.programs import require_program

HUB = "10.213.0.1"


class Machine:
    """A network namespace and a mount namespace. `prefix` runs a command there, in the same folder."""

    def __init__(self, stack, address):
        command = ["unshare", "--net", "--mount", "sh", "-c", "echo ready; read line"]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        holder = stack.enter_context(subprocess.Popen(command, text=True, **pipes))
        if (said := holder.stdout.readline()) != "ready\n":
            pytest.skip(f"This machine allows no namespaces: {said.strip()}")
        self.pid, self.address = holder.pid, address
        enter = f'exec nsenter --target={self.pid} --net --mount env --chdir="$PWD" "$@"'
        self.prefix = ["sh", "-c", enter, "sh"]
        self.set_up("ip", "link", "set", "lo", "up")

    def set_up(self, *command):
        done = subprocess.run([*self.prefix, *map(str, command)], capture_output=True, text=True)
        if done.returncode:
            pytest.skip(f"This machine does not allow `{' '.join(map(str, command))}`: {done.stderr.strip()}")

    def hide(self, *folders):
        """Make these folders empty here."""
        for folder in folders:
            self.set_up("mount", "--no-mtab", "-t", "tmpfs", "tmpfs", folder)


@contextmanager
def separate_machines(count):
    """The hub and so many further machines. Each can reach the hub, and none can reach another."""
    for program in ("ip", "unshare", "nsenter", "mount"):
        require_program(program)
    with ExitStack() as stack:
        hub = Machine(stack, HUB)
        machines = [Machine(stack, f"10.213.0.{2 + number}") for number in range(count)]
        for number, machine in enumerate(machines):
            cable = f"cable{number}"
            hub.set_up(
                "ip", "link", "add", cable, "type", "veth", "peer", "name", "eth0", "netns", machine.pid
            )
            for one, device, other in ((hub, cable, machine), (machine, "eth0", hub)):
                one.set_up("ip", "address", "add", one.address, "peer", other.address, "dev", device)
                one.set_up("ip", "link", "set", device, "up")
        yield hub, *machines
