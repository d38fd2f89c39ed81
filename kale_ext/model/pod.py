"""What a compiled pipeline tells its pods, and what a pod tells the kfp-local engine."""

import re
from dataclasses import dataclass, field
from typing import Any

from kale_ext.model.manifest import Manifest
from kale_ext.model.plan import Part, ReplayableStatement
from kale_ext.model.run import Failure

ARGO_NODE_VARIABLE = "KALE_EXT_NODE"
"""Holds the name of the pod's node in Argo's Workflow."""
LOCAL_RUN_VARIABLE = "KALE_EXT_REHEARSAL"
"""The environment variable that names the file with a `LocalRunConfig`. It is not set on a cluster."""

SCRATCH = "/tmp/kale"
"""Where a pod's steps work, unless the notebook's folder is on a volume."""

PACKAGE_INDEX_FILE = "packages.txt"
"""The file beside a pod's worker that has `PackageIndex.as_text`."""

LOG_RECORD_PREFIX = "For kale-ext diagnose: "
"""In a pod's log, this is followed by a `PodLogRecord` as one line of JSON."""

LITERAL_PREFIX = "kale-ext literal: "
"""In a string parameter, this is followed by the Python literal of a value that Kubeflow would alter."""

MAX_EXACT_INT = 2**53 - 1
"""The largest integer that Kubeflow carries exactly, as it makes every number a double."""

MAX_CACHE_DAYS = 30
"""Kubeflow's cache starts anew after this many days, so that no lost artifact is asked for without end."""

IN_EVERY_POD = ("HOME", "PATH", "PWD", "TMPDIR", "HOSTNAME", "LANG", "PYTHONHASHSEED")
MACHINE_VARIABLE = re.compile(
    r"_|USER(NAME)?|LOGNAME|SHELL|TERM|DISPLAY|TE?MP|VIRTUAL_ENV|(CUDA|NVIDIA)_VISIBLE_DEVICES|\w+_NUM_THREADS"
    r"|(XDG|JPY|JUPYTER|JUPYTERHUB|CONDA|VSCODE|SSH)_\w+|\w+_CA_BUNDLE|SSL_CERT_FILE|"
    + "|".join(IN_EVERY_POD)
)
"""Matches the environment variables that describe a machine, and of which each pod has its own."""

UNKEYED_VARIABLE = (
    r"(_|HOSTNAME|(OLD)?PWD|TMPDIR|TRACE(PARENT|STATE)|MLFLOW_RUN_ID|\w+_CA_BUNDLE|SSL_CERT_FILE"
    r"|(ARGO|KFP|PIP|OTEL_RESOURCE)_\w+|\w*(POD|NODE|HOST)_(NAME|UID|IP)"
    r"|\w+_(SERVICE_(HOST|PORT)|PORT_\d+_)\w*)=|\w+_PORT=(tcp|udp|sctp)://"
)
"""Matches the start of `NAME=value` for the environment variables that cache keys leave out.

Argo and Kubeflow's launcher set them anew for each pod, Kubernetes adds some for each of the namespace's
services, and the token for a package index may last only hours.
"""


@dataclass(frozen=True, slots=True)
class PodParameter:
    """A parameter, as Kubeflow carries it."""

    name: str
    type: str
    default: Any
    """The default, in the form in which it is sent."""
    as_text: bool = False
    """Whether the value travels as a Python literal, because Kubeflow's own types would alter it."""
    optional: bool = False
    required: bool = False
    """Whether the default is a secret, so that the package has none and each run must give the value."""
    may_be_secret: bool = False
    """Whether the tasks after one that takes it are given it too, as no artifact carries a secret."""


@dataclass(frozen=True, slots=True)
class PackageIndex:
    """What is installed in the notebook's kernel, as requirements that pip takes."""

    modules: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The requirements that supply each module.

    Keys have dots where packages share a namespace, as in "google.protobuf".
    """

    def module_of(self, path: str) -> str | None:
        """The key of `modules` that covers a dotted import path, if any does."""
        while path and path not in self.modules:
            path = path.rpartition(".")[0]
        return path or None

    def suppliers(self, path: str) -> tuple[str, ...]:
        """The requirements that supply a dotted import path."""
        return self.modules.get(self.module_of(path) or "", ())

    def as_text(self) -> str:
        """A line for each module. To save room in a package, a pin leaves out a name that is the module's."""
        return "\n".join(
            "\t".join([module, *(pin.removeprefix(f"{module.replace('_', '-')}=") for pin in pins)])
            for module, pins in sorted(self.modules.items())
        )

    @classmethod
    def from_text(cls, text: str) -> "PackageIndex":
        modules = {}
        for module, *pins in (line.split("\t") for line in text.splitlines()):
            name = module.replace("_", "-")
            modules[module] = tuple(f"{name}={pin}" if pin[0] == "=" else pin for pin in pins)
        return cls(modules)


@dataclass(frozen=True, slots=True)
class SharedPodConfig:
    """What every pod needs, published once."""

    replayables: tuple[ReplayableStatement, ...] = ()
    inputs: tuple[PodParameter, ...] = ()
    ordered_random: bool = True
    imports: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The requirements of each replayable statement. A job that needs none of them leaves the import out."""
    installs: bool = True
    pip_options: tuple[str, ...] = ()
    mounts: tuple[str, ...] = ()
    folder: str = ""
    """The notebook's folder, if it is on one of the mounted volumes."""
    secret_variables: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class CacheConditions:
    """The conditions on which Kubeflow may cache a task. They stand in its command, and so in its key."""

    environment: str = ""
    """A digest of the task's labels, annotations, secrets and volumes."""
    limits: str = ""
    """The task's CPUs and devices."""
    unmounted: tuple[str, ...] = ()
    """The mount points of the volumes that the task goes without."""
    tagged: tuple[str, ...] = ()
    """The parts of which the user has accepted an earlier result, by `cache:enabled` or an age."""
    seconds: float = 0
    """The greatest age of a result. Zero if the user has set none."""
    has_date: bool = False
    """Whether the key changes with the date."""
    paths: tuple[str, ...] = ()
    """The files and folders on volumes with which the key changes."""


@dataclass(frozen=True, slots=True)
class PodJob:
    """The job that one pod runs: its parts, and what they need."""

    name: str
    after: tuple[str, ...] = ()
    gives: tuple[str, ...] = ()
    """The names whose values later jobs expect to find in this one's output, whoever made them."""
    install: tuple[str, ...] = ()
    for_inputs: tuple[str, ...] = ()
    """Requirements that are installed only if a value that the job loads comes from them."""
    folders: tuple[str, ...] = ()
    """The folders beside the notebook that the job writes into."""
    left_behind: dict[str, str] = field(default_factory=dict)
    """The files that the job may look for and that are not in the package, each with why and a remedy."""
    variables: tuple[str, ...] = ()
    """The environment variables that the job may look up, and that were set when it was compiled."""
    exports: dict[str, str] = field(default_factory=dict)
    """The variable on each part's last line, by part."""
    retries: dict[str, int] = field(default_factory=dict)
    """By part, how often it is tried again after a failure."""
    runtimes: dict[str, int] = field(default_factory=dict)
    """By part, the time limit of each try in seconds. Empty if the pod's deadline says the same."""
    parts: tuple[Part, ...] = ()
    cache: CacheConditions | None = None
    """None if Kubeflow does not cache the task."""


@dataclass(frozen=True, slots=True)
class LocalRunConfig:
    """How to run the steps when the tasks are processes on the user's machine."""

    python: str
    folder: str
    variables: dict[str, str | None]
    """Changes to the task's environment. None removes a variable."""
    attempts: dict[str, str]
    """The folder for each part's logs and outputs."""
    journal: str
    """The file to which each `PartUpdate` is added, as a line."""
    sampled: bool = False
    python_flags: tuple[str, ...] = ()
    kernel_program: tuple[str, ...] = ()
    """What the kernelspec has Python run, with the kernel's flags."""
    secrets: dict[str, str] = field(default_factory=dict)
    """The secret parameters, as Python literals. As arguments they would be in logs and command lines."""


@dataclass(frozen=True, slots=True)
class PartUpdate:
    """A line of the journal: a part has started in `folder`, or has ended with `manifest`."""

    part: str
    folder: str | None = None
    manifest: Manifest | None = None


@dataclass(frozen=True, slots=True)
class PodLogRecord:
    """What a pod prints for `kale-ext diagnose` when a part starts or fails. Only the log outlives a pod."""

    step: str | None
    """The step's name; None for the code outside the steps."""
    failure: Failure | None = None
    """The failure, without its traceback, which stands above the record in the log."""
    crash_context: dict[str, Any] = field(default_factory=dict)
