"""Tiny random chat models of each family, and the losses that `transformers` gives on their chats."""

import json

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers

TEMPLATE = (
    "{% for message in messages %}<start>{{ message.role }}\n{{ message.content }}<end>\n{% endfor %}"
    "{% if add_generation_prompt %}<start>assistant\n{% endif %}"
)
END = 257
SIZES = {
    "vocab_size": 260,
    "hidden_size": 48,
    "intermediate_size": 70,
    "num_hidden_layers": 3,
    "num_attention_heads": 6,
    "num_key_value_heads": 3,
    "max_position_embeddings": 128,
    "bos_token_id": None,
    "eos_token_id": END,
    "pad_token_id": None,
}
SHORT = {"original_max_position_embeddings": 16, "rope_theta": 100.0}
LLAMA3 = SHORT | {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 0.5, "high_freq_factor": 2.0}
LONGROPE = {"rope_type": "longrope", "short_factor": [1.0, 1.5, 2.0], "long_factor": [2.0, 3.0, 5.0]}
# The chats are longer than each window and each original length, and the soft caps are low enough to matter.
FAMILIES = {
    "gpt2": {"model_type": "gpt2", "embd_pdrop": 0, "attn_pdrop": 0, "resid_pdrop": 0},
    "llama": {"model_type": "llama", "rope_parameters": LLAMA3, "tie_word_embeddings": True},
    "llama with biases": {"model_type": "llama", "attention_bias": True, "mlp_bias": True, "head_dim": 12},
    "mistral": {"model_type": "mistral", "sliding_window": 7},
    "qwen2": {
        "model_type": "qwen2",
        "use_sliding_window": True,
        "sliding_window": 9,
        "max_window_layers": 1,
        "rope_parameters": SHORT | {"rope_type": "yarn", "factor": 8.0},
    },
    "qwen3": {"model_type": "qwen3", "head_dim": 16, "tie_word_embeddings": True},
    "gemma2": {
        "model_type": "gemma2",
        "head_dim": 10,
        "sliding_window": 8,
        "query_pre_attn_scalar": 3,
        "attn_logit_softcapping": 1.5,
        "final_logit_softcapping": 2.0,
    },
    "gemma3": {
        "model_type": "gemma3_text",
        "head_dim": 10,
        "sliding_window": 8,
        "layer_types": ["sliding_attention", "full_attention", "sliding_attention"],
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 4.0, "rope_theta": 1000.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 50.0},
        },
    },
    "phi3": {
        "model_type": "phi3",
        "original_max_position_embeddings": 40,
        "sliding_window": 30,
        "rope_parameters": LONGROPE | {"rope_theta": 100.0, "partial_rotary_factor": 0.75},
    },
}
CHATS = [
    ["Hi", "Hello."],
    ["Name a colour, please.", "Green, like a pear 🍐."],
    ["Count.", "One, two.", "Go on.", "Three, four, five."],
    ["Who paints the door?", "The baker does."],
]


def as_messages(turns):
    return [{"role": ("user", "assistant")[i % 2], "content": text} for i, text in enumerate(turns)]


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def save_model(folder, family, dtype=torch.float32, **changes):
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    tokenizer = Tokenizer(models.BPE({letter: i for i, letter in enumerate(alphabet)}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<start>", "<end>"])
    wrapped = transformers.PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>")
    wrapped.chat_template = TEMPLATE
    wrapped.save_pretrained(folder)

    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(**json.loads(json.dumps(SIZES | FAMILIES[family] | changes)))
    model = transformers.AutoModelForCausalLM.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.12 * torch.randn_like(parameter))
    model.to(dtype).save_pretrained(folder)
    return folder


def load_model(folder):
    return transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32, attn_implementation="eager")


def answer_losses(model, folder, turns):
    """The loss of each token of each answer, through its end token."""
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokens, labelled = [], []
    for message in as_messages(turns):
        parts = (f"<start>{message['role']}\n", message["content"] + "<end>", "\n")
        for text, is_label in zip(parts, (False, message["role"] == "assistant", False), strict=True):
            ids = tokenizer.encode(text).ids
            tokens += ids
            labelled += [is_label] * len(ids)
    tokens, labelled = torch.tensor(tokens[:-1]), torch.tensor(labelled[1:-1])
    logits = model(input_ids=tokens[None, :-1]).logits[0]
    return torch.nn.functional.cross_entropy(logits[labelled], tokens[1:][labelled], reduction="none")


def mean_loss(model, folder, chats=CHATS):
    return torch.cat([answer_losses(model, folder, turns) for turns in chats]).mean()
