import json

import anthropic
import openai
import pytest
from google import genai

from agtrace.billing.tokens import tokenizer
from agtrace.providers.apis import chat, gemini
from agtrace.runner.scripted.moves import Move, TypedScript, next_move
from agtrace.task_support.protocol import Script
from tests.runner.paid_model import KEY, MODEL, PaidModel

QUESTION = [{"role": "user", "content": "Weather?"}]
SCRIPT = Script("Warm  and dry ☀", [("weather", {"city": "São Paulo"})])


def function(name, *parameters):
    properties = {parameter: {"type": "string"} for parameter in parameters}
    return {"name": name, "parameters": {"type": "object", "properties": properties}}


def chat_tools(*functions):
    return [{"type": "function", "function": function} for function in functions]


def move_for(script, request):
    return next_move(script, chat.read_prompt(request))


@pytest.fixture
def model():
    with PaidModel(SCRIPT) as model:
        yield model


@pytest.fixture
def client(model):
    with openai.OpenAI(base_url=model.base_url, api_key=KEY, _strict_response_validation=True) as client:
        yield client


@pytest.mark.parametrize("stream", [False, True])
def test_chat_calls_the_tool_then_answers(model, client, stream):
    def complete(messages):
        request = {"model": MODEL, "messages": messages, "tools": chat_tools(function("weather", "city"))}
        if not stream:
            return client.chat.completions.create(**request)
        with client.chat.completions.stream(**request, stream_options={"include_usage": True}) as events:
            return events.get_final_completion()

    (call,) = complete(QUESTION).choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == SCRIPT.tool_calls[0]
    last = complete([*QUESTION, {"role": "tool", "tool_call_id": call.id, "content": "28"}])
    assert last.choices[0].message.content == SCRIPT.answer
    assert last.usage.prompt_tokens == model.calls[1].counted_input_tokens
    assert last.usage.completion_tokens == tokenizer.count(SCRIPT.answer, MODEL)


@pytest.mark.parametrize("stream", [False, True])
def test_responses_calls_the_tool_then_answers(model, client, stream):
    def respond(items):
        request = {
            "model": MODEL,
            "input": items,
            "tools": [{"type": "function", **function("weather", "city")}],
        }
        if not stream:
            return client.responses.create(**request)
        with client.responses.stream(**request) as events:
            deltas = "".join(event.delta for event in events if event.type.endswith(".delta"))
            response = events.get_final_response()
        assert deltas == (response.output_text or response.output[0].arguments)
        return response

    (call,) = respond(QUESTION).output
    assert (call.name, json.loads(call.arguments)) == SCRIPT.tool_calls[0]
    last = respond([*QUESTION, {"type": "function_call_output", "call_id": call.call_id, "output": "28"}])
    assert last.output_text == SCRIPT.answer
    assert last.usage.input_tokens == model.calls[1].counted_input_tokens


@pytest.mark.parametrize("stream", [False, True])
def test_anthropic_calls_the_tool_then_answers(model, stream):
    def create(messages):
        tool = {"name": "weather", "input_schema": function("weather", "city")["parameters"]}
        request = {"model": "claude-sonnet-4-6", "max_tokens": 99, "messages": messages, "tools": [tool]}
        url = model.url_for("anthropic")
        with anthropic.Anthropic(base_url=url, api_key=KEY, _strict_response_validation=True) as client:
            if not stream:
                return client.messages.create(**request)
            with client.messages.stream(**request) as events:
                return events.get_final_message()

    first = create(QUESTION)
    (call,) = first.content
    assert (first.stop_reason, (call.name, call.input)) == ("tool_use", SCRIPT.tool_calls[0])
    result = {"type": "tool_result", "tool_use_id": call.id, "content": "28"}
    last = create(
        [*QUESTION, {"role": "assistant", "content": [call]}, {"role": "user", "content": [result]}]
    )
    assert (last.stop_reason, last.content[0].text) == ("end_turn", SCRIPT.answer)
    assert last.usage.input_tokens == model.calls[1].counted_input_tokens
    assert last.usage.output_tokens == tokenizer.count(SCRIPT.answer, "claude-sonnet-4-6")
    assert model.keys == [KEY, KEY]


@pytest.mark.parametrize("stream", [False, True])
def test_gemini_calls_the_tool_then_answers(model, stream):
    cities = []

    def weather(city: str) -> str:
        cities.append(city)
        return "28"

    with genai.Client(
        api_key=KEY, vertexai=False, http_options={"base_url": model.url_for("gemini")}
    ) as client:
        chat = client.chats.create(model="gemini-3.5-flash", config={"tools": [weather]})
        replies = list(chat.send_message_stream("Weather?")) if stream else [chat.send_message("Weather?")]
    assert cities == ["São Paulo"]
    assert "".join(part.text or "" for reply in replies for part in reply.parts) == SCRIPT.answer
    assert replies[-1].candidates[0].finish_reason == "STOP"
    assert replies[-1].usage_metadata.prompt_token_count == model.calls[1].counted_input_tokens
    assert model.keys == [KEY, KEY]


def test_a_script_goes_on_when_the_framework_drops_the_ids_of_calls():
    script = Script("Done", [("weather", {"city": "Oslo"}), ("weather", {"city": "Lima"})])
    request = {"contents": [], "tools": [{"functionDeclarations": [function("weather", "city")]}]}
    said = []
    for _ in range(3):
        move = next_move(script, gemini.read_prompt(request))
        said.append(move.text or move.calls[0].arguments)
        request["contents"].append({"role": "model", "parts": [{"functionCall": {"name": "weather"}}]})
    assert said == ['{"city":"Oslo"}', '{"city":"Lima"}', "Done"]


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic", "gemini"])
def test_several_calls_in_one_streamed_reply_arrive_apart(api):
    cities = [{"city": "São Paulo"}, {"city": "La Paz"}]
    tool = function("weather", "city")
    with PaidModel(Script("Done", [("weather", city) for city in cities], calls_per_turn=2)) as model:
        request, where = {"model": MODEL}, {"base_url": model.url_for(api), "api_key": KEY}
        if api == "chat":
            with openai.OpenAI(**where).chat.completions.stream(
                **request, messages=QUESTION, tools=chat_tools(tool)
            ) as s:
                got = [
                    json.loads(c.function.arguments)
                    for c in s.get_final_completion().choices[0].message.tool_calls
                ]
        elif api == "responses":
            with openai.OpenAI(**where).responses.stream(
                **request, input="?", tools=[{"type": "function", **tool}]
            ) as s:
                got = [json.loads(call.arguments) for call in s.get_final_response().output]
        elif api == "anthropic":
            request |= {"max_tokens": 9, "tools": [{"name": "weather", "input_schema": tool["parameters"]}]}
            with anthropic.Anthropic(**where).messages.stream(**request, messages=QUESTION) as s:
                got = [call.input for call in s.get_final_message().content]
        else:
            client = genai.Client(api_key=KEY, vertexai=False, http_options={"base_url": where["base_url"]})
            config = {"tools": [{"function_declarations": [tool]}]}
            replies = client.models.generate_content_stream(**request, contents="?", config=config)
            got = [call.args for reply in replies for call in reply.function_calls]
    assert got == cities


def test_calls_go_one_at_a_time_if_the_request_says_so_and_by_the_names_that_it_gives():
    script = Script("Done", [("getStock", {}), ("notOffered", {}), ("getPrice", {})], calls_per_turn=3)
    request = {"messages": QUESTION, "tools": chat_tools(function("get_stock"), function("get_price"))}
    assert [call.name for call in move_for(script, request).calls] == ["get_stock", "get_price"]
    assert [call.name for call in move_for(script, request | {"parallel_tool_calls": False}).calls] == [
        "get_stock"
    ]


def test_a_chat_stream_has_usage_only_when_asked(client):
    chunks = list(client.chat.completions.create(model=MODEL, messages=QUESTION, stream=True))
    assert len(chunks) > 4
    assert not any(chunk.usage for chunk in chunks)


def test_other_requests_are_refused_with_a_reason(client):
    with pytest.raises(openai.NotFoundError, match="only model calls"):
        client.embeddings.create(model=MODEL, input="x")
    with pytest.raises(openai.BadRequestError, match="cannot read"):
        client.chat.completions.create(model="", messages=QUESTION)


def test_a_required_tool_takes_the_answer_whatever_it_is_called():
    request = {
        "messages": QUESTION,
        "tools": chat_tools(function("hand_in", "text")),
        "tool_choice": "required",
    }
    (call,) = move_for(Script("Warm"), request).calls
    assert (call.name, call.arguments) == ("hand_in", '{"text":"Warm"}')
    assert move_for(Script("Warm"), request | {"tool_choice": "auto"}) == Move("Warm")


def test_a_tool_with_the_answers_fields_is_the_output_schema():
    tools = chat_tools(function("report", "sky", "wind"), function("other", "text"))
    (call,) = move_for(
        Script('{"sky": "clear", "wind": "none"}'), {"messages": QUESTION, "tools": tools}
    ).calls
    assert (call.name, json.loads(call.arguments)) == ("report", {"sky": "clear", "wind": "none"})


def test_tool_choice_none_gets_text():
    request = {"messages": QUESTION, "tools": chat_tools(function("weather", "city")), "tool_choice": "none"}
    assert move_for(SCRIPT, request) == Move(SCRIPT.answer)


def test_a_closing_tag_as_stop_sequence_gets_code_that_follows_the_prompts_example():
    messages = [{"role": "system", "content": "End with:\ngive_answer('x')"}]
    first = move_for(SCRIPT, {"messages": messages, "stop": ["</py>"]}).text
    assert first == "<py>\nresult_1 = weather(city='São Paulo')\nprint(result_1)\n"
    last = move_for(
        SCRIPT, {"messages": [*messages, {"role": "assistant", "content": first}], "stop": "</py>"}
    )
    assert last.text == "<py>\ngive_answer('Warm  and dry ☀')\n"


def test_a_typed_answer_is_prose_until_the_request_shows_its_schema():
    script = TypedScript('{"sky": "clear", "degrees": 21}')
    assert move_for(script, {"messages": QUESTION}) == Move("The answer is clear, 21.")
    told = [{"role": "user", "content": "Reply as JSON with sky and degrees."}]
    assert move_for(script, {"messages": told}) == Move(script.answer)
    as_tool = {"messages": QUESTION, "tools": chat_tools(function("report", "sky", "degrees"))}
    assert [call.name for call in move_for(script, as_tool).calls] == ["report"]


def test_a_stored_response_is_continued_and_counted_whole(client):
    tools = [{"type": "function", **function("weather", "city")}]
    first = client.responses.create(model=MODEL, input="Weather?", tools=tools)
    result = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "Dry"}
    kept = client.responses.create(model=MODEL, input=[result], tools=tools, previous_response_id=first.id)
    whole = client.responses.create(model=MODEL, input=[*QUESTION, *first.output, result], tools=tools)
    assert (kept.output_text, kept.usage.input_tokens) == (SCRIPT.answer, whole.usage.input_tokens)
    with pytest.raises(openai.BadRequestError, match="No response has the id"):
        client.responses.create(model=MODEL, input="More?", previous_response_id="resp_unknown")
