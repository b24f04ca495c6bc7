"""Automatic differentiation.

Ops on tensors that require gradients record a graph of nodes, through which `backward` and `grad` run. `Function` adds
a node with rules of your own, `grad_mode` switches the recording on and off, and `forward_ad` carries tangents.

The engine and all the rules are in C++. `Tensor` imports this package, so it knows tensors only as `_C.TensorBase`.
"""

from .. import _pickled_names
from . import forward_ad, function, functional, graph
from ._engine import backward, grad
from .anomaly_mode import detect_anomaly, set_detect_anomaly
from .function import Function
from .grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled, set_multithreading_enabled
from .gradcheck import gradcheck, gradgradcheck
from .variable import Variable

__all__ = [
    "Function",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "function",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
    "set_multithreading_enabled",
]


_pickled_names.publish_exports(__name__)
