"""Hooks around a module's forward and backward passes."""

import itertools

import pytest
from side_by_side import agrees, fails_alike, values

import pullback
from pullback import nn


def product(lib):
    class Product(lib.nn.Module):
        def forward(self, a, b, scale=1):
            return a * b * scale, "label", a + b

    return Product()


def leaves(lib):
    return [values(lib, 2, seed=i).requires_grad_() for i in range(2)]


def test_forward_hooks_rewrite_in_order_until_removed():
    def scenario(lib):
        layer = lib.nn.Identity()
        handles = [
            layer.register_forward_pre_hook(lambda _, args: args[0] + "a"),
            layer.register_forward_pre_hook(lambda _, args: (args[0] + "b",), prepend=True),
            layer.register_forward_hook(lambda _, args, output: output + "c"),
            layer.register_forward_hook(lambda _, args, output: output + "d", prepend=True),
            layer.register_forward_hook(lambda *_: None),
        ]
        results = [layer("")]
        for handle in handles:
            handle.remove()
            results.append(layer(""))
        return results

    agrees(scenario)


def test_hooks_with_kwargs_see_and_replace_them():
    def scenario(lib):
        layer = product(lib)
        layer.register_forward_pre_hook(lambda _, args, kw: (args, {"scale": kw["scale"] + 1}), with_kwargs=True)
        layer.register_forward_hook(lambda _, args, kw, output: (args, kw, output), with_kwargs=True)
        return layer(2, 3, scale=4)

    agrees(scenario)


def test_a_hook_may_remove_itself():
    layer = nn.Identity()
    handle = layer.register_forward_hook(lambda *_: handle.remove() or "once")
    assert [layer("plain"), layer("plain")] == ["once", "plain"]


def test_only_hooks_marked_always_call_run_after_a_failure():
    def scenario(lib):
        layer, seen = product(lib), []
        layer.register_forward_hook(lambda _, args, output: seen.append("ordinary"))
        layer.register_forward_hook(lambda _, args, output: seen.append((args, output)), always_call=True)
        with pytest.raises(TypeError):
            layer(None, None)
        return seen

    agrees(scenario)


def test_backward_hooks_see_and_replace_the_gradients_at_the_boundary():
    def scenario(lib):
        layer, inputs, seen = product(lib), leaves(lib), []
        layer.register_full_backward_pre_hook(lambda _, grads: (grads[0] * 10, None, grads[2]))
        layer.register_full_backward_hook(lambda _, inner, outer: (inner[0], -inner[1]))
        layer.register_full_backward_hook(lambda _, inner, outer: seen.append((inner, outer)), prepend=True)
        first, label, second = layer(*inputs)
        (first + second * 2 + inputs[1]).sum().backward()
        return label, seen, [leaf.grad for leaf in inputs]

    agrees(scenario)


def test_a_constant_argument_has_no_gradient():
    """PyTorch computes one for it anyway, so it is no oracle here."""
    layer, seen = product(pullback), []
    layer.register_full_backward_hook(lambda _, inner, outer: seen.extend(inner))
    layer(pullback.tensor(2.0), pullback.tensor(3.0, requires_grad=True))[0].backward()
    assert (seen[0], seen[1].item()) == (None, 2)


def test_an_unused_output_has_no_gradient():
    def scenario(lib):
        layer, seen = product(lib), []
        layer.register_full_backward_hook(lambda _, inner, outer: seen.append((inner, outer)))
        layer(*leaves(lib))[0].sum().backward()
        return seen

    agrees(scenario)


@pytest.mark.filterwarnings("ignore:Full backward hook")
def test_a_backward_hook_runs_when_only_parameters_need_gradients():
    def scenario(lib):
        layer, seen = lib.nn.Linear(2, 1), []
        layer.register_full_backward_hook(lambda _, inner, outer: seen.append((inner, outer)))
        layer(lib.ones(2)).backward()
        return seen

    agrees(scenario)


def test_each_call_pairs_its_own_gradients():
    def scenario(lib):
        layer, (x, _), seen = lib.nn.Tanh(), leaves(lib), []
        layer.register_full_backward_hook(lambda _, inner, outer: seen.extend(itertools.chain(inner, outer)))
        layer(layer(x)).sum().backward()
        return seen

    agrees(scenario)


def test_a_backward_hook_must_return_as_many_gradients_as_it_got():
    def scenario(lib):
        layer = product(lib)
        layer.register_full_backward_hook(lambda _, inner, outer: inner[:1])
        layer(*leaves(lib))[0].sum().backward()

    fails_alike(scenario, "returned 1 gradients, but was given 2")
