"""Models of `transformers`, exported as programs and to ONNX, and run at other sizes than the example's."""

import pytest
import torch
import transformers
from torch.export import Dim, export
from torch.testing import assert_close
from torch.utils._pytree import tree_leaves
from transformers.integrations.executorch import register_dynamic_cache_export_support

TINY = {"vocab_size": 11, "hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 2, "num_attention_heads": 2}
BATCH, LENGTH = Dim("batch", max=64), Dim("length", max=64)


def llama(use_cache=False):
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(**TINY, num_key_value_heads=1, use_cache=use_cache))


def bert():
    return transformers.BertModel(transformers.BertConfig(**TINY))


def padded(batch, length):
    mask = torch.ones(batch, length, dtype=torch.long)
    mask[0, length // 2 + 1 :] = 0
    return {"input_ids": torch.randint(11, (batch, length)), "attention_mask": mask}


@pytest.mark.parametrize("make", [bert, llama])
def test_a_model_keeps_its_mask_and_its_result_class_at_any_size(make):
    model, sizes = make().eval(), dict.fromkeys(padded(1, 1), {0: BATCH, 1: LENGTH})
    program = export(model, (), padded(3, 5), dynamic_shapes=sizes)
    converted = torch.onnx.export(model, (), kwargs=padded(3, 5), dynamic_shapes=sizes)
    for inputs in (padded(1, 1), padded(2, 2), padded(4, 16)):
        expected, actual = model(**inputs), program.module()(**inputs)
        assert type(actual) is type(expected)
        assert_close(actual, expected)
        assert_close(converted(**inputs), tree_leaves(expected))


@pytest.mark.beyond_pytorch("it wants the mask's length as an expression of the other two")
@torch.no_grad()
def test_a_cache_goes_in_and_comes_out_longer():
    register_dynamic_cache_export_support()
    model, layers = llama(use_cache=True).eval(), [{0: BATCH, 2: Dim("past")}] * 2

    def step(batch, past, length):
        (cache,) = model(torch.randint(11, (batch, past)))[1:]
        mask = torch.ones(batch, past + length, dtype=torch.long)
        return {"input_ids": torch.randint(11, (batch, length)), "attention_mask": mask, "past_key_values": cache}

    sizes = [{0: BATCH, 1: LENGTH}, {0: BATCH, 1: Dim("total")}, [layers, layers]]
    program = export(model, (), step(2, 4, 3), dynamic_shapes=sizes)
    inputs = step(1, 7, 1)
    actual, converted = program.module()(**inputs), torch.onnx.export(program)(**inputs)
    assert actual[1].get_seq_length() == 8
    assert_close([tree_leaves(actual), converted], [tree_leaves(model(**inputs))] * 2)
