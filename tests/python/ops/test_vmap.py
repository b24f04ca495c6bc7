"""Every case under `vmap`, against a loop, with each subset of its tensors batched."""

import itertools

import pullback
from pullback import func

from .derivatives import as_function, may_have_derivatives, varied_positions, weighted_sum
from .oracle import answers, assert_same
from .table import each_case

BATCH = 3


def assert_vmap_matches_loop(case, function, dtype):
    samples = [case.tensors(pullback, dtype, seed) for seed in range(BATCH)]
    count = len(samples[0])
    batchable = varied_positions(case) if "vmap of constants" in case.exemptions else range(count)
    axis = 0 if "vmap of inner axes" in case.exemptions else -1
    for size in range(1, len(batchable) + 1):
        for batched in itertools.combinations(batchable, size):
            calls = [[sample[i] if i in batched else samples[0][i] for i in range(count)] for sample in samples]
            expected = [pullback.stack(column) for column in zip(*(function(*call) for call in calls), strict=True)]
            for dim in {0, axis} if expected else ():
                columns = enumerate(zip(*calls, strict=True))
                arguments = [pullback.stack(column, dim) if i in batched else column[0] for i, column in columns]
                in_dims = tuple(dim if i in batched else None for i in range(count))
                assert_same(func.vmap(function, in_dims)(*arguments), expected, f"in_dims={in_dims}")


@each_case("vmap", "elements", where=lambda case: case.sample.inputs)
def test_vmap_matches_a_loop(case):
    for dtype, _ in answers(case.results, case.dtypes(["float64", "int32"])):
        assert_vmap_matches_loop(case, lambda *tensors: case.run(pullback, tensors), dtype)


@each_case("vmap", where=may_have_derivatives)
def test_vmap_of_grad_matches_a_loop(case):
    def gradients(*tensors):
        function, inputs = as_function(case, pullback, tensors)
        return func.grad(lambda *varied: weighted_sum(pullback, function(*varied)), tuple(range(len(inputs))))(*inputs)

    function, inputs = as_function(case, pullback, case.tensors(pullback, "float64"))
    if function(*inputs):
        assert_vmap_matches_loop(case, gradients, "float64")
