"""Public behaviour that scientific libraries rely on."""

import collections
from datetime import timedelta

import pytest
import torch
from torch import distributions, nn
from torch.utils import _pytree as pytree

MATRIX = [[4.0, 2.0], [2.0, 5.0]]


def close(actual, expected):
    torch.testing.assert_close(actual, torch.tensor(expected), rtol=1e-4, atol=1e-5)


def test_the_module_is_named_torch():
    assert torch.__name__ == "torch"  # Pyro asserts this when it is imported.


def test_solve_and_inverse_have_gradients():
    a = torch.tensor(MATRIX, requires_grad=True)
    torch.linalg.solve(a, torch.tensor([6.0, 7.0])).sum().backward()
    close(a.grad, [[-3 / 16] * 2, [-2 / 16] * 2])
    close(torch.linalg.inv_ex(a).inverse.detach() * 16, [[5.0, -2], [-2, 4]])


def test_cholesky_and_triangular_solves():
    factor, info = torch.linalg.cholesky_ex(torch.tensor(MATRIX))
    close(factor, [[2.0, 0], [1, 2]])
    close(torch.linalg.solve_triangular(factor, torch.tensor([[2.0], [3.0]]), upper=False), [[1.0], [1.0]])
    close(torch.cholesky_solve(torch.tensor([[6.0], [7.0]]), factor), [[1.0], [1.0]])
    assert info == 0


def test_spectra_and_determinants():
    a = torch.tensor([[2.0, 1.0], [1.0, 2.0]])
    close(torch.linalg.eigh(a).eigenvalues, [1.0, 3.0])
    close(torch.linalg.svd(a).S, [3.0, 1.0])
    close(torch.linalg.slogdet(a).logabsdet.exp(), 3.0)
    close(torch.linalg.qr(a).R.diagonal().prod().abs(), 3.0)


def test_a_real_transform_is_differentiable():
    x = torch.tensor([1.0, 2.0, 3.0, 4.0], requires_grad=True)
    torch.fft.irfft(2 * torch.fft.rfft(x)).square().sum().backward()
    close(x.grad, [8.0, 16, 24, 32])


def test_constraints_have_transforms():
    assert distributions.transform_to(distributions.constraints.positive)(torch.tensor(0.0)) == 1
    close(distributions.biject_to(distributions.constraints.simplex)(torch.zeros(1)), [0.5, 0.5])


@pytest.mark.parametrize(
    "name", ["dependent", "dependent_property", "is_dependent", "corr_cholesky", "symmetric", "stack"]
)
def test_constraints_are_listed(name):
    assert name in distributions.constraints.__all__


def test_an_inverse_transform_has_the_class_that_flow_libraries_patch():
    assert isinstance(distributions.ExpTransform().inv, distributions.transforms._InverseTransform)


def test_sobol_points():
    close(torch.quasirandom.SobolEngine(2).draw(4), [[0, 0], [0.5, 0.5], [0.75, 0.25], [0.25, 0.75]])


def test_an_orthogonal_weight():
    weight = nn.utils.parametrizations.orthogonal(nn.Linear(2, 2)).weight.detach()
    close(weight @ weight.T, [[1.0, 0], [0, 1]])


def test_a_csr_matrix_multiplies():
    close(torch.tensor(MATRIX).to_sparse_csr() @ torch.ones(2, 1), [[6.0], [7.0]])


def test_the_real_line_has_no_bounds_to_read():
    # Code asks for bounds to choose a grid, and would make one of NaN from infinite ones.
    domain = torch.distributions.constraints.real
    grid = torch.linspace(getattr(domain, "lower_bound", -1.0), getattr(domain, "upper_bound", 1.0), 3)
    assert grid.tolist() == [-1, 0, 1]


def test_a_named_result_is_an_instance_of_its_class():
    values, indices = found = torch.tensor(MATRIX).max(0)
    assert isinstance(found, torch.return_types.max)
    assert torch.return_types.max((values, indices)).indices is indices


def test_row_indices_convert_to_row_starts_and_back():
    rows, columns = torch.tensor([0, 0, 2]), torch.tensor([1, 2, 0])
    starts = torch._convert_indices_from_coo_to_csr(rows, 4)
    assert starts.tolist() == [0, 2, 2, 3, 3]
    assert torch._convert_indices_from_csr_to_coo(starts, columns).tolist() == [[0, 0, 2], [1, 2, 0]]


def test_private_functions_that_image_libraries_call():
    assert torch._shape_as_tensor(torch.ones(2, 3)).tolist() == [2, 3]
    close(torch._sample_dirichlet(torch.ones(2, 3)).sum(-1), [1.0, 1.0])
    assert torch.binomial(torch.tensor([5.0, 5.0]), torch.tensor([0.0, 1.0])).tolist() == [0, 5]


def test_a_weak_dictionary_tells_equal_tensors_apart_and_keeps_none_alive():
    from torch.utils.weak import WeakIdKeyDictionary

    first, second, table = torch.ones(2), torch.ones(2), WeakIdKeyDictionary()
    table[first], table[second] = "first", "second"
    del first
    assert list(table.values()) == ["second"]


def test_attention_merges_its_masks():
    causal, padding = torch.tensor([[0, 1], [0, 0]]), torch.tensor([[0, 2]])
    merged, kind = nn.MultiheadAttention(2, 2).merge_masks(causal, padding, torch.ones(1, 2, 2))
    assert (merged.tolist(), kind) == ([[[[0, 3], [0, 2]]] * 2], 2)


def test_leaves_have_paths():
    tree = {"a": [1, collections.namedtuple("Pair", "x y")(2, (3,))]}
    named = pytree.tree_map_with_path(lambda path, leaf: f"{pytree.keystr(path)}={leaf}", tree)
    assert pytree.tree_leaves(named) == ["['a'][0]=1", "['a'][1].x=2", "['a'][1].y[0]=3"]
    path, leaf = pytree.tree_flatten_with_path(tree)[0][0]
    assert path[1].get(path[0].get(tree)) == leaf == 1


def test_a_shared_file_is_made_and_written_and_a_private_one_is_not(tmp_path):
    path = str(tmp_path / "numbers")
    torch.from_file(path, shared=True, size=2, dtype=torch.int16).fill_(7)
    torch.from_file(path, size=2, dtype=torch.int16).zero_()
    assert torch.from_file(path, shared=True, size=2, dtype=torch.int16).tolist() == [7, 7]
    with pytest.raises(RuntimeError):
        torch.from_file(path, size=4, dtype=torch.int16)


@pytest.mark.beyond_pytorch("it overwrites the first byte")
def test_growing_a_shared_file_keeps_its_contents(tmp_path):
    (path := tmp_path / "numbers").write_bytes(bytes([7, 8]))
    assert torch.from_file(str(path), shared=True, size=3, dtype=torch.uint8).tolist() == [7, 8, 0]


def test_in_place_functions_and_their_aliases():
    x = torch.tensor([1.0, 0.0])
    assert torch.arccos_(x) is torch.clip_(x, max=1) is torch.expm1_(x) is x
    close(x, [0.0, 1.71828])


def test_jits_isinstance_looks_at_items():
    assert torch.jit.isinstance({"a": [torch.ones(1)]}, dict[str, list[torch.Tensor]])
    assert torch.jit.isinstance((1, None), tuple[int, str | None])
    assert not torch.jit.isinstance({"a": 1}, dict[str, torch.Tensor])
    assert not torch.jit.isinstance([1], torch.Tensor)


def test_a_hash_store_counts_and_times_out():
    store = torch.distributed.HashStore()
    store.set("n", "2")
    assert (store.add("n", 3), store.get("n"), store.num_keys(), store.delete_key("n")) == (5, b"5", 1, True)
    with pytest.raises(RuntimeError):
        store.wait(["n"], timedelta(milliseconds=1))


def test_lbfgs_counts_no_iterations_at_a_minimum():
    x = torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.LBFGS([x])
    optimizer.step(lambda: x.square().sum())
    assert optimizer.state[x]["n_iter"] == 0


def test_the_switches_that_monai_and_tensordict_ask_about():
    with torch.backends.__allow_nonbracketed_mutation(), torch.overrides.TorchFunctionMode():
        assert torch._C._is_torch_function_mode_enabled()
    assert not torch._C._is_torch_function_mode_enabled()
    assert not torch.__future__.get_swap_module_params_on_conversion()
    assert torch._guards.active_fake_mode() is None
    assert torch._C._get_default_device() == "cpu"


def test_views_are_aliases_and_copies_are_not():
    x = torch.ones(3)
    assert torch._C._is_alias_of(x, x[1:]) and not torch._C._is_alias_of(x, x.clone())
    assert isinstance(x.untyped_storage(), torch.StorageBase)


def test_peft_draws_from_wishart_without_its_corrections():
    samples = distributions.Wishart(torch.tensor(9.0), torch.eye(2))._bartlett_sampling(torch.Size([4000]))
    torch.testing.assert_close(samples.mean(0), 9 * torch.eye(2), rtol=0, atol=0.5)
