"""Names for annotations."""

from ._dtypes import Size, device, dtype

Number = int | float | bool
Device = device | str | int | None
_device, _dtype = device, dtype
_size = Size | list[int] | tuple[int, ...]
