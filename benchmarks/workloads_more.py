"""Further kinds of model, which no kernel has been tuned on. The usage is that of workloads_real.py."""

import numpy as np
import torch
import torch.nn.functional as F
from harness import examples
from models import Classifier, initialised
from torch import nn
from training import RARELY, Loss, main, padded, scaled_by_fan_in, training_step


def qwen(mode):
    """Four layers with grouped keys and normalised queries, on padded examples."""
    from transformers import Qwen3Config, Qwen3ForCausalLM

    config = Qwen3Config(
        vocab_size=16384, hidden_size=512, intermediate_size=1536, num_hidden_layers=4, num_attention_heads=8,
        num_key_value_heads=4, head_dim=64, tie_word_embeddings=True, use_cache=False,
    )  # fmt: skip
    tokens, mask = padded(config.vocab_size, [160, 120, 96, 64])
    model = Loss(Qwen3ForCausalLM(config), "input_ids", "attention_mask", "labels")
    return training_step(initialised(model), [(tokens, mask, np.where(mask, tokens, -100))], mode)


def vit(mode):
    from transformers import ViTConfig, ViTForImageClassification

    config = ViTConfig(hidden_size=192, intermediate_size=768, num_hidden_layers=6, num_attention_heads=3, num_labels=10)
    model = Loss(ViTForImageClassification(config), "pixel_values", "labels")
    return training_step(initialised(model), [examples(8, 3, 224, 224)], mode)


def t5(mode):
    from transformers import T5Config, T5ForConditionalGeneration

    config = T5Config(
        vocab_size=8192, d_model=256, d_ff=1024, num_layers=3, num_heads=4, dropout_rate=RARELY, use_cache=False,
        decoder_start_token_id=0,
    )  # fmt: skip
    answers, answered = padded(config.vocab_size, [48, 40, 32, 16] * 2, seed=1)
    batch = (*padded(config.vocab_size, [128, 112, 80, 64] * 2), np.where(answered, answers, -100))
    return training_step(initialised(Loss(T5ForConditionalGeneration(config), "input_ids", "attention_mask", "labels")), [batch], mode)


def twice_convolved(before, after):
    return nn.Sequential(*(
        layer for width in (before, after) for layer in (nn.Conv2d(width, after, 3, padding=1), nn.GroupNorm(8, after), nn.SiLU())
    ))  # fmt: skip


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.ModuleList(twice_convolved(*widths) for widths in ((3, 32), (32, 64)))
        self.middle, self.head = twice_convolved(64, 128), nn.Conv2d(32, 3, 1)
        self.grow = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, 2) for width in (64, 32))
        self.up = nn.ModuleList(twice_convolved(2 * width, width) for width in (64, 32))

    def forward(self, images):
        x, skipped = images, []
        for block in self.down:
            skipped.append(block(x))
            x = F.max_pool2d(skipped[-1], 2)
        x = self.middle(x)
        for grow, block in zip(self.grow, self.up, strict=True):
            x = block(torch.cat([grow(x), skipped.pop()], 1))
        return F.mse_loss(self.head(x), images)


class Dilated(nn.Module):
    """A causal, gated layer, as in WaveNet."""

    def __init__(self, width, dilation):
        super().__init__()
        self.reach, self.out = 2 * dilation, nn.Conv1d(width, width, 1)
        self.taps = nn.Conv1d(width, 2 * width, 3, dilation=dilation)

    def forward(self, x):
        signal, gate = self.taps(F.pad(x, (self.reach, 0))).chunk(2, 1)
        return x + self.out(signal.tanh() * gate.sigmoid())


def dilated(mode):
    layers = [nn.Conv1d(1, 48, 1), *(Dilated(48, 2**i) for i in range(8)), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(48, 10)]
    return training_step(scaled_by_fan_in(Classifier(*layers)), [examples(8, 1, 2048)], mode)


class Experts(nn.Module):
    """Each row goes to two of eight experts."""

    def __init__(self, width):
        super().__init__()
        self.router = nn.Linear(width, 8)
        self.experts = nn.ModuleList(nn.Sequential(nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)) for _ in range(8))

    def forward(self, x):
        shares, chosen = self.router(x).softmax(-1).topk(2)
        result = x.clone()
        for number, expert in enumerate(self.experts):
            rows, place = torch.where(chosen == number)
            result.index_add_(0, rows, expert(x[rows]) * shares[rows, place, None])
        return result


def experts(mode):
    return training_step(initialised(Classifier(Experts(256), Experts(256), nn.Linear(256, 10))), [examples(2048, 256)], mode)


class Tabular(nn.Module):
    def __init__(self):
        super().__init__()
        self.tables = nn.ModuleList(nn.Embedding(1000, 16) for _ in range(20))
        hidden = (
            layer for width in (20 * 16 + 12, 256, 256) for layer in (nn.Linear(width, 256), nn.BatchNorm1d(256), nn.ReLU(), nn.Dropout(RARELY))
        )
        self.body = Classifier(*hidden, nn.Linear(256, 10))

    def forward(self, categories, numbers, labels):
        return self.body(torch.cat([*(table(categories[:, i]) for i, table in enumerate(self.tables)), numbers], 1), labels)


def tables(mode):
    return training_step(initialised(Tabular()), [(np.random.default_rng(0).integers(1000, size=(1024, 20)), *examples(1024, 12))], mode)


def unet(mode):
    return training_step(scaled_by_fan_in(UNet()), [examples(4, 3, 64, 64)[:1]], mode)


WORKLOADS = {"qwen": qwen, "vit": vit, "t5": t5, "unet": unet, "dilated": dilated, "experts": experts, "tables": tables}

if __name__ == "__main__":
    main(WORKLOADS, {})
