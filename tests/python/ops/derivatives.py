"""A case as a function of its floating inputs."""

import numpy as np

from .rows import FLOATS


def varied_positions(case):
    return [i for i, each in enumerate(case.sample.inputs) if each.dtype in (None, *FLOATS)]


def may_have_derivatives(case):
    is_exempt = not case.exemptions.keys().isdisjoint(["elements", "derivatives"])
    return bool(varied_positions(case)) and not is_exempt and not case.name.endswith(NEVER_REAL)


# These refuse floating inputs.
NEVER_REAL = ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not", ".and_", ".or_", ".xor", ".invert")


def as_function(case, lib, tensors, op=None):
    """The function from the floating inputs to the floating results, and those inputs."""
    positions = varied_positions(case)

    def function(*varied):
        replaced = dict(zip(positions, varied, strict=True))
        results = case.run(lib, [replaced.get(i, tensor) for i, tensor in enumerate(tensors)], op)
        return tuple(result for result in results if result.is_floating_point() or result.is_complex())

    return function, [tensors[i] for i in positions]


def weighted_sum(lib, results):
    """A number that depends on each element of the results in a different way."""
    rng = np.random.default_rng(1)
    terms = (result * lib.tensor(np.asarray(rng.uniform(0.5, 1.5, tuple(result.shape)))) for result in results)
    return sum(((term * (0.8 - 0.6j)).real if term.is_complex() else term).sum() for term in terms)
