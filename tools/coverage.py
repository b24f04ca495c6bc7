"""Writes docs/coverage.md: `coverage.py [OPINFO_OUTPUT]`.

The lists of names come from comparing the installed Pullback with the installed PyTorch. The section on ops comes from
the saved output of a whole run of the operator checker, and stays as it is if none is given.
"""

import functools
import importlib
import inspect
import re
import sys
import textwrap
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

PAGE = Path(__file__).resolve().parents[1] / "docs" / "coverage.md"
SUMMARY = re.compile(r"^opinfo: (\d+) of (\d+) ops pass \(\d+ wrong, \d+ missing\), (\d+) samples$", re.MULTILINE)
FAULT = re.compile(r"^(missing|wrong) (\S+): ", re.MULTILINE)

# Every documented name in these namespaces is compared.
NAMESPACES = [
    *("torch", "Tensor", "linalg", "fft", "special", "autograd", "func", "amp", "compiler", "distributions"),
    *("nn", "nn.Module", "nn.functional", "nn.init", "nn.utils", "nn.utils.rnn", "optim", "optim.lr_scheduler"),
    "utils.data",
]

# Features outside those namespaces. Each is listed if Pullback lacks the names through which programs reach it.
FEATURES = {
    "FX graphs": "fx.symbolic_trace fx.GraphModule",
    "C++ extensions": "utils.cpp_extension.load utils.cpp_extension.CppExtension",
    "Code from PyTorch Hub": "hub.load hub.list",
    "Quantisation workflows": "ao.quantization.quantize_dynamic ao.quantization.QuantStub",
    "FlexAttention": "nn.attention.flex_attention.flex_attention",
    "Nested tensors": "nested.nested_tensor",
    "Masked tensors": "masked.masked_tensor",
    "Quasi-random numbers": "quasirandom.SobolEngine",
    "The `signal` module's windows": "signal.windows.hann",
    "Options of the older FSDP wrapper (use `fully_shard`)": "distributed.fsdp.ShardingStrategy",
    "ZeRO optimizer": "distributed.optim.ZeroRedundancyOptimizer",
    "Uneven inputs across ranks": "distributed.algorithms.join.Join",
    "Stores and RPC": "distributed.TCPStore distributed.rpc.init_rpc",
}

# The patterns below are matched against the whole of a name such as `torch.svd` or `Tensor.svd`.

# What a program that trains on a CPU would not look for. Classes and functions that a namespace only imports for its
# own use are found by `is_incidental`, and need no pattern.
IRRELEVANT = re.compile(
    r"""
    # Accelerators and other back ends.
      .*\.(ipu|is_ipu|mtia|xpu|record_stream|to_mkldnn) | torch\.(AcceleratorError|Event|Stream)
    | nn\.functional\.(ScalingType|SwizzleType|scaled_mm|scaled_grouped_mm)
    # The internals of TorchScript, of the dispatcher and of PyTorch's own compiler.
    | torch\.(AggregationType|DispatchKey|Tag|Script.*|Sym.*|sym_.*|parse_.*|import_ir_.*|.*_type_.*|fork|wait)
    | torch\.(.*_copy|compiled_with_cxx11_abi|init_num_threads|thread_safe_generator)
    | compiler\.(.*guard.*|.*nested_compile.*|wrap_numpy)
    # Helpers, and older spellings of what Pullback has.
    | .*\.(native_channel_shuffle|.*_with_indices|factory_kwargs|NestedIOFunction|invert_permutation)
    | Tensor\.(const_data_ptr|index|is_neg|module_load|storage_type) | nn\.init\.(dirac|eye|sparse)
    """,
    re.VERBOSE,
)

# A missing name is listed under the first topic that matches it.
TOPICS = {
    "Fourier transforms": r"fft\..*|.*\.i?stft",
    "Complex numbers": r".*\.(angle|complex|polar|imag|isreal|conj_.*|view_as_(complex|real)|cdouble|cfloat|chalf)",
    "Linear algebra": r"linalg\..*|(torch|Tensor)\.(cholesky.*|.*det|p?inverse|lu(_.*)?|.*qr|geqrf|svd.*|pca_lowrank|"
    r"lobpcg|matrix_exp|triangular_solve|chain_matmul|vander)",
    "Special functions": r"special\..*",
    "Sparse tensors": r"(torch|Tensor)\.(.*sparse.*|(col|crow)_indices|hspmm|smm|sspaddmm)",
    "Quantisation": r".*quantize.*|Tensor\.(q_.*|qscheme|int_repr)",
    "Probability distributions": r"distributions\..*",
    "Layers and modules": r"nn\..*|torch\.conv_tbc",
    "Optimizers and data": r"optim\..*|utils\.data\..*",
    "Autograd and transforms": r"autograd\..*|func\..*",
    "Compiling": r"compiler\..*|torch\.(cond|while_loop)",
    "Other tensor functions and settings": r".*",
}

INTRODUCTION = """\
# Coverage

This page lists what a PyTorch {version} program may find missing in Pullback. The large gaps are quantisation
and the sparse layouts other than COO and CSR. Pullback runs on CPUs only,
so names for accelerators are not listed, and nor are PyTorch's internals.
[Running PyTorch programs](python.md) says what exists, and how it differs.

`python tools/coverage.py` writes this page, by comparing the two installed libraries."""
OPS = """\
## Ops

Pullback is tested against OpInfo, PyTorch's database of operator tests. An op passes if its results equal PyTorch's for
each sample in float32, float64, complex128, int64 and bool, its gradients do too, and bad arguments raise. The count
leaves out sparse, quantised, masked and private ops. The Bessel and Airy functions are listed as wrong because
PyTorch's have errors of up to 3e-6 in float64, where Pullback's are within 1e-15 of mpmath's.
`cov` differs in one sample that divides rounding noise by zero.

**{passed} of the {total} ops that are counted pass ({share:.1%}), on {samples:,} samples.**

| Verdict | Count | Ops |
|---|---|---|"""
STAND_INS = """\
## Names that only exist

Libraries such as `transformers` import some missing names, subclass them or use them in `isinstance` checks. Pullback
defines those names so that the libraries load, but calling one raises `NotImplementedError`. So `hasattr` does not tell
whether a feature is supported.

These dtypes exist in the same way, as names, and no tensor can have them:"""


def look_up(package: str, name: str) -> Any:
    """What `torch.svd`, `Tensor.svd` or `linalg` names in a package, or None."""
    words = filter(None, name.removeprefix("torch").split("."))
    try:
        return functools.reduce(getattr, words, importlib.import_module(package))
    except AttributeError:
        return None


def is_missing(name: str) -> bool:
    """A name that Pullback defines only for libraries to import is missing too, and its docstring says so."""
    value = look_up("pullback", name)
    return value is None or (inspect.getdoc(value) or "").startswith("Pullback does not support")


def is_incidental(namespace: Any, name: str) -> bool:
    """Whether a module has the name only because its own code imports it."""
    home = getattr(getattr(namespace, name), "__module__", None) or "torch"
    if not home.startswith("torch"):
        return True
    if not inspect.ismodule(namespace) or namespace.__name__ == "torch":
        return False
    if hasattr(namespace, "__all__") and home != "torch._C._fft":  # `fft.__all__` omits some public transforms.
        return name not in namespace.__all__
    return home in ("torch.overrides", "torch._C", "torch._jit_internal")


def documented(path: str) -> list[str]:
    """The functions, classes and properties that a namespace of PyTorch offers to its users."""
    namespace = look_up("torch", path)
    members = ((name, getattr(namespace, name, None)) for name in dir(namespace) if not name.startswith("_"))
    return [
        f"{path}.{name}"
        for name, value in members
        if (callable(value) or inspect.isdatadescriptor(value))
        and value.__doc__
        and not is_incidental(namespace, name)
        and not IRRELEVANT.fullmatch(f"{path}.{name}")
    ]


def listed(names: Iterable[str]) -> str:
    return ", ".join(f"`{name}`" for name in names)


def features_section() -> str:
    rows = [
        f"| {feature} | {listed(names.split())} |"
        for feature, names in FEATURES.items()
        if all(map(is_missing, names.split()))
    ]
    return "\n".join(["## Missing features", "", "| Feature | For example |", "|---|---|", *rows])


def names_section() -> str:
    missing: dict[str, dict[str, list[str]]] = {topic: {} for topic in TOPICS}
    functions = {full.rpartition(".")[2] for full in filter(is_missing, documented("torch"))}
    for path in NAMESPACES:
        for full in filter(is_missing, documented(path)):
            name = full.rpartition(".")[2]
            if path == "Tensor" and name in functions:
                continue
            topic = next(topic for topic, pattern in TOPICS.items() if re.fullmatch(pattern, full))
            missing[topic].setdefault(path, []).append(name)
    parts = [
        "## Missing functions and classes",
        "Where a function of `torch` is missing, so is the `Tensor` method of the same name.",
    ]
    for topic, namespaces in missing.items():
        if namespaces:
            items = (f"- In `{path}`: {listed(names)}" for path, names in namespaces.items())
            parts += [f"### {topic}", "\n".join(textwrap.fill(item, 120, subsequent_indent="  ") for item in items)]
    return "\n\n".join(parts)


def unusable_dtypes() -> Iterable[str]:
    """PyTorch's dtypes that Pullback can name, but cannot give to a tensor."""
    torch, pullback = importlib.import_module("torch"), importlib.import_module("pullback")
    for name, value in sorted(vars(torch).items()):
        if isinstance(value, torch.dtype) and str(value) == f"torch.{name}" and hasattr(pullback, name):
            try:
                pullback.empty(0, dtype=getattr(pullback, name))
            except TypeError:
                yield name


def ops_section(output: str) -> str:
    summary = SUMMARY.search(output)
    if summary is None:
        raise ValueError("the output has no summary line, so the run did not finish")
    passed, total, samples = map(int, summary.groups())
    faults = set(FAULT.findall(output))
    lines = [OPS.format(passed=passed, total=total, share=passed / total, samples=samples)]
    for kind in ("missing", "wrong"):
        names = sorted(name for found, name in faults if found == kind)
        lines.append(f"| {kind.capitalize()} | {len(names)} | {listed(names)} |")
    return "\n".join(lines)


def current_ops_section() -> str:
    section = re.search(r"^## Ops\n.*?(?=\n\n## )", PAGE.read_text(), re.MULTILINE | re.DOTALL)
    if section is None:
        raise ValueError(f"{PAGE} has no section on ops to keep, so give the operator checker's output")
    return section[0]


def page(ops: str) -> str:
    with warnings.catch_warnings(action="ignore"):  # PyTorch warns of deprecated names as they are looked up.
        introduction = INTRODUCTION.format(version=look_up("torch", "__version__").partition("+")[0])
        stand_ins = f"{STAND_INS}\n{textwrap.fill(listed(unusable_dtypes()), 120)}."
        sections = [introduction, ops, features_section(), names_section(), stand_ins]
    return "\n\n".join(sections) + "\n"


def main(arguments: list[str]) -> str | None:
    if len(arguments) > 1:
        return __doc__
    try:
        PAGE.write_text(page(ops_section(Path(arguments[0]).read_text()) if arguments else current_ops_section()))
    except (OSError, ValueError) as error:
        return f"coverage.py: {error}"
    return None


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
