"""Converts a float32 model folder to GGUF, the format of llama.cpp.

llama.cpp fixes some things that a model's configuration may choose. Where the weights can make up the difference they
do, and otherwise the model is refused. `config` is what `apps/export/command.cpp` prints.
"""

import contextlib
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import safetensors

from ..serialization._files import replacing
from .error import CommandError
from .gguf_tokenizer import add_tokenizer

Config = dict[str, Any]
Array = np.ndarray[Any, Any]

# The architecture of each family that has been checked against llama.cpp, and the only activation that it has there.
_FAMILIES = {
    "gpt2": (gguf.MODEL_ARCH.GPT2, "gelu_tanh"),
    "llama": (gguf.MODEL_ARCH.LLAMA, "silu"),
    "mistral": (gguf.MODEL_ARCH.LLAMA, "silu"),
    "qwen2": (gguf.MODEL_ARCH.QWEN2, "silu"),
    "qwen3": (gguf.MODEL_ARCH.QWEN3, "silu"),
    "gemma2": (gguf.MODEL_ARCH.GEMMA2, "gelu_tanh"),
    "gemma3_text": (gguf.MODEL_ARCH.GEMMA3, "gelu_tanh"),
    "phi3": (gguf.MODEL_ARCH.PHI3, "silu"),
}
# Only these have sliding windows in llama.cpp. The last of this many blocks has full attention.
_WINDOW_PERIODS = {"gemma2": 2, "gemma3_text": 6}
# It takes a Gemma with this many blocks for the 27B model, whose scores are scaled by width / heads.
_LARGEST_GEMMAS = {("gemma2", 46), ("gemma3_text", 62)}
_TYPES = {
    "f32": (gguf.GGMLQuantizationType.F32, gguf.LlamaFileType.ALL_F32),
    "f16": (gguf.GGMLQuantizationType.F16, gguf.LlamaFileType.MOSTLY_F16),
    "q8_0": (gguf.GGMLQuantizationType.Q8_0, gguf.LlamaFileType.MOSTLY_Q8_0),
}
_Q8_0_BLOCK = 32


def _require(holds: bool, feature: str) -> None:
    if not holds:
        raise CommandError(f"llama.cpp would not compute the same as this model, which has {feature}; use --out")


def _add_sizes(writer: gguf.GGUFWriter, config: Config) -> None:
    family, windows = config["model_type"], [block["window"] for block in config["blocks"]]
    context = config["context"]
    if period := _WINDOW_PERIODS.get(family):
        slides = [(layer + 1) % period != 0 for layer in range(len(windows))]
        _require(slides == [window > 0 for window in windows], "another pattern of sliding windows")
        writer.add_sliding_window(max(windows))
    else:
        # A window changes nothing in a text that is no longer than it, so the file declares no more than that.
        context = min([context, *filter(None, windows)])
    writer.add_context_length(context)
    writer.add_block_count(len(windows))
    writer.add_embedding_length(config["width"])
    writer.add_feed_forward_length(config["hidden"])
    writer.add_head_count(config["heads"])
    writer.add_head_count_kv(config["key_heads"])
    writer.add_key_length(config["head_width"])
    writer.add_value_length(config["head_width"])
    (writer.add_layer_norm_eps if family == "gpt2" else writer.add_layer_norm_rms_eps)(config["norm_eps"])
    if family == "gemma2":
        _require(config["score_cap"] > 0 and config["logit_cap"] > 0, "no soft cap")
        writer.add_attn_logit_softcapping(config["score_cap"])
    if config["logit_cap"]:
        writer.add_final_logit_softcapping(config["logit_cap"])


def _add_rotary(writer: gguf.GGUFWriter, config: Config) -> dict[str, Array]:
    """Returns the tensors that hold the frequencies, for the architectures that read them so."""
    if not config["rotaries"]:
        return {}
    rotary, *local = config["rotaries"]
    pairs = len(rotary["frequencies"])
    writer.add_rope_dimension_count(2 * pairs)
    writer.add_rope_freq_base(rotary["theta"])
    for each in local:
        _require(each["scaling"] == "default", "a scaled rotary embedding in its sliding blocks")
        writer.add_rope_freq_base_swa(each["theta"])
    unscaled = rotary["theta"] ** -(np.arange(pairs) / pairs)
    _require(2 * pairs == config["head_width"] or config["model_type"] == "phi3", "a partial rotary embedding")

    match rotary["scaling"], _FAMILIES[config["model_type"]][0]:
        case "default" | "dynamic", _:
            return {}
        case "linear" | "yarn", _:
            writer.add_rope_scaling_type(gguf.RopeScalingType(rotary["scaling"]))
            writer.add_rope_scaling_factor(rotary["factor"])
            writer.add_rope_scaling_orig_ctx_len(rotary["original_context"])
            return {}
        case "llama3", gguf.MODEL_ARCH.LLAMA:
            return {"rope_freqs.weight": unscaled / rotary["frequencies"]}
        case "longrope" | "su", gguf.MODEL_ARCH.PHI3:
            writer.add_rope_scaling_orig_ctx_len(rotary["original_context"])
            writer.add_rope_scaling_attn_factors(rotary["magnitude"])
            return {
                "rope_factors_short.weight": unscaled / rotary["frequencies"],
                "rope_factors_long.weight": unscaled / rotary["long_frequencies"],
            }
    _require(False, f"the rotary scaling {rotary['scaling']}")
    return {}


def _converted(name: str, tensor: Array, config: Config) -> Array:
    """`name` is the tensor's name in GGUF."""
    family = config["model_type"]
    if not name.startswith("blk."):
        return tensor + 1 if family in _WINDOW_PERIODS and name == "output_norm.weight" else tensor
    _, layer, module, kind = name.split(".")
    if family == "gpt2":
        tensor = tensor.T
    if family in _WINDOW_PERIODS and module.endswith("norm"):
        tensor = tensor + 1
    if family in ("llama", "mistral") and module in ("attn_q", "attn_k"):
        # There, each feature turns with its neighbour, and not with the one half a head away.
        halves = tensor.reshape(-1, 2, config["head_width"] // 2, *tensor.shape[1:])
        tensor = halves.swapaxes(1, 2).reshape(tensor.shape)
    _require(kind != "bias" or family not in ("qwen3", *_WINDOW_PERIODS), "biases in its attention")

    # The queries make up for a scale of the scores other than llama.cpp's.
    is_largest = (family, len(config["blocks"])) in _LARGEST_GEMMAS
    theirs = 1 / math.sqrt(config["width"] // config["heads"] if is_largest else config["head_width"])
    correction = np.float32(config["blocks"][int(layer)]["score_scale"] / theirs)
    if (family, module) in {("gemma2", "attn_q"), ("gemma3_text", "attn_q_norm")}:
        return tensor * correction
    if (family, module) == ("gpt2", "attn_qkv"):
        return np.concatenate([tensor[: config["width"]] * correction, tensor[config["width"] :]])
    return tensor


def _tensors(folder: Path, config: Config, files: contextlib.ExitStack) -> Iterator[tuple[str, Callable[[], Array]]]:
    """Each tensor's name in GGUF, and a function that reads it."""
    names = gguf.get_tensor_name_map(_FAMILIES[config["model_type"]][0], len(config["blocks"]))
    for path in sorted(folder.glob("*.safetensors")):
        file = files.enter_context(safetensors.safe_open(path, "np"))
        for stored in file.keys():  # noqa: SIM118 (it is no dictionary)
            name = names.get_name(stored, (".weight", ".bias"))
            _require(name is not None, f"the tensor {stored}")

            def read(file: Any = file, stored: str = stored, name: str = str(name)) -> Array:
                return _converted(name, file.get_tensor(stored), config)

            yield str(name), read


def _encoded(name: str, tensor: Array, wanted: gguf.GGMLQuantizationType) -> tuple[Array, gguf.GGMLQuantizationType]:
    """Vectors and learned positions stay float32. A matrix whose rows are no whole blocks is float16 under q8_0."""
    if tensor.ndim == 1 or name == "position_embd.weight":
        wanted = gguf.GGMLQuantizationType.F32
    elif wanted == gguf.GGMLQuantizationType.Q8_0 and tensor.shape[1] % _Q8_0_BLOCK:
        wanted = gguf.GGMLQuantizationType.F16
    if wanted == gguf.GGMLQuantizationType.F16 and np.abs(tensor).max() > np.finfo(np.float16).max:
        raise CommandError(f"the tensor {name} has values too large for float16; use --type f32")
    return gguf.quantize(np.ascontiguousarray(tensor, np.float32), wanted), wanted


def write_gguf(folder: Path, config: Config, path: Path, matrix_type: str) -> None:
    """Holds one tensor in memory at a time, and replaces `path` atomically."""
    architecture, activation = _FAMILIES[config["model_type"]]
    _require(config["activation"] == activation, f"the activation {config['activation']}")
    tensor_type, file_type = _TYPES[matrix_type]
    writer = gguf.GGUFWriter(None, gguf.MODEL_ARCH_NAMES[architecture])
    writer.add_file_type(file_type)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    _add_sizes(writer, config)
    frequencies = _add_rotary(writer, config)
    add_tokenizer(writer, folder, config)

    with contextlib.ExitStack() as files:
        readers = dict(_tensors(folder, config, files)) | {name: tensor.copy for name, tensor in frequencies.items()}
        # The header comes first and lists each tensor's size, so the tensors are converted twice rather than kept.
        for name, read in readers.items():
            data, kind = _encoded(name, read(), tensor_type)
            writer.add_tensor_info(name, data.shape, data.dtype, data.nbytes, kind)
        with replacing(path) as file, contextlib.closing(writer):
            writer.write_header_to_file(Path(f"/proc/self/fd/{file.fileno()}"))
            writer.write_kv_data_to_file()
            writer.write_ti_data_to_file()
            for name, read in readers.items():
                writer.write_tensor_data(_encoded(name, read(), tensor_type)[0])
