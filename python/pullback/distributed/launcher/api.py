"""Calls a function on several ranks of this machine."""

import dataclasses
import os
import pickle
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..._C import _distributed
from ...multiprocessing import ProcessExitedException, ProcessRaisedException, start_processes
from ..elastic.multiprocessing.errors import ChildFailedError


@dataclasses.dataclass
class LaunchConfig:
    """What to start. Ranks on one machine need no rendezvous and keep no logs, so those settings change nothing."""

    min_nodes: int
    max_nodes: int
    nproc_per_node: int
    logs_specs: Any = None
    run_id: str = ""
    role: str = "default_role"
    rdzv_endpoint: str = ""
    rdzv_backend: str = "etcd"
    rdzv_configs: dict[str, Any] = dataclasses.field(default_factory=dict)
    rdzv_timeout: int = -1
    max_restarts: int = 3
    monitor_interval: float = 0.1
    start_method: str = "spawn"
    log_line_prefix_template: str | None = None


class elastic_launch:
    """Calling it calls `entrypoint` with those arguments on each rank, and returns the results by rank."""

    def __init__(self, config: LaunchConfig, entrypoint: Callable[..., Any]) -> None:
        if config.min_nodes != 1 or not callable(entrypoint):
            raise NotImplementedError(
                "elastic_launch calls a function on one machine. For a command or several machines, use `pullback run`"
            )
        self._config, self._entrypoint = config, entrypoint

    def __call__(self, *args: Any) -> dict[int, Any]:
        restarts = 0
        while True:
            try:
                return self._attempt(args, restarts)
            except (ProcessExitedException, ProcessRaisedException) as error:
                if restarts >= self._config.max_restarts:
                    raise ChildFailedError(str(error)) from None
                restarts += 1

    def _attempt(self, args: tuple[Any, ...], restarts: int) -> dict[int, Any]:
        size = self._config.nproc_per_node
        with tempfile.TemporaryDirectory() as folder:
            given = (size, restarts, folder, self._entrypoint, args)
            start_processes(_run_rank, given, size, start_method=self._config.start_method)
            return {rank: pickle.loads(Path(folder, str(rank)).read_bytes()) for rank in range(size)}


def _run_rank(rank: int, size: int, restarts: int, folder: str, function: Callable[..., Any], args: Any) -> None:
    os.environ.update(_distributed.local_variables(rank, size))
    os.environ["TORCHELASTIC_RESTART_COUNT"] = str(restarts)
    Path(folder, str(rank)).write_bytes(pickle.dumps(function(*args)))
