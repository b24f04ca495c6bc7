"""The older home of `hub`'s downloads, from which torchvision also takes its progress bar."""

from typing import Any, Self

from ..hub import load_state_dict_from_url as load_url

__all__ = ["load_url", "tqdm"]


class tqdm:
    """A progress bar that shows nothing."""

    def __init__(self, total: int | None = None, **options: Any) -> None:
        self.total, self.n = total, 0

    def update(self, n: int = 1) -> None:
        self.n += n

    def close(self) -> None:
        pass

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        pass
