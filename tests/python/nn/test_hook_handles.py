"""The handles that remove hooks, and the options that go with a hook."""

import copy
import pickle

import pytest
from side_by_side import agrees, values

import pullback


def doubled(module, args, output):
    return 2 * output


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda module: pickle.loads(pickle.dumps(module))])
def test_a_copied_handle_removes_the_hook_of_the_copy(duplicate):
    def scenario(lib):
        module = lib.nn.Identity()
        module.handle = module.register_forward_hook(doubled)
        twin = duplicate(module)
        twin.handle.remove()
        return module(values(lib, 2)), twin(values(lib, 2))

    agrees(scenario)


def test_a_copied_handle_leaves_a_tensors_hook_in_place():
    x = pullback.ones((), requires_grad=True)
    copy.deepcopy(x.register_hook(lambda grad: 2 * grad)).remove()
    x.backward()
    assert x.grad == 2


def test_a_new_hook_does_not_displace_one_from_another_process():
    module = pullback.nn.Identity()
    next_id = module.register_forward_hook(doubled).id + 1
    module._forward_hooks[next_id] = doubled
    module.register_forward_hook(doubled)
    assert module(pullback.ones(())) == 8


def test_only_hooks_with_an_option_are_listed_as_having_it():
    def scenario(lib):
        module = lib.nn.Identity()
        module.register_forward_hook(doubled)
        handle = module.register_forward_hook(doubled, always_call=True)
        counts = [len(module._forward_hooks_with_kwargs), len(module._forward_hooks_always_called)]
        handle.remove()
        return counts, len(module._forward_hooks_always_called)

    agrees(scenario)


def test_a_hook_for_every_module_takes_keywords_and_runs_on_failure():
    def scenario(lib):
        seen, register = [], lib.nn.modules.module.register_module_forward_hook
        with register(lambda module, args, kwargs, output: seen.append(list(kwargs)), with_kwargs=True):
            lib.nn.Identity()(input=1)
        with register(lambda module, args, output: seen.append(output), always_call=True), pytest.raises(TypeError):
            lib.nn.Identity()()
        return seen

    agrees(scenario)


def test_a_global_hook_and_one_from_another_process_may_share_an_id():
    module, seen = pullback.nn.Identity(), []
    register = pullback.nn.modules.module.register_module_forward_hook
    with register(lambda module, args, kwargs, output: seen.append(output), with_kwargs=True) as handle:
        module._forward_hooks[handle.id] = doubled
        assert module(1) == 2 and seen == [1]
