import json
from datetime import UTC, datetime

import genai_prices
import pytest

from agtrace.billing.prices import Prices, call_cost
from agtrace.errors import InputError
from agtrace.providers.reply import MediaTokens, Usage

WHEN = datetime(2026, 3, 1, 12, tzinfo=UTC)


OPENAI = "https://api.openai.com/v1/responses"
ANTHROPIC = "https://api.anthropic.com/v1/messages"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/models/m:generateContent"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com/model/m/converse"
GATEWAY = "https://gateway.example/v1/messages"


def input_rate(*names, url, **options):
    """In dollars for a million tokens."""
    rates = Prices().rates(*names, input_tokens=1000, url=url, when=WHEN.timestamp(), **options)
    return rates and round(rates.input * 1e6, 9)


@pytest.mark.parametrize("input_tokens", [5_000, 400_000])
@pytest.mark.parametrize(
    ("model", "url", "read", "written", "for_an_hour"),
    [
        ("gpt-4.1", OPENAI, 2000, 1000, 0),
        ("gpt-5.6-sol", OPENAI, 2000, 1000, 0),
        ("gpt-3.5-turbo", OPENAI, 0, 0, 0),
        ("claude-sonnet-4-5", ANTHROPIC, 2000, 1000, 400),
        ("gemini-2.5-pro", GEMINI, 2000, 0, 0),
        ("us.amazon.nova-micro-v1:0", BEDROCK, 2000, 0, 0),
        ("deepseek-chat", "https://api.deepseek.com/chat/completions", 2000, 0, 0),
        ("sonar-deep-research", "https://api.perplexity.ai/chat/completions", 0, 0, 0),
    ],
)
def test_cost_agrees_with_genai_prices(model, url, read, written, for_an_hour, input_tokens):
    theirs = genai_prices.Usage(
        input_tokens=input_tokens,
        output_tokens=700,
        cache_read_tokens=read,
        cache_write_tokens=written,
        cache_write_1h_tokens=for_an_hour,
        output_reasoning_tokens=300,
    )
    expected = genai_prices.calc_price(theirs, model, provider_api_url=url, genai_request_timestamp=WHEN)
    usage = Usage(input_tokens, 700, read, written, 300, for_an_hour)
    assert call_cost(usage, model, url=url, when=WHEN.timestamp()) == pytest.approx(
        float(expected.total_price)
    )


def test_audio_is_priced_as_genai_prices_does():
    theirs = genai_prices.Usage(
        input_tokens=9000,
        output_tokens=70,
        cache_read_tokens=5000,
        input_audio_tokens=3000,
        cache_audio_read_tokens=2000,
    )
    expected = genai_prices.calc_price(theirs, "gemini-2.5-flash", genai_request_timestamp=WHEN)
    usage = Usage(9000, 70, 5000, media=(MediaTokens("audio", 3000, 2000),))
    cost = call_cost(usage, "gemini-2.5-flash", when=WHEN.timestamp())
    assert cost == pytest.approx(float(expected.total_price))


@pytest.mark.parametrize(
    ("names", "url", "options", "rate"),
    [
        (["claude-opus-4-8", "global.anthropic.claude-opus-4-8"], BEDROCK, {}, 5),
        (["claude-opus-4-8", "us.anthropic.claude-opus-4-8"], BEDROCK, {}, 5.5),
        (["arn:aws:bedrock:us-east-1::foundation-model/anthropic.claude-opus-4-8"], BEDROCK, {}, 5.5),
        (["anthropic.claude-opus-4-8"], "https://bedrock-mantle.us-east-1.api.aws/v1/messages", {}, 5.5),
        (["openai.gpt-oss-120b"], "https://bedrock-mantle.us-east-1.api.aws/v1/responses", {}, 0.15),
        (["openai.gpt-oss-120b-1:0"], BEDROCK, {"tier": "flex"}, 0.075),
        (["us.anthropic.claude-haiku-4-5-20251001-v1:0"], GATEWAY, {}, 1),
        (["us.amazon.nova-micro-v1:0"], GATEWAY, {}, 0.035),
        (["openai/gpt-5"], GATEWAY, {}, 1.25),
        (["claude-opus-4-8"], ANTHROPIC, {"region": "us"}, 5.5),
        (["claude-opus-4-8"], ANTHROPIC, {"tier": "fast"}, 10),
        (["claude-opus-4-8"], ANTHROPIC, {"tier": "batch"}, 2.5),
        (["claude-3-7-sonnet-latest"], ANTHROPIC, {"tier": "batch"}, 1.5),
        (["claude-opus-4-8"], ANTHROPIC, {"tier": "priority"}, None),
        (["claude-opus-4-8"], "https://aiplatform.googleapis.com/v1/m:rawPredict", {}, 5),
        (["claude-opus-4-8"], "https://us-east5-aiplatform.googleapis.com/v1/m:rawPredict", {}, 5.5),
        (["gpt-5"], OPENAI, {"tier": "priority"}, 2.5),
        (["gpt-5"], "https://eu.api.openai.com/v1/responses", {}, 1.25),
        (["gpt-5.4"], "https://eu.api.openai.com/v1/responses", {}, 2.75),
        (["gpt-5"], "https://mine.openai.azure.com/openai/v1/responses", {"tier": "priority"}, None),
        (["qwen-3-coder-480b"], "https://api.cerebras.ai/v1/chat/completions", {}, None),
    ],
)
def test_the_host_the_region_and_the_tier_choose_the_rate(names, url, options, rate):
    assert input_rate(*names, url=url, **options) == rate


def test_a_rate_that_the_list_lacks_is_never_assumed():
    assert call_cost(Usage(100, 10), "gpt-3.5-turbo") is not None
    assert call_cost(Usage(100, 10, cache_read_tokens=50), "gpt-3.5-turbo") is None
    assert call_cost(Usage(100, 10), "text-embedding-3-small") is None


def test_a_gateway_is_priced_as_the_maker_of_the_model():
    assert call_cost(Usage(1_000_000, 0), "gpt-4.1", url="http://127.0.0.1:9/v1/responses") == pytest.approx(
        2
    )


def test_an_unknown_model_has_no_price():
    assert call_cost(Usage(10, 10), "home-made-7b") is None


def test_own_prices_come_first_and_cache_rates_default_to_the_input_rate(tmp_path, monkeypatch):
    file = tmp_path / "prices.json"
    prices = {"GPT-4.1": {"input_mtok": 10, "output_mtok": 20, "cache_read_mtok": 1}}
    file.write_text(json.dumps(prices, indent=1), encoding="utf-8-sig", newline="\r\n")
    monkeypatch.setenv("AGTRACE_PRICES", str(file))
    assert call_cost(Usage(1000, 100, 300, 200), "gpt-4.1") == pytest.approx(
        (700 * 10 + 300 + 100 * 20) / 1e6
    )


def test_every_entry_for_a_call_adds_its_prices():
    own = {
        "deployment": {"input_mtok": 1, "output_mtok": 2},
        "gpt-5-2025-08-07": {"web_searches_kcount": 5},
        "gpt-5": {"requests_kcount": 100},
        "gpt-5@flex": {"web_searches_kcount": 7},
    }
    deployed = Prices(own).rates("gpt-5-2025-08-07", "deployment", input_tokens=1)
    assert (deployed.input, deployed.extra) == (1e-6, {"web_searches": 0.005})
    on_flex = Prices(own).rates("gpt-5", input_tokens=1, tier="flex").extra
    assert (on_flex["requests"], on_flex["web_searches"]) == (0.1, 0.007)


def test_a_tier_with_its_own_prices_takes_only_the_fees_of_the_standard_entry():
    own = {
        "m": {"input_mtok": 4, "output_mtok": 8, "output_reasoning_mtok": 9, "requests_kcount": 1},
        "m@batch": {"input_mtok": 2, "output_mtok": 4},
    }
    rates = Prices(own).rates("m", input_tokens=1, tier="batch")
    assert (rates.tier, rates.reasoning, rates.extra) == ("batch", 4e-6, {"requests": 0.001})


@pytest.mark.parametrize(("write", "for_an_hour"), [({}, 3), ({"cache_write_mtok": 3.75}, 6)])
def test_a_write_for_an_hour_costs_more_where_writes_cost_extra(write, for_an_hour):
    prices = Prices({"m": {"input_mtok": 3, "output_mtok": 15} | write})
    assert prices.rates("m", input_tokens=1).cache_write_1h == for_an_hour / 1e6


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "maps models to prices"),
        ('{"m": 2}', "'m' needs its prices by name"),
        ('{"m": {"input_mtok": 2}}', "'m' has no output_mtok"),
        ('{"m": {"input": 2, "output": 3}}', "'m' has 'input'; the keys are input_mtok"),
        ('{"m": {"input_mtok": "2,5", "output_mtok": 3}}', "input_mtok of 'm' is '2,5'"),
        ('{"m": {"input_mtok": -1, "output_mtok": 3}}', "input_mtok of 'm' is -1"),
        ('{\n"m": {"input_mtok": 1,}}', "line 2"),
        (None, "Cannot read .*: No such file"),
    ],
)
def test_a_bad_price_file_is_refused_with_the_cause(tmp_path, content, message):
    file = tmp_path / "prices.json"
    if content:
        file.write_text(content)
    with pytest.raises(InputError, match=message):
        Prices.load(file)
