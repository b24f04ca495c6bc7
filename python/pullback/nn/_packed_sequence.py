"""`PackedSequence`. It lies outside `nn.utils`, which imports the layers, because the recurrent layers need it."""

from typing import Any, NamedTuple, Self

from .._dtypes import float32, float64
from .._tensor import Tensor


class _Packed(NamedTuple):
    data: Tensor
    batch_sizes: Tensor
    sorted_indices: Tensor | None
    unsorted_indices: Tensor | None


class PackedSequence(_Packed):
    """Sequences of different lengths, without padding.

    `data` holds their first elements, then their second ones, and so on, always with the longest sequence first.
    `batch_sizes[step]` is the number of sequences that have an element at that step.
    """

    __slots__ = ()

    def __new__(
        cls,
        data: Tensor,
        batch_sizes: Tensor,
        sorted_indices: Tensor | None = None,
        unsorted_indices: Tensor | None = None,
    ) -> Self:
        if unsorted_indices is None and sorted_indices is not None:
            unsorted_indices = sorted_indices.argsort()
        return super().__new__(cls, data, batch_sizes, sorted_indices, unsorted_indices)

    def to(self, *args: Any, **kwargs: Any) -> Self:
        return self._replace(data=self.data.to(*args, **kwargs))

    def cpu(self) -> Self:
        return self.to("cpu")

    def float(self) -> Self:
        return self.to(float32)

    def double(self) -> Self:
        return self.to(float64)

    @property
    def is_cuda(self) -> bool:
        return False
