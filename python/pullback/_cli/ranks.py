"""Starts the ranks of `pullback run`, and gives each of them torchrun's environment variables."""

import argparse
import io
import os
import sys

from .._C import _distributed
from .error import CommandError
from .native import restore_default_signals


def start(options: argparse.Namespace) -> None:
    """Returns if this process is to run the program. Otherwise it launches the ranks, and each calls this again."""
    if ignored := ", ".join(dict.fromkeys(options.log_options)):
        print(f"pullback: ignoring {ignored}: all ranks print here, and no logs are kept", file=sys.stderr)
    for name, value in (("MASTER_ADDR", options.master_addr), ("MASTER_PORT", options.master_port)):
        if value is not None:
            os.environ[name] = value
    hosts = [host for host in options.hosts.split(",") if host]
    count = options.nproc_per_node or 1
    if options.nnodes not in ("1", "1:1") and not (hosts or options.hostfile):
        raise CommandError("to span machines, run this once with --hosts or --hostfile instead of --nnodes", status=2)
    if count > 1 or hosts or options.hostfile or options.max_restarts:
        if not options.program:
            raise CommandError("several ranks, and restarts, need a program to run", status=2)
        flags = {"-m": options.module, "-c": options.code, "--no-python": options.no_python}
        program = [*filter(flags.get, flags), "--", *options.program]
        _launch(options, count, hosts, program)
    elif _distributed.is_launched():
        _distributed.end_with_launcher()
        _become_rank(_distributed.launched_variables())
    elif _distributed.is_supervised():
        _become_rank({})
    elif options.nproc_per_node:
        os.environ.update(_distributed.local_variables(0, 1))


def _become_rank(variables: dict[str, str]) -> None:
    os.environ.update(variables)
    # Whole lines keep the ranks' output apart, and none is lost when a rank is killed.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)


def _seconds(name: str, given: str | None, default: str) -> float:
    text = default if given is None else given
    if not text.replace(".", "", 1).isdecimal():
        raise CommandError(f"the {name} timeout must be a number of seconds, got {text!r}", status=2)
    return float(text)


def _launch(options: argparse.Namespace, count: int, hosts: list[str], program: list[str]) -> None:
    """Ends this process as the job ends."""
    if _distributed.is_launched():
        advice = "leave out --nproc-per-node, --hosts and --max-restarts"
        raise CommandError(f"this process is already a rank of a job; {advice}", status=2)
    shutdown = _seconds("shutdown", options.shutdown_timeout, os.environ.get("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "30"))
    start = _seconds("start", options.start_timeout, "60")
    rank = [os.fsencode(word) for word in (sys.executable, "-m", "pullback", "run", *program)]
    restore_default_signals()
    try:
        _distributed.launch(count, hosts, options.hostfile, options.max_restarts or 0, shutdown, start, rank)
    except (RuntimeError, ValueError, OSError) as error:
        raise CommandError(str(error)) from None
