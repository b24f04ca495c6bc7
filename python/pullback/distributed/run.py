"""torchrun, for the programs and libraries that call it. It has `pullback run` start the ranks."""

import argparse
import signal
import subprocess
import sys
import threading

from .._C import _distributed
from .._cli import options
from .elastic.multiprocessing.api import SignalException
from .elastic.multiprocessing.errors import ChildFailedError

# The options that `pullback run` acts on, warns of or refuses. A library may have put its own values among them.
_OPTIONS = (
    "nnodes",
    "hosts",
    "hostfile",
    "shutdown_timeout",
    "start_timeout",
    "master_addr",
    "master_port",
    "log_dir",
    "max_restarts",
)
_STOPPING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


def get_args_parser() -> argparse.ArgumentParser:
    """The parser of torchrun's command line."""
    parser = argparse.ArgumentParser(prog="torchrun", description="Starts the ranks of a job, with Pullback as torch.")
    options.add_options_of_torchrun(parser)
    parser.add_argument("training_script")
    parser.add_argument("training_script_args", nargs=argparse.REMAINDER)
    return parser


def parse_args(args: list[str] | None) -> argparse.Namespace:
    """None stands for this process's own command line."""
    return get_args_parser().parse_args(args)


def run(args: argparse.Namespace) -> None:
    """Returns when all ranks have succeeded. Raises if one fails, or if a signal stops the job."""
    command = [sys.executable, "-m", "pullback", "run", "--nproc-per-node", str(args.nproc_per_node or 1)]
    command += [f"--{name}={value}" for name in _OPTIONS if (value := getattr(args, name, None))]
    command += [f"--{name}" for name in ("module", "no_python") if getattr(args, name, False)]
    status, stopped_by = _wait_for([*command, "--", args.training_script, *args.training_script_args])
    if stopped_by is not None:
        raise SignalException(f"the job was stopped by {stopped_by.name}", stopped_by)
    if status != 0:
        how = f"exit status {status}" if status > 0 else signal.Signals(-status).name
        raise ChildFailedError(f"{args.training_script} has failed with {how}")


def main(args: list[str] | None = None) -> None:
    """Runs the job that a command line of torchrun describes."""
    run(parse_args(args))


def _wait_for(command: list[str]) -> tuple[int, signal.Signals | None]:
    """Gives its status, and the first signal that was passed on. In a session of its own, it gets each signal once."""
    caught: list[signal.Signals] = []
    # The function is one system call.
    with subprocess.Popen(command, start_new_session=True, preexec_fn=_distributed.end_with_launcher) as job:  # noqa: PLW1509

        def pass_on(number: int, _: object) -> None:
            caught.append(signal.Signals(number))
            job.send_signal(number)

        can_catch = threading.current_thread() is threading.main_thread()
        numbers = [each for each in _STOPPING_SIGNALS if can_catch and signal.getsignal(each) != signal.SIG_IGN]
        handlers = {number: signal.signal(number, pass_on) for number in numbers}
        try:
            return job.wait(), next(iter(caught), None)
        finally:
            for number, handler in handlers.items():
                signal.signal(number, handler)


if __name__ == "__main__":
    main()
