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


class Parser(argparse.ArgumentParser):
    """Reports a malformed command line in one line."""

    def error(self, message: str) -> NoReturn:
        raise CommandError(message, status=2)


class _NoteLogOption(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        setattr(namespace, self.dest, values)
        namespace.log_options += (self.option_strings[-1].replace("_", "-"),)


class _Refuse(argparse.Action):
    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: str | None = None) -> None:
        parser.error(f"run does not support torchrun's {option_string}: {self.const}")


def _ranks_per_host(text: str) -> int:
    if text in ("auto", "cpu"):
        return len(os.sched_getaffinity(0))
    if not text.isdecimal() or len(text) > 9 or int(text) == 0:
        raise argparse.ArgumentTypeError(f"must be a positive number, auto or cpu, got {text!r}")
    return int(text)


def _restarts(text: str) -> int:
    if not text.isdecimal() or len(text) > 9:
        raise argparse.ArgumentTypeError(f"must be 0 or a positive number, got {text!r}")
    return int(text)


def _add(group: Any, names: str, **settings: Any) -> None:
    """torchrun also takes each option with underscores for its hyphens. The help leaves that spelling out."""
    group.add_argument(*names.split(), **settings)
    name = names.rpartition("--")[2]
    if "-" in name:
        group.add_argument(f"--{name.replace('-', '_')}", **settings | {"help": argparse.SUPPRESS})


def _parser() -> Parser:
    forms = ("[--] SCRIPT [ARGS...]", "-m MODULE [ARGS...]", "-c CODE [ARGS...]", "COMMAND [ARGS...]")
    parser = Parser(
        prog="pullback run",
        usage="\n       ".join(f"%(prog)s [OPTIONS] {form}" for form in forms),
        description="Runs a program with `torch` and every `torch.*` import resolving to Pullback, also in the "
        "processes that it starts. With no program, it starts Python's prompt.",
        epilog="As in torchrun, an option may be written with underscores in place of its hyphens.",
        allow_abbrev=False,
    )
    parser.add_argument("program", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    parser.add_argument("-c", dest="code", action="store_true", help="run the code that follows, as `python -c` does")
    add_options_of_torchrun(parser)
    return parser


def add_options_of_torchrun(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(log_options=())
    _add(parser, "-m --module", action="store_true", help="run a module, as `python -m` does")
    _add(parser, "--no-python", action="store_true", help="run the program as a command, even if it is a script")
    ranks = "start N ranks on each host; `auto` or `cpu` starts one for each core"
    _add(parser, "--nproc-per-node", metavar="N", type=_ranks_per_host, help=ranks)
    hosts = "the hosts, which mpirun reaches by ssh (default: this one)"
    _add(parser, "--hosts", metavar="A,B,...", default="", help=hosts)
    _add(parser, "--hostfile", metavar="FILE", default="", help="the hosts, from a file in Open MPI's format")
    _add(parser, "--nnodes", metavar="N", default="1", help="more than 1 is refused without --hosts or --hostfile")
    timeout = "the seconds that ranks have to end after Ctrl-C, SIGTERM or SIGHUP (default: 30)"
    _add(parser, "--shutdown-timeout", metavar="S", help=timeout)
    start = "the seconds within which the ranks on --hosts or in --hostfile must have started (default: 60)"
    _add(parser, "--start-timeout", metavar="S", help=start)
    restarts = "start all ranks again after one has failed, up to N times (default: 0)"
    _add(parser, "--max-restarts", metavar="N", type=_restarts, help=restarts)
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
    reason = "it gives each rank a GPU of its own, and Pullback runs on CPUs. Leave it out"
    _add(refused, "--virtual-local-rank", nargs=0, action=_Refuse, const=reason)


def parse(arguments: list[str]) -> argparse.Namespace:
    """`program` gets what is to run, with its own arguments, and `log_options` the names of those given."""
    options, unknown = _parser().parse_known_args(arguments)
    if unknown:
        raise CommandError(f"run has no option {unknown[0]}; a program's own options go after its name", status=2)
    if options.program[:1] == ["--"]:
        del options.program[0]
    kinds = options.module + options.code + options.no_python
    if kinds > 1:
        raise CommandError("-m, -c and --no-python exclude each other", status=2)
    if kinds and not options.program:
        raise CommandError("run needs a module after -m, code after -c, and a command after --no-python", status=2)
    return options
