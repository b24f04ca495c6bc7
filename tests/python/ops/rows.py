"""The vocabulary of the sample table. A sample describes its arguments, so either library can build and run it."""

import copy
import functools
from dataclasses import dataclass, replace

import numpy as np

FLOATS = ("float64", "float32", "float16", "bfloat16")
COMPLEX = ("complex128", "complex64")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
DTYPES = (*FLOATS, *INTEGERS, "bool")


@functools.cache
def drawn(shape, low, high, dtype, seed):
    if dtype in COMPLEX:
        return drawn(shape, low, high, "float64", seed) + 1j * drawn(shape, -1, 1, "float64", (*seed, 1))
    rng = np.random.default_rng(seed)
    if dtype in FLOATS:
        # One element in each of equal cells, so that there are no ties for finite differences to straddle.
        count = int(np.prod(shape))
        cells = (rng.permutation(count) + rng.uniform(0.1, 0.9, count)) / max(count, 1)
        return (low + cells * (high - low)).reshape(shape)
    if dtype == "bool":
        return np.asarray((rng.random(shape) < 0.5) | (low > 0))
    low = np.ceil(max(low, 0) if dtype == "uint8" else low)
    return np.asarray(rng.integers(low, max(high, low), shape, endpoint=True))


@dataclass(frozen=True, repr=False)
class Input:
    """A tensor argument. Unless it fixes them, it has the dtype under test and seeded elements between the bounds."""

    shape: tuple[int, ...]
    low: float = -3
    high: float = 3
    dtype: str | None = None
    data: object = None
    strided: bool = False

    def build(self, lib, dtype, seed, device):
        dtype = self.dtype or dtype
        elements = drawn(self.shape, self.low, self.high, dtype, seed) if self.data is None else np.array(self.data)
        tensor = lib.tensor(elements, dtype=getattr(lib, dtype), device=device)
        if not self.strided:
            return tensor
        backwards = tuple(reversed(range(tensor.dim())))
        return tensor.new_zeros((*self.shape[::-1], 2))[..., 1].permute(backwards).copy_(tensor)

    def __repr__(self):
        return f"{'strided' if self.strided else self.dtype or 't'}{list(self.shape)}"


class Named(str):
    """An attribute of the library, such as a dtype."""

    __slots__ = ()


def t(*shape, **options):
    return Input(shape, **options)


def strided(*shape, **options):
    """Lies in memory with its axes reversed, with gaps and at an offset."""
    return Input(shape, strided=True, **options)


def positive(*shape, **options):
    return Input(shape, low=0.5, **options)


def mask(*shape):
    return Input(shape, dtype="bool")


def below(limit, *shape, dtype="int64"):
    """Positions from 0 up to `limit`, which may repeat."""
    return Input(shape, 0, limit - 1, dtype)


def given(data, dtype=None):
    return Input(np.shape(data), dtype=dtype, data=data)


def at(data):
    return given(data, "int64")


def substitute(value, function):
    """`value` with `function` applied to everything in its lists, tuples and dicts."""
    if isinstance(value, list | tuple):
        return type(value)(substitute(item, function) for item in value)
    if isinstance(value, dict):
        return {key: substitute(item, function) for key, item in value.items()}
    return function(value)


class Sample:
    """The arguments of one call."""

    def __init__(self, /, *args, **kwargs):
        self.arguments = (args, kwargs)
        self.exemptions = {}

    def without(self, *checks, because):
        """Leaves out checks, by their names or those of dtypes."""
        exempt = copy.copy(self)
        exempt.exemptions = self.exemptions | dict.fromkeys(checks, because)
        return exempt

    @functools.cached_property
    def inputs(self):
        found = []
        substitute(self.arguments, found.append)
        return [value for value in found if isinstance(value, Input)]

    def within(self, low, high):
        def bound(value):
            return replace(value, low=low, high=high) if isinstance(value, Input) else value

        args, kwargs = substitute(self.arguments, bound)
        return Sample(*args, **kwargs)

    def __repr__(self):
        args, kwargs = self.arguments
        return ",".join([*map(repr, args), *(f"{key}={value!r}" for key, value in kwargs.items())]).replace(" ", "")


S = Sample


def floats_only(sample):
    return sample.without(*INTEGERS, "bool", because="PyTorch refuses these dtypes unless there are no elements")


def no_bool(sample):
    return sample.without("bool", because="PyTorch refuses bool unless there is nothing to compute")


def function_named(lib, name):
    if name.startswith(("fft_", "linalg_", "special_")):
        module, _, function = name.partition("_")
        return getattr(getattr(lib, module), function)
    for owner in (lib.nn.functional if name in _LAYERS_FIRST else lib, lib, lib.nn.functional, lib.Tensor):
        if hasattr(owner, name):
            return getattr(owner, name)
    raise AttributeError(name)


# PyTorch has functions of these names with other parameters than its layers have.
_LAYERS_FIRST = ("batch_norm", "dropout", "embedding", "layer_norm", "max_pool1d", "max_pool2d")


@dataclass(frozen=True)
class Case:
    """One sample of one op. `call(lib, *args, **kwargs)` runs it; by default, that is the function of its name."""

    name: str
    sample: Sample
    call: object
    exemptions: dict[str, str]

    def tensors(self, lib, dtype, seed=0, device="cpu"):
        inputs = self.sample.inputs
        return [each.build(lib, dtype, (seed, i), device) for i, each in enumerate(inputs)]

    def run(self, lib, tensors, function=None, **more):
        """The results as a tuple, with `tensors` in the places of the sample's inputs."""
        remaining = iter(tensors)

        def fill(value):
            if isinstance(value, Input):
                return next(remaining)
            return getattr(lib, value) if isinstance(value, Named) else value

        args, kwargs = substitute(self.sample.arguments, fill)
        if function is None and self.call is not None:
            results = self.call(lib, *args, **kwargs, **more)
        else:
            results = (function or function_named(lib, self.name))(*args, **kwargs, **more)
        return tuple(results) if isinstance(results, list | tuple) else (results,)

    def dtypes(self, among=DTYPES):
        """Those to test. If no input follows the dtype under test, one is enough."""
        varies = any(each.dtype is None for each in self.sample.inputs)
        return [dtype for dtype in (among if varies else among[:1]) if dtype not in self.exemptions]

    def results(self, lib, dtype):
        return self.run(lib, self.tensors(lib, dtype))

    def __str__(self):
        return f"{self.name}({self.sample})"


def row(names, *samples, call=None, without=(), because=None):
    """The cases of one or more ops, named with spaces between. A check is left out only with a reason."""
    assert bool(without) == bool(because)
    exemptions = dict.fromkeys(without, because)
    return [Case(name, sample, call, exemptions | sample.exemptions) for name in names.split() for sample in samples]
