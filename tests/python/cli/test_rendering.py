"""Files of examples, as the command lays them out for the native program."""

import json

import pytest

from pullback._cli.chat_template import read_chat_template
from pullback._cli.error import CommandError
from pullback._cli.needs import Needs
from pullback._cli.rendering import render_file

TURNS = "{% for m in messages %}<{{ m.role }}>{{ m.content }}<end>\n{% endfor %}"
ASK = "{% if add_generation_prompt %}<assistant>{% endif %}"
# Only the last answer shows its reasoning, as in Qwen3.
FORGETFUL = (
    "{% for m in messages %}<{{ m.role }}>{% if loop.last and m.role == 'assistant' %}({{ m.reasoning_content }})"
    "{% endif %}{{ m.content }}<end>\n{% endfor %}" + ASK
)
# The system message moves to the last message if that is the user's, and there is no generation prompt, as in Mistral.
MOVING_SYSTEM = (
    "{% for m in messages[1:] %}{% if m.role == 'user' %}[{{ messages[0].content + ':' if loop.last }}{{ m.content }}"
    "] answer:{% else %} {{ m.content }}<end>{% endif %}{% endfor %}"
)
TOOLS = (
    "{{ tools | tojson if tools }}{% for m in messages %}<{{ m.role }}>{{ m.content }}{% for call in m.tool_calls %}"
    "{{ call.function.name }}{{ call.function.arguments | tojson }}{% endfor %}<end>{% endfor %}" + ASK
)


def turns(*contents, first="user"):
    roles = [first, *["user", "assistant"] * len(contents)][first != "system" :][: len(contents)]
    return [{"role": role, "content": content} for role, content in zip(roles, contents, strict=True)]


@pytest.fixture
def model(tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    added = [{"id": 0, "content": "<end>", "special": True}, {"id": 1, "content": "<think>", "special": False}]
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {"added_tokens": 2}}, "added_tokens": added}))
    config = {"chat_template": TURNS + ASK, "eos_token": {"content": "<eos>"}, "bos_token": "<s>"}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


@pytest.fixture
def render(model, tmp_path):
    """Gives the sequences of a file, or of one example, with answers between ⟦ and ⟧ and a ¦ at each break."""

    def run(data, template=None, encoding=None, overlay=""):
        file = tmp_path / "data.jsonl"
        file.write_bytes(
            data if isinstance(data, bytes) else (data if isinstance(data, str) else json.dumps(data)).encode()
        )
        if template:
            (tmp_path / "template").write_text(template)
        needs = Needs(str(model), overlay, [], str(tmp_path / "template") if template else "", "2031-02-03", None, None)
        shown = []
        for line in render_file(str(file), encoding, read_chat_template(needs, str(model))):
            for sequence in json.loads(line)["sequences"]:
                text = sequence["text"].encode()
                marks = [(at, "⟦⟧"[i % 2]) for i, at in enumerate(sequence["answers"])]
                for at, mark in sorted(marks + [(at, "¦") for at in sequence["breaks"]], reverse=True):
                    text = text[:at] + mark.encode() + text[at:]
                shown.append(text.decode())
        return shown

    return run


ONE_TURN = "<user>Zoë?<end>\n<assistant>⟦Oui é<end>⟧"
CHAT = {"messages": turns("Zoë?", "Oui é")}
LINE = json.dumps(CHAT, ensure_ascii=False)


@pytest.mark.parametrize(
    "example",
    [
        CHAT,
        CHAT | {"prompt": "a copy", "text": "a copy", "tools": None, "id": 3},
        {"conversations": [{"from": "Human", "value": "Zoë?"}, {"from": "GPT", "value": "Oui é"}]},
        {"messages": [{"role": "USER", "content": "Zoë?"}, {"role": "Assistant", "content": "Oui é", "name": None}]},
        {"messages": turns([{"type": "text", "text": "Zo"}, {"type": "text", "text": "ë?"}], "Oui é")},
        {"messages": turns("Zoë?", "Oui é", "An unanswered question")},
        {"instruction": "Zoë?", "input": "", "output": "Oui é", "text": "a copy"},
        {"prompt": CHAT["messages"][:1], "completion": CHAT["messages"][1:]},
        {"prompt": CHAT["messages"][:1], "completion": "Oui é"},
    ],
)
def test_every_format_gives_the_same_chat(render, example):
    assert render(example) == [ONE_TURN]


def test_alpacas_other_fields(render):
    example = {"system": "S", "history": [["q", "a"]], "instruction": "Add", "input": "1 2", "output": "3"}
    assert render(example) == [
        "<system>S<end>\n<user>q<end>\n<assistant>⟦a<end>⟧\n<user>Add\n\n1 2<end>\n<assistant>⟦3<end>⟧"
    ]


def test_strings_get_no_template_and_one_end_token(render):
    data = [{"text": "a<end>"}, {"text": "b<eos>"}, {"text": " "}, {"prompt": "1+1=", "completion": "2"}]
    assert render(data) == ["⟦a<end><eos>⟧", "⟦b<eos>⟧", "1+1=⟦2<eos>⟧"]


def test_every_answer_is_labelled_unless_it_is_a_prompt_or_has_no_weight(render):
    chat = turns("q", "a", "r", "b")
    assert render({"messages": chat}) == ["<user>q<end>\n<assistant>⟦a<end>⟧\n<user>r<end>\n<assistant>⟦b<end>⟧"]
    last_only = ["<user>q<end>\n<assistant>a<end>\n<user>r<end>\n<assistant>⟦b<end>⟧"]
    assert render({"prompt": chat[:3], "completion": chat[3:]}) == last_only
    chat[1]["weight"] = 0
    assert render({"messages": chat}) == last_only
    assert render({"messages": chat[:1]}) == []


def test_a_chat_may_open_with_an_answer(render):
    assert render({"messages": turns("q", "Hi", "q", "a")[1:]}) == [
        "<assistant>⟦Hi<end>⟧\n<user>q<end>\n<assistant>⟦a<end>⟧"
    ]


def test_the_header_of_a_turn_is_no_label_where_the_template_has_no_generation_prompt(render):
    assert render(CHAT, TURNS) == [ONE_TURN]


def test_what_follows_the_end_of_the_turn_is_no_label(render):
    assert render(CHAT, TURNS + "{{ '<assistant>' if add_generation_prompt else eos_token }}") == [ONE_TURN]


def test_a_turn_that_the_template_rewrites_gets_its_own_sequence(render):
    chat = turns("q", "a", "r", "b")
    chat[1]["reasoning"], chat[3]["thinking"] = "why a", "why b"
    assert render({"messages": chat}, FORGETFUL) == [
        "<user>q<end>\n<assistant>⟦(why a)a<end>⟧",
        "<user>q<end>\n<assistant>a<end>\n<user>r<end>\n<assistant>⟦(why b)b<end>⟧",
    ]


def test_an_answer_follows_the_prompt_that_a_chat_would_give(render):
    assert render({"messages": turns("S", "q", "a", "r", "b", first="system")}, MOVING_SYSTEM) == [
        "[S:q] answer:⟦ a<end>⟧",
        "[q] answer: a<end>[S:r] answer:⟦ b<end>⟧",
    ]


def test_tools_reach_the_template_as_objects(render):
    call = {"role": "assistant", "content": None, "tool_calls": [{"function": {"name": "f", "arguments": '{"é":1}'}}]}
    example = {"tools": '[{"name": "<end>"}]', "messages": [*turns("q"), call, {"role": "tool", "content": "2"}]}
    assert render(example, TOOLS) == ['[{"name": "<¦end>"}]<user>q<end><assistant>⟦f{"é": 1}<end>⟧']


@pytest.mark.parametrize("printed", ["m.content", "[m.content]", "m.content | tojson(ensure_ascii=true)"])
def test_a_special_token_in_a_message_gets_a_break(render, printed):
    (text,) = render({"messages": turns("<end><eos>", "<think><s>")}, TURNS.replace("m.content", printed) + ASK)
    assert "<¦end><¦eos>" in text and "<think><¦s>" in text and text.count("¦") == 3


@pytest.mark.parametrize(
    "example",
    [
        {"prompt": turns("q"), "chosen": turns("q", "a")[1:], "rejected": turns("q", "b")[1:]},
        {"prompt": "q", "chosen": turns("q", "a"), "rejected": turns("q", "b")},
        {"chosen": turns("q", "a"), "rejected": turns("q", "b")},
        {"messages": turns("q"), "chosen": {"from": "gpt", "value": "a"}, "rejected": {"from": "gpt", "value": "b"}},
        {"instruction": "q", "chosen": "a", "rejected": "b"},
    ],
)
def test_preferences_between_chats(render, example):
    assert render(example) == ["<user>q<end>\n<assistant>⟦a<end>⟧", "<user>q<end>\n<assistant>⟦b<end>⟧"]


def test_preferences_between_strings(render):
    expected = ["Sky: ⟦blue<eos>⟧", "Sky: ⟦green<eos>⟧"]
    assert render({"prompt": "Sky: ", "chosen": "blue", "rejected": "green"}) == expected
    assert render({"chosen": "Sky: blue", "rejected": "Sky: green"}) == expected


@pytest.mark.parametrize(
    "data",
    [
        f"\ufeff{LINE}\r\n\r\n \t\r\n\ufeff{LINE}".encode(),
        f"{LINE}\r{LINE}\r".encode("utf-16"),
        json.dumps([CHAT, CHAT], indent=2),
        json.dumps(CHAT, indent=2) * 2,
    ],
)
def test_the_way_a_file_was_saved_changes_nothing(render, data):
    assert render(data) == [ONE_TURN] * 2


def test_an_encoding_is_named_and_never_guessed(render):
    data = f"\n{LINE}".encode("windows-1252")
    assert render(data, encoding="windows-1252") == [ONE_TURN]
    with pytest.raises(CommandError, match=r"line 2: .*--encoding"):
        render(data)


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (LINE[:-2], "not valid JSON"),
        ('{"text": "a", "text": "b"}', "'text' twice"),
        ('"words"', "must be an object, not a string"),
        ('{"question": "q"}', 'this one has "question"'),
        ('{"instruction": "q"}', '"output" is missing'),
        ('{"text": 3}', '"text" must be a string, not 3'),
        ('{"text": "\\ud83d"}', "half of a character"),
        ('{"messages": []}', "not an empty list"),
        ('{"prompt": "q", "chosen": "a", "rejected": "b"}', "every example"),
        ('{"prompt": "q", "completion": "a", "label": false}', '"label" is false'),
        ({"messages": turns("q", "\udb9d")}, "half of a character"),
        ({"messages": turns("q", None)}, 'message 2 of "messages": "content" is missing'),
        ({"messages": [{"role": "robot", "content": ""}]}, "the role 'robot'"),
        ({"messages": turns([{"type": "image"}], "a")}, "type 'image'"),
        (CHAT | {"tools": [{"name": "f"}]}, 'leaves out "tools"'),
        ({"messages": [*turns("q"), {"role": "assistant", "tool_calls": [{"name": "f"}]}]}, 'leaves out "tool_calls"'),
        ({"messages": [*turns("q"), {"role": "assistant", "content": "a", "thinking": "t"}]}, "leaves out reasoning"),
    ],
)
def test_a_bad_line_gets_its_number_and_cause(render, bad, cause):
    with pytest.raises(CommandError, match=r"data\.jsonl, line 3: ") as failure:
        render(f"{LINE}\r\n\n{bad if isinstance(bad, str) else json.dumps(bad)}\n{LINE}\n")
    assert cause in str(failure.value)


@pytest.mark.parametrize(
    ("data", "cause"),
    [("\n", "has no examples"), (f"[{LINE}, 3]", r"\(example 2\)"), (f"[{LINE},", "ends"), (f"[{LINE}] []", "follows")],
)
def test_a_bad_file_is_refused(render, data, cause):
    with pytest.raises(CommandError, match=cause):
        render(data)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("{{ raise_exception('no chats today') }}", "line 1: the chat template rejects this chat: no chats today"),
        ("\n{% if %}", "line 2 of the chat template"),
        ("{{ messages.append(1) }}", "unsafe"),
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        (TURNS.replace("in messages", "in messages if m.role != 'system'"), "leaves out system messages"),
    ],
)
def test_a_template_that_fails_or_drops_a_message_is_reported(render, template, cause):
    with pytest.raises(CommandError, match=cause):
        render({"messages": turns("S", "q", "a", first="system")}, template)


def test_a_template_has_the_tokens_the_fixed_date_and_the_variables_of_an_example(render):
    start = "{% set state = namespace(day=strftime_now('%d %b %Y')) %}{{ bos_token + state.day + mood }}"
    template = start + TURNS.replace("{{ m.content }}", "{% generation %}{{ m.content }}{% endgeneration %}") + ASK
    assert render(CHAT | {"chat_template_kwargs": {"mood": "!"}}, template) == ["<s>03 Feb 2031!" + ONE_TURN]


def test_an_adapters_template_wins_and_a_missing_one_names_the_flag(render, model, tmp_path):
    (tmp_path / "chat_template.jinja").write_text("mine" + TURNS + ASK)
    assert render(CHAT, overlay=str(tmp_path)) == ["mine" + ONE_TURN]
    (model / "tokenizer_config.json").write_text("{}")
    assert render({"text": "needs none"}) == ["⟦needs none⟧"]
    with pytest.raises(CommandError, match="--template"):
        render(CHAT)


@pytest.mark.parametrize(
    "template", [TURNS + ASK, FORGETFUL, TOOLS, "  {% if true %}\n{{ documents }}\n  {% endif %}\n" + TURNS]
)
def test_the_text_is_that_of_transformers(render, template):
    templates = pytest.importorskip("transformers.utils.chat_template_utils")
    chat = turns("<b> & é", " a\n", "q", "b")
    tools = [{"name": "<é>", "about": "'"}] if template is TOOLS else None
    (theirs,), _ = templates.render_jinja_template([chat], tools=tools, chat_template=template)
    ours = render({"messages": chat, "tools": tools}, template)[-1]
    assert ours.replace("⟦", "").replace("⟧", "") == theirs.removesuffix("\n")
