"""Starts the ranks of `pullback run`, and gives each of them torchrun's environment variables."""

import argparse
import os
import sys
from typing import NoReturn

from .._C import _distributed
from .error import CommandError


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
    if count > 1 or hosts or options.hostfile:
        if not options.program:
            raise CommandError("several ranks need a program to run", status=2)
        flags = {"-m": options.module, "-c": options.code, "--no-python": options.no_python}
        program = [*filter(flags.get, flags), "--", *options.program]
        _launch(count, hosts, options.hostfile, program, _grace_seconds(options.shutdown_timeout))
    elif _distributed.is_launched() or options.nproc_per_node:
        _become_rank()


def _become_rank() -> None:
    from ..distributed import _rank_variables  # noqa: PLC0415 - a program without ranks need not wait for this import

    if _distributed.is_launched():
        _distributed.end_with_launcher()
        _rank_variables.export()
    else:
        _rank_variables.export_for_one_machine(0, 1)


def _grace_seconds(given: str | None) -> float:
    text = os.environ.get("TORCH_ELASTIC_SHUTDOWN_TIMEOUT", "30") if given is None else given
    if not text.replace(".", "", 1).isdecimal():
        raise CommandError(f"the shutdown timeout must be a number of seconds, got {text!r}", status=2)
    return float(text)


def _launch(count: int, hosts: list[str], host_file: str, program: list[str], grace: float) -> NoReturn:
    from . import job  # noqa: PLC0415 - only a launcher needs its imports

    if _distributed.is_launched():
        raise CommandError("this process is already a rank of a job; leave out --nproc-per-node", status=2)
    rank = job.under_supervisor([sys.executable, "-m", "pullback", "run", *program])
    try:
        command = _distributed.launch_command(count, hosts, host_file, rank)
    except (RuntimeError, ValueError) as error:
        raise CommandError(str(error)) from None
    job.run(command, grace)
