"""The options of `pullback run` that start several ranks."""

import os
import signal
import sys

from .. import _rank_variables
from .._C import _distributed
from .error import CommandError

_USED_OPTIONS = {"nproc-per-node", "hosts", "hostfile", "nnodes", "master-addr", "master-port"}
# These of torchrun's take a value too, and change nothing because mpirun does the rendezvous.
_IGNORED_OPTIONS = {
    "node-rank",
    "rdzv-backend",
    "rdzv-endpoint",
    "rdzv-id",
    "rdzv-conf",
    "local-addr",
    "max-restarts",
    "monitor-interval",
    "start-method",
    "role",
}


def split_options(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """The options before the program's name, and the rest."""
    options: dict[str, str] = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-") and rest[0] not in ("-m", "-h", "--help"):
        word = rest.pop(0)
        spelling, equals, value = word.partition("=")
        name = spelling.removeprefix("--").replace("_", "-")
        if name == "module":
            return options, ["-m", *rest]
        if name == "standalone":
            continue
        if name not in _USED_OPTIONS | _IGNORED_OPTIONS:
            raise CommandError(f"run has no option {word}; a program's own options go after its name", status=2)
        if not equals and not rest:
            raise CommandError(f"{spelling} needs a value", status=2)
        options[name] = value if equals else rest.pop(0)
    return options, rest


def start(options: dict[str, str], program: list[str]) -> None:
    """Returns if this process is to run the program. Otherwise it becomes mpirun, whose ranks come here again."""
    for name in ("master-addr", "master-port"):
        if name in options:
            os.environ[name.upper().replace("-", "_")] = options[name]
    hosts = [host for host in options.get("hosts", "").split(",") if host]
    host_file = options.get("hostfile", "")
    count = _ranks_per_host(options.get("nproc-per-node", "1"))
    if options.get("nnodes", "1") not in ("1", "1:1") and not (hosts or host_file):
        raise CommandError("to span machines, run this once with --hosts or --hostfile instead of --nnodes", status=2)
    if count > 1 or hosts or host_file:
        _become_launcher(count, hosts, host_file, program)
    elif _distributed.is_launched():
        _distributed.end_with_launcher()
        _rank_variables.export()
    elif "nproc-per-node" in options:
        _rank_variables.export_for_one_rank()


def _ranks_per_host(text: str) -> int:
    if text in ("auto", "cpu"):
        return len(os.sched_getaffinity(0))
    if not text.isdecimal() or len(text) > 9 or int(text) == 0:
        raise CommandError(f"--nproc-per-node must be a positive number, auto or cpu, got {text!r}", status=2)
    return int(text)


def _become_launcher(count: int, hosts: list[str], host_file: str, program: list[str]) -> None:
    if _distributed.is_launched():
        raise CommandError("this process is already a rank of a job; leave out --nproc-per-node", status=2)
    try:
        command = _distributed.launch_command(
            count, hosts, host_file, [sys.executable, "-m", "pullback", "run", *program]
        )
    except (RuntimeError, ValueError) as error:
        raise CommandError(str(error)) from None
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    os.execv(command[0], command)
