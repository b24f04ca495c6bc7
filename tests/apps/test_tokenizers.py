"""Agreement with `tokenizers`, on small tokenizers that are trained in the style of each family."""

import json
import random
import shutil
from pathlib import Path

import pytest
from cli_support import refuse, tokens_of

tokenizers = pytest.importorskip("tokenizers")
transformers = pytest.importorskip("transformers")
huggingface_hub = pytest.importorskip("huggingface_hub")

from tokenizers import AddedToken, Regex, decoders, normalizers, pre_tokenizers, processors  # noqa: E402

LANGUAGES = (
    "I'M sure it's   fine, THEY'LL've 'done' 1234567 x² ½ ٣ camelCaseWord\n\n\n1. tabs\t\tand \u00a0 odd\u2003\u3000"
    "spaces\u2028\x85\u180e\u200b\x0b\x0c\x1c Привет, мир! 你好、世界。こんにちは 한국어 \u1112\u1161\u11ab مرحبا שלום "
    "नमस्ते \u0958 ไทย e\u0301 a\u0323\u0307\u0323 \u212b ﬁ ① ｶﾞ 👩‍👩‍👧‍👦🇳🇴👍🏽 ▁ ▁▁x <b> </b> <0x41> ſ \n "
)
ADDED = ["<s>", "</s>", "<|end|>", "<mask>", "<think>", "<think>>"]

# The patterns by which three families split words. They differ in digits and in letter case.
CONTRACTIONS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
LLAMA_3_WORDS = rf"{CONTRACTIONS}|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|\p{{N}}{{1,3}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{SPACES}"
QWEN_WORDS = LLAMA_3_WORDS.replace("{1,3}", "")
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
CASED_WORDS = rf"[^\r\n\p{{L}}\p{{N}}]?(?:{UPPER}*{LOWER}+|{UPPER}+{LOWER}*)|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+|{SPACES}"


def byte_level(*steps, use_regex=False, add_prefix_space=False):
    last = pre_tokenizers.ByteLevel(add_prefix_space=add_prefix_space, use_regex=use_regex)
    return {"splitter": pre_tokenizers.Sequence([*steps, last]), "is_byte_level": True}


def isolating(pattern):
    return pre_tokenizers.Split(Regex(pattern), "isolated")


MARK_SPACES = normalizers.Replace(" ", "▁")
SENTENCEPIECE = normalizers.Sequence([normalizers.Prepend("▁"), MARK_SPACES])
STYLES = {
    "smollm": byte_level(pre_tokenizers.Digits(individual_digits=True), use_regex=True),
    "llama 3": byte_level(isolating(LLAMA_3_WORDS)) | {"ignore_merges": True, "template": "<s> $A"},
    "qwen": byte_level(isolating(QWEN_WORDS)) | {"normalizer": normalizers.NFC()},
    "mistral nemo": byte_level(isolating(CASED_WORDS)) | {"ignore_merges": True, "template": "<s> $A"},
    "llama 2": {"normalizer": SENTENCEPIECE, "template": "<s> $A"},
    "llama 1": {"normalizer": SENTENCEPIECE, "template": "<s> $A </s>", "normalized": True},
    "mistral": {"splitter": pre_tokenizers.Metaspace(prepend_scheme="first", split=False), "template": "<s> $A"},
    "gemma": {"normalizer": MARK_SPACES, "splitter": pre_tokenizers.Split(" ", "merged_with_previous"), "cut": False},
    "phi 3": {"normalizer": SENTENCEPIECE, "strip": True},
    "unknown characters": {"splitter": pre_tokenizers.Metaspace(), "byte_fallback": False},
    "nfkc": byte_level(pre_tokenizers.Digits(), add_prefix_space=True) | {"normalizer": normalizers.NFKC()},
    "nfd": byte_level(use_regex=True)
    | {"normalizer": normalizers.Sequence([normalizers.NFD(), normalizers.Replace(Regex(" {2,}"), " ")])},
} | {
    f"{behavior}{' inverted' * invert}": byte_level(pre_tokenizers.Split(Regex(r"[\s,e]"), behavior, invert))
    for behavior in ("removed", "merged_with_previous", "merged_with_next", "contiguous")
    for invert in (False, True)
}


def prose():
    return Path(__file__).read_text(encoding="utf-8")


def train(
    normalizer=None, splitter=None, is_byte_level=False, template=None, cut=True, normalized=False, strip=False, **model
):
    """Unless `cut` is off, a SentencePiece style learns no merge across the start of a word, as in Llama."""
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE())
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = splitter if is_byte_level or not cut else pre_tokenizers.Metaspace()
    trainer = tokenizers.trainers.BpeTrainer(
        vocab_size=1700,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet() if is_byte_level else [],
        show_progress=False,
    )
    tokenizer.train_from_iterator([*prose().splitlines(keepends=True), *[LANGUAGES[::2]] * 3], trainer)
    learned = json.loads(tokenizer.to_str())["model"]
    symbols, merges = learned["vocab"], [tuple(merge) for merge in learned["merges"]]
    if model.get("ignore_merges"):
        merges = merges[:-200]  # The tokens that these made can now be reached only as whole words.
    if not is_byte_level:
        model = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"} | model
        for symbol in ("<unk>", "▁▁", *(f"<0x{byte:02X}>" for byte in range(256))):
            symbols.setdefault(symbol, len(symbols))
        merges += [] if ("▁", "▁") in merges else [("▁", "▁")]
    tokenizer.model = tokenizers.models.BPE(symbols, merges, **model)
    tokenizer.pre_tokenizer = splitter
    spaces = decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()])
    tokenizer.decoder = decoders.ByteLevel() if is_byte_level else spaces
    tokenizer.add_special_tokens(
        [
            AddedToken(text, normalized=normalized, rstrip=strip and text != "<s>", lstrip=strip and text == "<mask>")
            for text in ADDED[:4]
        ]
    )
    tokenizer.add_tokens([AddedToken(text, normalized=normalized) for text in ADDED[4:]])
    if template:
        named = [(text, tokenizer.token_to_id(text)) for text in ADDED[:2]]
        around = processors.TemplateProcessing(single=template, special_tokens=named)
        tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), around])
    return tokenizer


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    sizes = {"vocab_size": 49152, "n_positions": 8, "n_embd": 8, "n_layer": 1, "n_head": 1}
    config = transformers.GPT2Config(**sizes, bos_token_id=None, eos_token_id=None)
    transformers.GPT2LMHeadModel(config).save_pretrained(folder)
    return folder


def random_text(seed):
    """Long enough for several threads. Its random characters are all in Unicode 9, which every library here knows."""
    pick = random.Random(seed)
    blocks = [(0x20, 0x24F), (0x300, 0x36F), (0x400, 0x4FF), (0x1100, 0x11FF), (0x2000, 0x2064), (0x4E00, 0x9FA5)]
    characters = [chr(pick.randint(*pick.choice(blocks))) for _ in range(3000)]
    pieces = [*LANGUAGES * 10, *characters, *prose().split(" "), *ADDED * 40, *" \n" * 800]
    pick.shuffle(pieces)
    return LANGUAGES + "".join(pieces) + prose() + " " * 3000 + "x" + "\n" * 3000 + "=" * 3000


@pytest.mark.parametrize("style", STYLES)
def test_tokens_and_their_text_are_those_of_tokenizers(weights, tmp_path, style):
    tokenizer = train(**STYLES[style])
    folder = shutil.copytree(weights, tmp_path / "model")
    tokenizer.save(str(folder / "tokenizer.json"))
    for text in (random_text(style), "<s> a</s>b <mask> ", " a"):
        (tmp_path / "prompt").write_text(text, encoding="utf-8")
        tokens = tokens_of(folder, "--prompt-file", tmp_path / "prompt", "--tokens", 0, "--threads", 3)
        ids = tokenizer.encode(text).ids
        assert [token["id"] for token in tokens] == ids
        # `tokenizers` decodes a normalized added token with the space that the normalizer put before it.
        if not STYLES[style].get("normalized"):
            assert "".join(token["text"] for token in tokens) == tokenizer.decode(ids, skip_special_tokens=False)


def test_a_published_tokenizer(weights, tmp_path):
    folder = shutil.copytree(weights, tmp_path / "model")
    try:
        for name in ("tokenizer.json", "tokenizer_config.json"):
            shutil.copy(huggingface_hub.hf_hub_download("HuggingFaceTB/SmolLM2-135M-Instruct", name), folder)
    except OSError as error:
        pytest.skip(f"SmolLM2 is not available: {error}")
    # Its vocabulary has no token for the last byte.
    text = random_text(0) + "<|im_start|>user\n\n1<|im_end|>\x04"
    (tmp_path / "prompt").write_text(text, encoding="utf-8")
    ids = [token["id"] for token in tokens_of(folder, "--prompt-file", tmp_path / "prompt", "--tokens", 0)]
    assert ids == tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")).encode(text).ids


@pytest.mark.parametrize(
    ("part", "value", "named"),
    [
        ("normalizer", normalizers.Lowercase(), "Lowercase"),
        ("pre_tokenizer", pre_tokenizers.Punctuation(), "Punctuation"),
        ("post_processor", processors.RobertaProcessing(("</s>", 1), ("<s>", 0)), "RobertaProcessing"),
        ("decoder", decoders.WordPiece(), "WordPiece"),
        ("model", tokenizers.models.Unigram(), "Unigram"),
    ],
)
def test_what_is_not_understood_is_refused_by_name(weights, tmp_path, part, value, named):
    tokenizer = train(**STYLES["smollm"])
    setattr(tokenizer, part, value)
    folder = shutil.copytree(weights, tmp_path / "model")
    tokenizer.save(str(folder / "tokenizer.json"))
    assert named in refuse("generate", folder)
