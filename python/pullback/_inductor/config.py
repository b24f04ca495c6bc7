"""Takes the settings of PyTorch's code generator, none of which means anything here."""

from types import SimpleNamespace

cpp, trace, triton = SimpleNamespace(), SimpleNamespace(), SimpleNamespace()
