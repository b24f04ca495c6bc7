"""The name by which libraries recognise a compiled module."""

from ..compiler._module import CompiledModule

OptimizedModule = CompiledModule
