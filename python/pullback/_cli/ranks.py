"""The options of `pullback run` that start several ranks."""

import os
import sys
from typing import NoReturn

from .. import _rank_variables
from .._C import _distributed
from .error import CommandError

_USED_OPTIONS = {"nproc-per-node", "hosts", "hostfile", "nnodes", "master-addr", "master-port", "shutdown-timeout"}
# The rest are torchrun's. These change nothing that a job which runs well could notice.
_IGNORED_FLAGS = {"standalone", "run-path"}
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
    "event-log-handler",
    "numa-binding",
    "signals-to-handle",
}
# These are ignored with a warning, since someone will look for the files.
_LOG_OPTIONS = {
    "log-dir",
    "redirects",
    "tee",
    "local-ranks-filter",
    "logs-specs",
    "duplicate-stdout-filters",
    "duplicate-stderr-filters",
}
_REFUSED_FLAGS = {
    "no-python": "only a Python program that it runs itself gets Pullback as `torch`. Name the script or -m MODULE",
    "virtual-local-rank": "it gives each rank a GPU of its own, and Pullback runs on CPUs. Leave it out",
}
_SHORT_NAMES = {"-m": "module", "-h": "help", "-r": "redirects", "-t": "tee"}


def split_options(arguments: list[str]) -> tuple[dict[str, str], list[str]]:
    """The options before the program's name, by their long names, and the rest. A flag's value is empty."""
    options: dict[str, str] = {}
    rest = list(arguments)
    while rest and rest[0].startswith("-") and "help" not in options:
        word = rest.pop(0)
        if word == "--":
            break
        spelling, equals, value = word.partition("=")
        if word[:2] in ("-r", "-t") and len(spelling) > 2:
            spelling, equals, value = word[:2], "=", word[2:]
        name = _SHORT_NAMES.get(spelling) or spelling.removeprefix("--").replace("_", "-")
        if name in _REFUSED_FLAGS:
            raise CommandError(f"run does not support torchrun's {spelling}: {_REFUSED_FLAGS[name]}", status=2)
        if name in {"module", "help", *_IGNORED_FLAGS}:
            options[name] = ""
        elif name not in _USED_OPTIONS | _IGNORED_OPTIONS | _LOG_OPTIONS:
            raise CommandError(f"run has no option {word}; a program's own options go after its name", status=2)
        elif not equals and not rest:
            raise CommandError(f"{spelling} needs a value", status=2)
        else:
            options[name] = value if equals else rest.pop(0)
    return options, rest


def start(options: dict[str, str], program: list[str]) -> None:
    """Returns if this process is to run the program. Otherwise it launches the ranks, which come here again."""
    if ignored := [f"--{name}" for name in options if name in _LOG_OPTIONS]:
        print(f"pullback: ignoring {', '.join(ignored)}: all ranks print here, and no logs are kept", file=sys.stderr)
    for name in ("master-addr", "master-port"):
        if name in options:
            os.environ[name.upper().replace("-", "_")] = options[name]
    hosts = [host for host in options.get("hosts", "").split(",") if host]
    host_file = options.get("hostfile", "")
    count = _ranks_per_host(options.get("nproc-per-node", "1"))
    if options.get("nnodes", "1") not in ("1", "1:1") and not (hosts or host_file):
        raise CommandError("to span machines, run this once with --hosts or --hostfile instead of --nnodes", status=2)
    if count > 1 or hosts or host_file:
        module = ["-m"] if "module" in options else []
        _launch(count, hosts, host_file, [*module, "--", *program], _grace(options))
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


def _grace(options: dict[str, str]) -> float:
    text = options.get("shutdown-timeout", os.environ.get("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "30"))
    if not text.replace(".", "", 1).isdecimal():
        raise CommandError(f"the shutdown timeout must be a number of seconds, got {text!r}", status=2)
    return float(text)


def _launch(count: int, hosts: list[str], host_file: str, program: list[str], grace: float) -> NoReturn:
    from . import job  # noqa: PLC0415 - only a launcher needs its imports

    if _distributed.is_launched():
        raise CommandError("this process is already a rank of a job; leave out --nproc-per-node", status=2)
    rank = job.kept([sys.executable, "-m", "pullback", "run", *program])
    try:
        command = _distributed.launch_command(count, hosts, host_file, rank)
    except (RuntimeError, ValueError) as error:
        raise CommandError(str(error)) from None
    job.run(command, grace)
