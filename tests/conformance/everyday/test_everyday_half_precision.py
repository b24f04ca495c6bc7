"""Sums of halves are kept in float32, in ops, gradients and optimizers."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn


@pytest.mark.parametrize(("dtype", "count"), [(torch.bfloat16, 1024), (torch.float16, 4096)])
def test_half_precision_scatter_add_and_gather_gradient_accumulate_widely(dtype, count):
    w, index = torch.zeros(2, dtype=dtype, requires_grad=True), torch.zeros(count, dtype=torch.long)
    w.gather(0, index).sum().backward()
    assert w.grad.tolist() == [count, 0]
    assert w.scatter_add(0, index, torch.ones(count, dtype=dtype)).tolist() == [count, 0]


@pytest.mark.parametrize("name", ["subscript", "index_select", "pad"])
@pytest.mark.beyond_pytorch("they stop at 256")
def test_bfloat16_gradient_of_a_much_indexed_element_keeps_growing(name):
    w, index = torch.ones(1, dtype=torch.bfloat16, requires_grad=True), torch.zeros(1024, dtype=torch.long)
    out = {
        "subscript": lambda: w[index],
        "index_select": lambda: w.index_select(0, index),
        "pad": lambda: F.pad(w.view(1, 1, 1), (0, 1023), mode="replicate"),
    }[name]()
    out.sum().backward()
    assert w.grad.item() == 1024


@pytest.mark.beyond_pytorch("it gives NaN")
def test_float16_adam_leaves_a_weight_with_a_zero_gradient():
    w = nn.Parameter(torch.ones(2, dtype=torch.float16))
    w.grad = torch.tensor([0.0, 1.0]).half()
    torch.optim.Adam([w], lr=0.5).step()
    assert w.tolist() == [1, 0.5]


@pytest.mark.parametrize("name", ["index_add", "index_put", "put", "scatter_reduce", "rows", "strided"])
@pytest.mark.beyond_pytorch("most of them stop at 256")
def test_every_bfloat16_scatter_keeps_growing(name):
    x, index, ones = torch.ones(3).bfloat16(), torch.ones(1023, dtype=torch.long), torch.ones(1023).bfloat16()
    out = {
        "index_add": lambda: x.index_add(0, index, ones),
        "index_put": lambda: x.index_put((index,), ones, accumulate=True),
        "put": lambda: x.put(index, ones, accumulate=True),
        "scatter_reduce": lambda: x.scatter_reduce(0, index, ones, "sum"),
        "rows": lambda: x[:, None].repeat(1, 70).index_add(0, index, ones[:, None].repeat(1, 70))[:, -1],
        "strided": lambda: x.repeat(2)[::2].index_put_((index,), ones, accumulate=True),
    }[name]()
    assert out.tolist() == [1, 1024, 1]


@pytest.mark.beyond_pytorch("they overflow")
def test_float16_means_whose_terms_or_sums_overflow():
    large, index = torch.full((100,), 1000.0).half(), torch.zeros(100, dtype=torch.long)
    assert torch.zeros(1).half().scatter_reduce(0, index, large, "mean", include_self=False).item() == 1000
    assert F.mse_loss(F.pad(large[:1], (0, 99)), torch.zeros(100).half()).item() == 10_000


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["Adam", "AdamW", "NAdam", "RAdam", "Adamax", "RMSprop", "Adagrad", "Adadelta"])
@pytest.mark.beyond_pytorch("its state is a half, which underflows or stops moving")
def test_an_optimizer_takes_the_steps_that_it_takes_in_float32(name, dtype):
    def last_step(weight):
        optimizer = getattr(torch.optim, name)([weight], lr=1.0)
        for _ in range(400):
            weight.data.zero_()
            weight.grad = torch.tensor([0, 2**-13, 1], dtype=weight.dtype)
            optimizer.step()
        return weight.detach().to(dtype)

    torch.testing.assert_close(*(last_step(nn.Parameter(torch.zeros(3, dtype=t))) for t in (dtype, torch.float32)))
