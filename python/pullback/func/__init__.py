"""Transforms of functions, such as `grad` and `vmap`, which nest in any order.

The transforms are in C++, and work on flat lists of tensors. This package lets arguments and results be nested
containers, and `functional_call` turns a module into a function of its weights. It builds on `autograd` and `nn`.
"""

from .. import _pickled_names
from ._derivatives import grad, grad_and_value, hessian, jacfwd, jacrev, jvp, linearize, vjp
from ._functionalize import functionalize
from ._modules import functional_call, replace_all_batch_norm_modules_, stack_module_state
from ._vmap import vmap

__all__ = [
    "functional_call",
    "functionalize",
    "grad",
    "grad_and_value",
    "hessian",
    "jacfwd",
    "jacrev",
    "jvp",
    "linearize",
    "replace_all_batch_norm_modules_",
    "stack_module_state",
    "vjp",
    "vmap",
]


_pickled_names.publish_exports(__name__)
