"""Constraints, transforms and the registries that join them."""

import math

import pytest
from side_by_side import agrees, fails_alike, values

import pullback

TRANSFORMS = {
    "abs": lambda d, lib: d.AbsTransform(),
    "affine": lambda d, lib: d.AffineTransform(values(lib, 3), values(lib, 3, seed=1), event_dim=1),
    "cat": lambda d, lib: d.CatTransform([d.ExpTransform(), d.AffineTransform(1.0, -2.0)], -1, [1, 2]),
    "cat of vectors": lambda d, lib: d.CatTransform([d.AffineTransform(1.0, 3.0, 1), d.ExpTransform()], -1, [2, 1]),
    "cdf": lambda d, lib: d.CumulativeDistributionTransform(d.Normal(values(lib, 3), 2.0)),
    "composed": lambda d, lib: d.ComposeTransform([d.StickBreakingTransform(), d.ExpTransform().inv]),
    "corr_cholesky": lambda d, lib: d.CorrCholeskyTransform(),
    "identity": lambda d, lib: d.identity_transform,
    "independent": lambda d, lib: d.IndependentTransform(d.SigmoidTransform(), 2),
    "lower_cholesky": lambda d, lib: d.LowerCholeskyTransform(),
    "positive_definite": lambda d, lib: d.PositiveDefiniteTransform(),
    "power": lambda d, lib: d.ComposeTransform([d.SoftplusTransform(), d.PowerTransform(values(lib, 3))]),
    "reshape": lambda d, lib: d.ReshapeTransform((3, 3), (9,)),
    "softmax": lambda d, lib: d.SoftmaxTransform(),
    "stack": lambda d, lib: d.StackTransform([d.ExpTransform(), d.TanhTransform()], 0),
    "stick_breaking": lambda d, lib: d.StickBreakingTransform(),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_transforms_follow_the_oracle(name):
    def scenario(lib):
        transform, x = TRANSFORMS[name](lib.distributions, lib), values(lib, 2, 3, 3).requires_grad_()
        y = transform(x)
        found = [y, transform.inv(y), lib.autograd.grad(y.sin().sum(), x)[0], transform.bijective]
        found += [transform.domain.event_dim, transform.codomain.event_dim, repr(transform.inv).split("(")[0]]
        found += [tuple(transform.forward_shape(x.shape)), tuple(transform.inverse_shape(y.shape))]
        return [*found, transform.log_abs_det_jacobian(x, y)] if transform.bijective else found

    agrees(scenario)


def test_the_log_determinant_for_correlations_is_that_of_the_jacobian():
    transform, x = pullback.distributions.CorrCholeskyTransform(), values(pullback, 10)
    free = pullback.func.jacrev(lambda x: pullback.distributions.utils.tril_matrix_to_vec(transform(x), -1))(x)
    assert transform.log_abs_det_jacobian(x, transform(x)).item() == pytest.approx(free.diagonal().log().sum().item())


CONSTRAINTS = {
    **dict.fromkeys(["real", "real_vector", "positive", "nonnegative", "unit_interval", "simplex", "corr_cholesky"]),
    **dict.fromkeys(["lower_cholesky", "positive_definite", "positive_semidefinite", "lower_triangular", "square"]),
    **dict.fromkeys(["symmetric", "boolean", "one_hot", "nonnegative_integer", "positive_integer"]),
    **dict.fromkeys(["greater_than", "greater_than_eq", "less_than", "multinomial"], lambda c: [1]),
    **dict.fromkeys(["interval", "half_open_interval", "integer_interval"], lambda c: [-1, 1]),
    "cat": lambda c: [[c.positive, c.less_than(1)], -1, [2, 1]],
    "stack": lambda c: [[c.positive, c.real, c.unit_interval], -1],
    "independent": lambda c: [c.simplex, 1],
}


def constraint(lib, name):
    module, arguments = lib.distributions.constraints, CONSTRAINTS[name]
    return getattr(module, name) if arguments is None else getattr(module, name)(*arguments(module))


@pytest.mark.parametrize("name", CONSTRAINTS)
def test_constraints_accept_what_the_oracles_do(name):
    def scenario(lib):
        made, any_values, identity = constraint(lib, name), values(lib, 3, 3), lib.eye(3, dtype=lib.float64)
        tried = [any_values, any_values.tril(), any_values.softmax(-1), any_values @ any_values.T, identity, -identity]
        # PyTorch calls every symmetric matrix of a batch positive-definite if another one is not symmetric.
        return made.check(lib.stack(tried[:3])), made.check(lib.stack(tried[3:])), made.is_discrete, made.event_dim

    agrees(scenario)


@pytest.mark.parametrize("registry", ["biject_to", "transform_to"])
@pytest.mark.parametrize("name", CONSTRAINTS)
def test_the_registries_map_onto_each_constraint_as_the_oracles_do(registry, name):
    def scenario(lib):
        try:
            transform = getattr(lib.distributions, registry)(constraint(lib, name))
        except NotImplementedError as error:
            return str(error)
        result = transform(values(lib, 3, 3))
        return result, constraint(lib, name).check(result).all(), transform.inv(result)

    agrees(scenario)


def test_a_registry_takes_new_constraints():
    d = pullback.distributions

    class Angle(d.constraints.Constraint):
        pass

    registry = d.constraint_registry.ConstraintRegistry()
    registry.register(Angle())(lambda _: d.AffineTransform(0, math.pi))
    assert registry(Angle())(pullback.ones(())).item() == pytest.approx(math.pi)


def test_transforms_are_equal_if_their_parameters_are():
    def scenario(lib):
        d = lib.distributions
        made = [d.ExpTransform(), d.ExpTransform().inv, d.AffineTransform(0, 2), d.AffineTransform(0, 3)]
        made += [d.AffineTransform(0, 2, 1), d.ComposeTransform([d.ExpTransform()]), d.ExpTransform(cache_size=1)]
        return [[a == b for b in made if a.event_dim == b.event_dim] for a in made]

    agrees(scenario)


def test_a_cache_makes_the_inverse_exact():
    d, x = pullback.distributions, pullback.tensor([30.0])
    transform = d.ComposeTransform([d.TanhTransform(), d.AffineTransform(0, 2)]).with_cache()
    assert transform.inv(transform(x)) is x


def test_a_dependent_constraint_is_known_only_for_an_instance():
    agrees(lambda lib: lib.distributions.constraints.is_dependent(lib.distributions.Uniform.support))
    agrees(lambda lib: lib.distributions.Categorical.support.is_discrete)
    fails_alike(lambda lib: lib.distributions.constraints.dependent.event_dim, "only for an instance")


@pytest.mark.parametrize("diag", [-2, -1, 0, 1, 2])
def test_a_triangle_becomes_a_vector_and_back(diag):
    utils, matrices = pullback.distributions.utils, values(pullback, 2, 4, 4)
    assert utils.vec_to_tril_matrix(utils.tril_matrix_to_vec(matrices, diag), diag).equal(matrices.tril(diag))


def test_shapes_that_do_not_fit_are_refused():
    fails_alike(lambda lib: lib.distributions.CorrCholeskyTransform().forward_shape((4,)), "4 elements")
    fails_alike(lambda lib: lib.distributions.ReshapeTransform((2,), (3,)), "differ")
    d = pullback.distributions
    with pytest.raises(ValueError, match="events of 1 dimensions"):
        d.TransformedDistribution(d.Normal(0.0, 1.0), d.StickBreakingTransform())
