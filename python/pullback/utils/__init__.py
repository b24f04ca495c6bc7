"""Utilities around tensors and modules, at the paths that they have in PyTorch.

They are independent of each other. `Tensor` imports `hooks`, while others import `nn`, so this file imports none.
"""

import importlib
from typing import Any


def __getattr__(name: str) -> Any:
    if name != "swap_tensors":
        raise AttributeError(name)
    return importlib.import_module("._swap", __name__).swap_tensors
