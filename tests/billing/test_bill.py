import json

import pytest

from agtrace.billing.bill import Service, bill_of, bill_with_usage
from agtrace.billing.prices import Prices
from agtrace.providers.reply import Usage
from tests.providers import wire
from tests.providers.wire import ANTHROPIC, CHAT, RESPONSES

RECORDED = 1_793_000_000  # October 2026


def bill(url, request, reply, prices=None, replies="live"):
    found = bill_of(wire.call(url, request, reply, started=RECORDED), replies, prices or Prices())
    assert sum(found.items.values()) == pytest.approx(found.cost or 0)
    return found


def charged(found):
    return {item: round(dollars, 9) for item, dollars in found.items.items() if dollars}


def response(*output, usage=None, **fields):
    return {"status": "completed", "output": list(output), "usage": usage or tokens(8000, 1000), **fields}


def tokens(sent, received, **fields):
    return {"input_tokens": sent, "output_tokens": received, **fields}


def message(usage, *content, model="claude-opus-4-8", **fields):
    return {"model": model, "content": list(content), "stop_reason": "end_turn", "usage": usage, **fields}


def price_file(tmp_path, entries):
    (tmp_path / "prices.json").write_text(json.dumps(entries))
    return Prices.load(tmp_path / "prices.json")


def test_every_token_and_fee_is_on_one_line():
    usage = tokens(
        1000,
        400,
        cache_read_input_tokens=10_000,
        cache_creation_input_tokens=3000,
        cache_creation={"ephemeral_1h_input_tokens": 1000},
        output_tokens_details={"thinking_tokens": 100},
        server_tool_use={"web_search_requests": 2},
    )
    assert charged(bill(ANTHROPIC, {}, message(usage))) == {
        "fresh_input": 0.005,
        "cache_reads": 0.005,
        "cache_writes": 0.0225,
        "output": 0.0075,
        "reasoning": 0.0025,
        "fees": 0.02,
    }


@pytest.mark.parametrize(
    ("stated", "cost"),
    [
        ({"cost": 0.5}, 0.5),
        ({"cost": {"total_cost": 0.5}}, 0.5),
        ({"cost_in_usd_ticks": 5_000_000_000}, 0.5),
        ({"cost": 0.1, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.4}}, 0.5),
        ({"cost": 0, "cost_details": {}}, 0),
        ({"cost": 0}, 0.02),
        ({"cost_in_usd_ticks": 0}, 0.02),
        ({"cost": {"total_cost": 0.5, "currency": "CNY"}}, 0.02),
    ],
)
def test_a_stated_cost_wins_unless_it_is_a_placeholder(stated, cost):
    found = bill(RESPONSES, {"model": "gpt-5"}, response(usage=tokens(8000, 1000, **stated)))
    assert found.cost == pytest.approx(cost)
    assert found.items["adjustment"] == pytest.approx(cost - 0.02)


def test_a_stated_cost_prices_an_unlisted_model_but_not_another_request():
    call = (RESPONSES, {"model": "house-7b"}, response(usage=tokens(10, 1, cost=0.5)))
    assert bill(*call).cost == 0.5
    assert bill(*call, replies="drift").cost is None


@pytest.mark.parametrize(
    ("asked", "served", "cost"),
    [
        ("priority", "priority", 0.04),
        ("priority", "default", 0.02),
        ("auto", "flex", 0.01),
        ("flex", None, 0.01),
    ],
)
def test_the_tier_that_served_a_call_prices_it(asked, served, cost):
    found = bill(RESPONSES, {"model": "gpt-5", "service_tier": asked}, response(service_tier=served))
    assert found.cost == pytest.approx(cost)


def test_a_drift_run_is_priced_at_the_tier_that_it_asks_for():
    request = {"model": "gpt-5", "input": "Hi", "service_tier": "flex"}
    assert bill(RESPONSES, request, response(service_tier="default"), replies="drift").rates.tier == "flex"


@pytest.mark.parametrize(("fields", "cost"), [({"speed": "fast"}, 0.1), ({"inference_geo": "us"}, 0.055)])
def test_fast_mode_and_a_fixed_region_cost_more(fields, cost):
    usage = tokens(5000, 1000, service_tier="standard", **fields)
    assert bill(ANTHROPIC, {}, message(usage)).cost == pytest.approx(cost)


def test_other_usage_can_be_priced_on_another_model_and_tier():
    call = wire.call(RESPONSES, {"model": "gpt-4.1"}, response(usage=tokens(1, 1, cost=9)), started=RECORDED)
    found = bill_with_usage(
        call, Usage(8000, 1000), "live", Prices(), model="gpt-5", service=Service("batch", "")
    )
    assert (found.model, found.basis, found.cost) == ("gpt-5", "counted", pytest.approx(0.01))
    assert bill_with_usage(
        call, Usage(5000, 1000), "live", Prices(), model="claude-haiku-4-5"
    ).cost == pytest.approx(0.01)


def test_twelve_hour_cache_writes_have_their_own_rate():
    details = {"cache_write_tokens": 3000, "cache_write_tokens_details": {"ttl_12h_tokens": 2000}}
    found = bill(
        RESPONSES, {"model": "gpt-5.6-sol"}, response(usage=tokens(3000, 0, input_tokens_details=details))
    )
    assert found.cost == pytest.approx(found.rates.input * (1000 * 1.25 + 2000 * 2.5))


def test_audio_has_its_own_rates_or_no_price():
    usage = {"prompt_tokens": 1100, "completion_tokens": 600}
    usage |= {
        "prompt_tokens_details": {"audio_tokens": 1000},
        "completion_tokens_details": {"audio_tokens": 500},
    }
    found = bill(CHAT, {"model": "gpt-audio"}, {"usage": usage})
    assert charged(found) == {"fresh_input": 0.00025, "output": 0.001, "media": 0.064}
    found = bill(CHAT, {"model": "gpt-4o-audio-preview"}, {"usage": usage})
    assert found.cost is None
    assert 'input_audio_mtok of "gpt-4o-audio-preview"' in found.gaps[0].description


def test_mistral_bills_audio_by_the_second():
    usage = {"prompt_tokens": 9, "completion_tokens": 20, "total_tokens": 404, "prompt_audio_seconds": 30}
    found = bill(
        "https://api.mistral.ai/v1/chat/completions", {"model": "voxtral-small-latest"}, {"usage": usage}
    )
    assert (found.usage, found.fees) == (Usage(9, 20), pytest.approx(0.002))


@pytest.mark.parametrize(("tool", "fee"), [("web_search", 0.01), ("web_search_preview", 0.025)])
def test_openai_charges_for_searching_and_not_for_opening_a_page(tool, fee):
    steps = [{"type": "web_search_call", "action": {"type": action}} for action in ("search", "open_page")]
    assert bill(RESPONSES, {"model": "gpt-4.1", "tools": [{"type": tool}]}, response(*steps)).fees == fee


@pytest.mark.parametrize(("model", "fees"), [("gemini-2.5-flash", 0.035), ("gemini-3-flash-preview", 0.028)])
def test_gemini_charges_for_a_grounded_prompt_or_for_each_query(model, fees):
    candidate = {"finishReason": "STOP", "groundingMetadata": {"webSearchQueries": ["a", "", "b", "a"]}}
    reply = {"modelVersion": model, "candidates": [candidate], "usageMetadata": {"promptTokenCount": 1}}
    assert bill(wire.GEMINI, {}, reply).fees == pytest.approx(fees)


def test_the_image_tool_is_priced_as_its_own_model():
    tools, used = [{"type": "image_generation", "model": "gpt-image-1"}], {"image_gen": tokens(100, 1000)}
    reply = response({"type": "image_generation_call"}, tools=tools, tool_usage=used)
    found = bill(RESPONSES, {"model": "gpt-5"}, reply)
    assert (found.other_attempts, found.gaps) == (pytest.approx(0.0405), ())


def test_a_fee_with_no_price_is_a_gap_until_the_price_file_gives_it(tmp_path):
    call = (RESPONSES, {"model": "gpt-5"}, response({"type": "code_interpreter_call"}))
    assert bill(*call).cost == pytest.approx(0.02)
    assert 'code_executions_kcount of "gpt-5"' in bill(*call).gaps[0].description
    mended = bill(*call, price_file(tmp_path, {"gpt-5": {"code_executions_kcount": 30}}))
    assert (mended.cost, mended.gaps) == (pytest.approx(0.05), ())


def test_a_tier_with_no_price_is_a_gap_until_the_price_file_gives_it(tmp_path):
    call = (RESPONSES, {"model": "gpt-5"}, response(service_tier="scale"))
    entry = {"input_mtok": 1, "output_mtok": 2}
    assert bill(*call).cost is None
    for prices in (Prices(), price_file(tmp_path, {"gpt-5": entry})):
        assert '"gpt-5@scale"' in bill(*call, prices).gaps[0].description
    mended = bill(*call, price_file(tmp_path, {"gpt-5@scale": entry}))
    assert (mended.cost, mended.gaps) == (pytest.approx(0.01), ())


@pytest.mark.parametrize(
    ("category", "output", "cost"), [("cyber", 0, 0), (None, 0, 0), ("bio", 0, 0.01), ("cyber", 40, 0.011)]
)
def test_most_refusals_are_free_if_they_come_before_any_output(category, output, cost):
    reply = message(tokens(2000, output), stop_reason="refusal", stop_details={"category": category})
    assert bill(ANTHROPIC, {}, reply).cost == pytest.approx(cost)


@pytest.mark.parametrize(("first_model", "cost"), [("claude-fable-5", 0.025), ("claude-other", None)])
def test_a_free_refusal_by_an_unpriced_model_does_not_hide_a_billed_attempt(first_model, cost):
    steps = [
        tokens(2000, 100, type="message", model=first_model),
        tokens(2000, 0, type="fallback_message", model="claude-unlisted"),
    ]
    reply = message(tokens(2000, 0, iterations=steps), model="claude-unlisted", stop_reason="refusal")
    found = bill(ANTHROPIC, {}, reply)
    assert found.gaps if cost is None else (found.cost, found.gaps) == (pytest.approx(cost), ())


@pytest.mark.parametrize(
    ("category", "output", "declined"), [("cyber", 0, 0), ("bio", 0, 0.02), ("cyber", 100, 0.025)]
)
def test_a_declined_attempt_is_billed_at_its_own_model_by_the_rule_for_refusals(category, output, declined):
    steps = [
        tokens(2000, output, type="message", model="claude-fable-5"),
        tokens(2000, 200, type="fallback_message", model="claude-opus-4-8"),
    ]
    stream = wire.sse(
        {"type": "message_start", "message": {"model": "claude-fable-5", "usage": tokens(2000, 1)}},
        {
            "type": "content_block_start",
            "index": 0,
            "content_block": {"type": "fallback", "trigger": {"category": category}},
        },
        {
            "type": "message_delta",
            "delta": {"stop_reason": "end_turn"},
            "usage": tokens(2000, 200, iterations=steps),
        },
    )
    found = bill(ANTHROPIC, {"model": "claude-fable-5"}, stream)
    assert (found.other_attempts, found.cost) == pytest.approx((declined, 0.015 + declined))


def test_an_advisor_is_billed_at_its_own_model_or_is_a_gap():
    def advised_by(model):
        steps = [tokens(1000, 0, type="message"), tokens(2000, 100, type="advisor_message", model=model)]
        return bill(ANTHROPIC, {}, message(tokens(1000, 0, iterations=steps), model="claude-haiku-4-5"))

    assert charged(advised_by("claude-opus-4-8")) == {"fresh_input": 0.001, "other_attempts": 0.0125}
    assert '"house-advisor"' in advised_by("house-advisor").gaps[0].description


def test_every_choice_of_a_stream_without_usage_is_counted():
    def output_tokens(choices):
        chunks = [
            {"choices": [{"index": index, "delta": {"content": piece}, "finish_reason": reason}]}
            for piece, reason in (("The har", None), ("bour is full.", "stop"))
            for index in range(choices)
        ]
        stream = "".join(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks).encode()
        return bill(CHAT, {"model": "gpt-4.1", "messages": []}, stream).usage.output_tokens

    assert output_tokens(8) == 8 * output_tokens(1) == 40
