"""The command line of `pullback run`, which also accepts torchrun's options."""

import argparse
import os
from typing import Any, NoReturn

from .error import CommandError

_IGNORED_FLAGS = ("--standalone", "--run-path")
_IGNORED_OPTIONS = (
    "--rdzv-backend",
    "--rdzv-endpoint",
    "--rdzv-id",
    "--rdzv-conf",
    "--node-rank",
    "--local-addr",
    "--max-restarts",
    "--monitor-interval",
    "--role",
    "--start-method",
    "--event-log-handler",
    "--numa-binding",
    "--signals-to-handle",
)
# These are ignored with a warning, because the user would otherwise look for the log files.
_LOG_OPTIONS = (
    "--log-dir",
    "-r --redirects",
    "-t --tee",
    "--local-ranks-filter",
    "--logs-specs",
    "--duplicate-stdout-filters",
    "--duplicate-stderr-filters",
)
_REFUSED_FLAGS = {
    "--no-python": "only a Python program that it runs itself gets Pullback as `torch`. Name the script or -m MODULE",
    "--virtual-local-rank": "it gives each rank a GPU of its own, and Pullback runs on CPUs. Leave it out",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise CommandError(message, status=2)


class _NoteLogOption(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        namespace.log_options.append(self.option_strings[-1].replace("_", "-"))


class _Refuse(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        parser.error(f"run does not support torchrun's {option_string}: {self.const}")


def _ranks_per_host(text: str) -> int:
    if text in ("auto", "cpu"):
        return len(os.sched_getaffinity(0))
    if not text.isdecimal() or len(text) > 9 or int(text) == 0:
        raise CommandError(f"--nproc-per-node must be a positive number, auto or cpu, got {text!r}", status=2)
    return int(text)


def _add(group: Any, names: str, **settings: Any) -> None:
    """torchrun also takes each option with underscores for its hyphens. The help leaves that spelling out."""
    group.add_argument(*names.split(), **settings)
    name = names.rpartition("--")[2]
    if "-" in name:
        group.add_argument(f"--{name.replace('-', '_')}", **settings | {"help": argparse.SUPPRESS})


def _parser() -> _Parser:
    parser = _Parser(
        prog="pullback run",
        usage="%(prog)s [OPTIONS] [--] SCRIPT [ARGS...]\n       %(prog)s [OPTIONS] -m MODULE [ARGS...]",
        description="Runs a Python program with `torch` and every `torch.*` import resolving to Pullback.",
        epilog="As in torchrun, an option may be written with underscores in place of its hyphens.",
        allow_abbrev=False,
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    _add(parser, "-m --module", action="store_true", help="run a module, as `python -m` does")
    ranks = "start N ranks on each host; `auto` or `cpu` starts one for each core"
    _add(parser, "--nproc-per-node", metavar="N", type=_ranks_per_host, help=ranks)
    hosts = "the hosts, which mpirun reaches by ssh (default: this one)"
    _add(parser, "--hosts", metavar="A,B,...", default="", help=hosts)
    _add(parser, "--hostfile", metavar="FILE", default="", help="the hosts, from a file in Open MPI's format")
    _add(parser, "--nnodes", metavar="N", default="1", help="more than 1 is refused without --hosts or --hostfile")
    timeout = "the seconds that ranks have to end after Ctrl-C, SIGTERM or SIGHUP (default: 30)"
    _add(parser, "--shutdown-timeout", metavar="S", help=timeout)
    _add(parser, "--master-addr", metavar="HOST", help="sets MASTER_ADDR")
    _add(parser, "--master-port", metavar="PORT", help="sets MASTER_PORT")

    ignored = parser.add_argument_group("torchrun's options that are ignored")
    for names in _IGNORED_FLAGS:
        _add(ignored, names, action="store_true")
    for names in _IGNORED_OPTIONS:
        _add(ignored, names, metavar="VALUE")
    logs = parser.add_argument_group("torchrun's options that are ignored with a warning")
    for names in _LOG_OPTIONS:
        _add(logs, names, metavar="VALUE", action=_NoteLogOption)
    refused = parser.add_argument_group("torchrun's options that are refused")
    for names, reason in _REFUSED_FLAGS.items():
        _add(refused, names, nargs=0, action=_Refuse, const=reason)
    return parser


def parse(arguments: list[str]) -> argparse.Namespace:
    """`program` gets the script or module with its own arguments, and `log_options` the names of those given."""
    options, unknown = _parser().parse_known_args(arguments, argparse.Namespace(log_options=[]))
    if unknown:
        raise CommandError(f"run has no option {unknown[0]}; a program's own options go after its name", status=2)
    if options.program[:1] == ["--"]:
        del options.program[0]
    if not options.program:
        raise CommandError("run needs a script, or -m and a module", status=2)
    return options
