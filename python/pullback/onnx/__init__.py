"""Exports a model to ONNX, for runtimes such as ONNX Runtime. It needs the `onnx` package: `pullback[onnx]`.

The model is first exported as a program. `_translator` walks that program's calls, and `_translations` writes each in
ONNX's operators, with the words of `_builder`. `_model` makes the files. This package builds on `export`.
"""

import contextvars
import enum
import importlib.util
import os
import warnings
from collections.abc import Mapping, Sequence
from typing import IO, TYPE_CHECKING, Any

from .. import _C, nn, testing
from .._functions.creation import from_numpy
from .._tensor import Tensor
from ..export import ExportedProgram, _dims
from ..export._signature import Signature, names_of_outputs, structure_of, tensors_in
from ..export._trace import as_module, positional_parameters, trace
from . import _arguments, errors
from .errors import OnnxExporterError

if TYPE_CHECKING:
    from ._model import Model

__all__ = [
    "ONNXProgram",
    "OnnxExporterError",
    "OperatorExportTypes",
    "TrainingMode",
    "errors",
    "export",
    "is_in_onnx_export",
]

_DEFAULT_OPSET = 20
_exporting = contextvars.ContextVar("exporting to ONNX", default=False)


class TrainingMode(enum.Enum):
    """The mode in which a model is exported. `PRESERVE` leaves it as it is."""

    EVAL = 0
    PRESERVE = 1
    TRAINING = 2


class OperatorExportTypes(enum.Enum):
    """What PyTorch may do with an op that has no translation. Here that is always an error."""

    ONNX = 0
    ONNX_ATEN = 1
    ONNX_ATEN_FALLBACK = 2
    ONNX_FALLTHROUGH = 3


def is_in_onnx_export() -> bool:
    """Whether the caller is being run by `export`."""
    return _exporting.get()


class ONNXProgram:
    """An ONNX model. It shares the weights of the module that it was made from."""

    def __init__(self, model: "Model", exported_program: ExportedProgram) -> None:
        self._model, self.exported_program = model, exported_program
        self._session: Any = None

    @property
    def model_proto(self) -> Any:
        """A new `onnx.ModelProto`, with a copy of the weights."""
        return self._model.proto()

    def save(
        self,
        destination: str | os.PathLike[str] | IO[bytes],
        *,
        include_initializers: bool = True,
        keep_initializers_as_inputs: bool = False,
        external_data: bool | None = None,
    ) -> None:
        """Replaces the file atomically. With `external_data` or beyond 2 GB, weights go to `<destination>.data`."""
        self._model.save(destination, include_initializers, keep_initializers_as_inputs, external_data)

    def optimize(self) -> None:
        """Changes nothing: unused and repeated nodes are already gone, and runtimes fold constants as they load."""

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ...]:
        """Runs the model in ONNX Runtime, which must be installed, and returns its outputs in a flat tuple."""
        if self._session is None:
            with self._model.for_runtime() as path:
                runtime = importlib.import_module("onnxruntime")
                self._session = runtime.InferenceSession(path, providers=["CPUExecutionProvider"])
        tensors = Signature.of(self.exported_program._native).tensors_of_call(args, kwargs)
        feeds = {each.name: x.detach().numpy() for each, x in zip(self._session.get_inputs(), tensors, strict=True)}
        return tuple(map(from_numpy, self._session.run(None, feeds)))

    def release(self) -> None:
        """Frees the runtime's session, with its copy of the weights."""
        self._session = None


def export(
    model: Any,
    args: Any = (),
    f: str | os.PathLike[str] | IO[bytes] | None = None,
    *,
    kwargs: dict[str, Any] | None = None,
    verbose: bool | None = None,
    input_names: Sequence[str] | None = None,
    output_names: Sequence[str] | None = None,
    opset_version: int | None = None,
    dynamo: bool = True,
    external_data: bool | None = None,
    dynamic_shapes: Any = None,
    dynamic_axes: _arguments.AxisNames | None = None,
    custom_translation_table: Mapping[Any, Any] | None = None,
    optimize: bool = True,
    verify: bool = False,
    export_params: bool = True,
    keep_initializers_as_inputs: bool = False,
    training: TrainingMode = TrainingMode.EVAL,
    operator_export_type: OperatorExportTypes = OperatorExportTypes.ONNX,
    do_constant_folding: bool = True,
    custom_opsets: Mapping[str, int] | None = None,
    export_modules_as_functions: Any = False,
    autograd_inlining: bool = True,
    report: bool = False,
    profile: bool = False,
    dump_exported_program: bool = False,
    artifacts_dir: str | os.PathLike[str] = ".",
) -> ONNXProgram:
    """Translates a module, a traced function or an `ExportedProgram`, and saves the model if `f` is given.

    `dynamic_shapes` is as for `export.export`, and may have a name in place of a `Dim`. `dynamic_axes` maps the names
    of inputs and outputs to their dynamic axes. As in PyTorch, `training` applies only with `dynamo=False`.
    """
    refused = {
        "custom_translation_table": custom_translation_table,
        "export_modules_as_functions": export_modules_as_functions,
        "autograd_inlining=False": not autograd_inlining,
        "report, profile or dump_exported_program": report or profile or dump_exported_program,
    }
    for name in filter(refused.get, refused):
        raise NotImplementedError(f"onnx.export: {name} is not supported")
    if importlib.util.find_spec("onnx") is None:
        raise ModuleNotFoundError("onnx.export needs the onnx package: pip install 'pullback[onnx]'", name="onnx")
    from ._model import Model  # noqa: PLC0415 - it imports onnx, which is optional

    labels = _arguments.labels_of(dynamic_axes)
    args, kwargs = tuple(args) if isinstance(args, tuple) else (args,), dict(kwargs or {})
    if not dynamo and args and type(args[-1]) is dict:
        args, kwargs = args[:-1], args[-1] | kwargs
    if isinstance(model, ExportedProgram):
        program, by_input = model, []
    else:
        module = as_module(model)
        if dynamic_shapes is not None:
            by_input = _dims.axes_by_input(module, args, kwargs, dynamic_shapes)
        else:
            signature = Signature(structure_of((args, kwargs)), parameters=positional_parameters(module))
            names = _arguments.completed(input_names, signature.names_of_inputs(), "input_names")
            by_input = [labels.get(name, {}) for name in names]
        mode = None if dynamo or training is TrainingMode.PRESERVE else training is TrainingMode.TRAINING
        with _arguments.in_mode(module, mode):
            program = _exported(module, args, kwargs, by_input)
        if dynamo and program._native.acts_as_in_training() and module.training:
            warnings.warn("onnx.export: the model is in training mode; call eval() first, for inference", stacklevel=2)

    defaults = _default_names(program._native)
    inputs = _arguments.completed(input_names, defaults[0], "input_names")
    outputs = _arguments.completed(output_names, defaults[1], "output_names", inputs)
    _arguments.warn_of_unknown(labels, inputs + outputs)
    folds = do_constant_folding and export_params and not keep_initializers_as_inputs
    made = Model(program._native, opset_version or _DEFAULT_OPSET, inputs, outputs, labels, folds)
    made.warn_of_limits(_arguments.upper_bounds(by_input))
    result = ONNXProgram(made, program)
    if verbose:
        print(program)
    if verify:
        _verify(result, args, kwargs)
    if f is not None:
        made.save(f, export_params, keep_initializers_as_inputs, external_data)
    return result


def _exported(module: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any], by_input: list[Any]) -> ExportedProgram:
    axes = _dims.dynamic_axes(_arguments.as_dims(by_input, tensors_in((args, kwargs))))
    token = _exporting.set(True)
    try:
        native, signature = trace(
            _C._export.export, module, args, kwargs, axes, keeps_gradients=False, forgets_assignments=True
        )
    finally:
        _exporting.reset(token)
    native.signature = signature.text()
    return ExportedProgram(native)


def _default_names(native: Any) -> tuple[list[str], list[str]]:
    signature = Signature.of(native)
    if signature.inputs is not None:
        return signature.names_of_inputs(), names_of_outputs(signature.outputs)
    # C++ has exported it.
    description = native.describe()
    return [f"input_{i}" for i in range(len(description["inputs"]))], [
        f"output_{i}" for i in range(len(description["outputs"]))
    ]


def _verify(result: ONNXProgram, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
    if not tensors_in((args, kwargs)):
        raise ValueError("onnx.export: verify=True needs example inputs")
    actual = result(*args, **kwargs)
    result.release()
    try:
        testing.assert_close(
            actual, tensors_in(result.exported_program.module()(*args, **kwargs)), rtol=1e-3, atol=1e-4
        )
    except AssertionError as error:
        warnings.warn(f"onnx.export: ONNX Runtime's outputs differ from the model's: {error}", stacklevel=3)
