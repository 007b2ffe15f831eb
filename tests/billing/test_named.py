import json
import random
import sys
from pathlib import Path

import huggingface_hub
import pytest

from agtrace.billing.tokens import named, tokenizer
from agtrace.billing.tokens.counting import count_calls
from agtrace.billing.tokens.makers import open_model
from agtrace.cassettes.reader import read_cassette
from agtrace.errors import AgtraceError
from tests.conftest import ROOT, skip_outside_ci
from tests.explain.runs import chat, write_cassette
from tests.providers import wire

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEMPLATE = (
    "{{ bos_token }} {% for tool in tools or [] %}tool {{ tool.function.name }} {% endfor %}"
    "{% for m in messages %}{{ m.role }} {% generation %}{{ m.content }}{% endgeneration %} {% endfor %}"
    "{% if add_generation_prompt %}assistant{% endif %}"
)
# Every word is one token.
BY_WORDS = {
    "version": "1.0",
    "added_tokens": [],
    "pre_tokenizer": {"type": "WhitespaceSplit"},
    "model": {"type": "WordLevel", "vocab": {"?": 0}, "unk_token": "?"},
}
QUESTION = [wire.user("How are you?")]


@pytest.fixture
def folder(tmp_path, monkeypatch):
    (tmp_path / "tokenizer.json").write_text(json.dumps(BY_WORDS))
    config = {"chat_template": TEMPLATE, "bos_token": {"content": "start"}}
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    monkeypatch.setenv(named.VARIABLE, str(tmp_path))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda *_, **__: pytest.fail("downloaded"))
    return tmp_path


@pytest.fixture
def smol(monkeypatch):
    """Name the real tokenizer for every open model, and return its folder."""
    try:
        monkeypatch.setenv(named.VARIABLE, prepared := named.prepared([SMOL]))
    except AgtraceError as error:
        skip_outside_ci(str(error))
    return Path(prepared.strip().removeprefix("="))


def test_a_long_text_has_as_many_tokens_as_the_tokenizer_finds_in_it_whole(smol):
    encode = open_model._encoder(smol / "tokenizer.json")
    bits = ["<|im_start|>", "<|im_end|>", *" \n.<[a1。好", " the", "'s", "a" * 150, " " * 150, "." * 150]
    texts = ["".join(random.Random(seed).choices(bits, k=300)) for seed in range(30)]
    for text in [*texts, Path(json.__file__).read_text()]:
        assert tokenizer.count(text, "mine") == len(encode(text, add_special_tokens=False).ids)


def test_the_earlier_turns_of_a_conversation_are_not_tokenised_again(folder, monkeypatch):
    encode, sizes = open_model._encoder(folder / "tokenizer.json"), []

    def noting_size(text, **options):
        sizes.append(len(text))
        return encode(text, **options)

    monkeypatch.setattr(open_model, "_encoder", lambda _: noting_size)
    turns = [wire.user(f"This is part {number} of the story.\n" * 40) for number in range(50)]
    for end in range(1, 51):
        call = wire.call(wire.CHAT, {"model": "mine", "messages": turns[:end]})
        assert call.counted_input_tokens == 281 * end + 2
    assert sum(sizes) < 5 * len(json.dumps(turns))


def test_the_real_bills_of_the_local_model_are_counted_exactly(smol):
    paths = (ROOT / "cassettes").glob("example-*/*/*.yaml")
    calls = [call for path in paths for call in count_calls(read_cassette(path)) if SMOL in call.model]
    assert len(calls) >= 8
    assert [(call.counted_input_tokens, call.estimated) for call in calls] == [
        (call.reply.usage.input_tokens, False) for call in calls
    ]


def test_the_template_is_the_framing(folder):
    call = wire.call(wire.CHAT, {"model": "mine", "messages": QUESTION})
    assert call.pieces == (("user", "How are you?", 3, ""), ("framing", "chat template", 3, ""))
    assert not call.estimated


def test_what_the_template_leaves_out_costs_nothing(folder):
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }} {% endfor %}")
    messages = [*QUESTION, wire.calling(("1", "look", '{"at": "the sky"}')), wire.result("1", "Blue sky")]
    call = wire.call(wire.CHAT, {"model": "mine", "messages": messages, "tools": [wire.tool("look", {})]})
    assert [(piece.kind, piece.tokens) for piece in call.pieces] == [
        ("tool_schema", 0),
        ("user", 3),
        ("assistant", 0),
        ("tool_result", 2),
    ]


def test_pieces_sum_to_the_count_when_the_template_shortens_them(folder):
    tools = [wire.tool("look", {}, "A long description that this template does not show at all.")]
    call = wire.call(wire.CHAT, {"model": "mine", "messages": QUESTION, "tools": tools})
    assert call.counted_input_tokens == 8
    assert min(piece.tokens for piece in call.pieces) > 0


def test_a_tokenizer_for_no_model_leaves_closed_models_alone(folder, monkeypatch):
    text = "antidisestablishmentarianism"
    assert (tokenizer.count(text, "qwen3"), tokenizer.count(text, "gpt-4o")) == (1, 6)
    monkeypatch.setenv(named.VARIABLE, f"other={folder}, gpt-4o={folder}")
    assert (tokenizer.count(text, "qwen3"), tokenizer.count(text, "gpt-4o")) == (6, 1)


def test_messages_that_the_template_refuses_are_estimated(folder):
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('No system role') }}{% endif %}"
    (folder / "chat_template.jinja").write_text(refusal + TEMPLATE)
    call = wire.call(wire.CHAT, {"model": "mine", "messages": [wire.system("Be brief."), *QUESTION]})
    assert (call.counted_input_tokens, call.estimated) == (5, True)


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("chat_template.jinja", "{{ messages.__class__.__mro__[1] }}", "fails on a single message"),
        ("chat_template.jinja", "{% for %}", "not valid Jinja"),
        ("tokenizer_config.json", "{}", "has no chat template"),
        ("tokenizer_config.json", "[", "not a JSON object"),
        ("tokenizer.json", "{}", "not a tokenizer that can be read"),
    ],
)
def test_a_tokenizer_that_cannot_be_used_is_refused_with_the_cause(folder, file, content, message):
    (folder / file).write_text(content)
    with pytest.raises(AgtraceError, match=message):
        named.prepared([])


@pytest.mark.parametrize("source", ["smol", "./smol", "models/smol", "/no/smol"])
def test_a_missing_folder_is_not_looked_up_on_the_hub(folder, monkeypatch, source):
    monkeypatch.chdir(folder)
    (folder / "models").mkdir()
    with pytest.raises(AgtraceError, match="is not a folder"):
        named.prepared([source])


def test_without_the_extra_the_error_says_how_to_install_it(folder, monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    monkeypatch.delitem(sys.modules, "agtrace.billing.tokens.makers.open_model", raising=False)
    with pytest.raises(AgtraceError, match=r"extra \[tokenizers\]"):
        named.prepared([])


def test_the_option_counts_a_run_with_the_named_tokenizer(folder, agtrace, monkeypatch):
    monkeypatch.delenv(named.VARIABLE)
    run = write_cassette(folder / "run.yaml", [chat(*QUESTION, model="mine", usage=False)])
    shown = agtrace("show", str(run.path), "--json", "--tokenizer", f"mine={folder}")
    (call,) = json.loads(shown.stdout)["runs"][0]["calls"]
    assert (call["counted_input_tokens"], call["estimated"]) == (6, False)
    refused = agtrace("show", str(run.path), "--tokenizer", "./nowhere")
    assert (refused.returncode, "./nowhere is not a folder" in refused.stderr) == (2, True)
