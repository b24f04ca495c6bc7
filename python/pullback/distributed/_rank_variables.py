"""Sets torchrun's environment variables, such as RANK, from those of mpirun or srun."""

import os

# Each variable, with its counterparts under mpirun and under srun.
_SOURCES = {
    "RANK": ("OMPI_COMM_WORLD_RANK", "SLURM_PROCID"),
    "WORLD_SIZE": ("OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"),
    "LOCAL_RANK": ("OMPI_COMM_WORLD_LOCAL_RANK", "SLURM_LOCALID"),
    "LOCAL_WORLD_SIZE": ("OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE"),
}
_DEFAULT_ADDRESS = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "29500"}


def export() -> None:
    """Call it only in a process that mpirun or srun has started."""
    launcher = 0 if "OMPI_COMM_WORLD_SIZE" in os.environ else 1
    for name, sources in _SOURCES.items():
        if sources[launcher] in os.environ:
            os.environ[name] = os.environ[sources[launcher]]
    _export_address()


def export_for_one_machine(rank: int, size: int) -> None:
    """For a process that no launcher has started."""
    os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
    _export_address()


def _export_address() -> None:
    for name, value in _DEFAULT_ADDRESS.items():
        os.environ.setdefault(name, value)
