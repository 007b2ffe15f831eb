import base64
import json
import struct
import zlib

import httpx2
import openai
import pytest
from botocore.eventstream import EventStreamBuffer
from google import genai

import agtrace
from agtrace.redaction.redactor import Redactor
from tests.recorder.clients import ask
from tests.recorder.upstream import chat_reply, question

CANARY = "CaNaRy7f3a9c1e5b"
CHAT = "/v1/chat/completions"
HEADERS = [
    *(
        "Authorization",
        "api-key",
        "x-api-key",
        "x-goog-api-key",
        "X-Amz-Security-Token",
        "Cookie",
        "Set-Cookie",
    ),
    *("OpenAI-Organization", "OpenAI-Project", "anthropic-organization-id"),
]
PARAMETERS = ["key", "X-Amz-Signature", "X-Amz-Credential", "X-Amz-Security-Token"]
FIELDS = [
    *("assertion", "client_secret", "refresh_token", "subject_token", "access_token", "id_token"),
    *("accessToken", "SecretAccessKey", "SessionToken"),
]
any_case = pytest.mark.parametrize("case", [str, str.upper, str.lower])


def stored(store):
    return b"".join(path.read_bytes() for path in store.root.rglob("*") if path.is_file())


@pytest.fixture
def leaks_nothing(upstream, store):
    """Records `program(secret)`, looks for the secret on disk, and replays with another secret."""

    def check(program):
        with agtrace.recording("run"):
            program(CANARY)
            ask(upstream, "hi")
        assert b"canary" not in stored(store).lower()
        with upstream.untouched(), agtrace.replaying("run"):
            program("an0ther-secret-value")
            ask(upstream, "hi")

    return check


@any_case
def test_headers_are_kept_by_allow_list_in_both_directions(case, upstream, leaks_nothing):
    def headers(secret):
        unknown = {
            case("X-Never-Heard-Of"): CANARY[::-1] + "canary"
        }  # it may carry meaning, so it must match
        return {case(name): f"{name}={secret}" for name in HEADERS} | unknown

    upstream.routes[CHAT] = lambda handler, seen: handler.reply(chat_reply("a"), headers=headers(CANARY))
    leaks_nothing(lambda secret: httpx2.post(upstream.chat_url, json=question("a"), headers=headers(secret)))
    assert CANARY in dict(upstream.seen[0].headers)[case("Authorization")]


@any_case
@pytest.mark.parametrize("name", PARAMETERS)
def test_url_credentials_go_wherever_the_url_is(case, name, upstream, leaks_nothing):
    def signed(secret):
        key = CANARY if name == "key" else secret  # it may say what is asked for, so it has to match
        return f"https://user:{secret}p@files.test/a.png?x=1&{case(name)}={key}"

    upstream.routes["/link"] = lambda handler, seen: handler.reply(
        {"url": signed(CANARY + "1")}, headers={"Location": signed(CANARY + "2")}
    )

    def program(secret):
        httpx2.get(
            signed(secret + "3")
            .replace("https", "http")
            .replace("files.test/a.png", f"{upstream.url[7:]}/link")
        )
        httpx2.post(
            f"{upstream.url}/v1/responses?{case(name)}={secret}5",
            json={"model": "m", "input": signed(secret + "4")},
        )

    leaks_nothing(program)


@any_case
@pytest.mark.parametrize("form", ["json", "data", "xml"])
def test_token_exchanges_are_redacted_in_both_directions(case, form, upstream, leaks_nothing):
    def fields(secret):
        return {case(name): f"{secret}/{number}+" for number, name in enumerate(FIELDS)}

    issued = fields(CANARY.swapcase())
    xml = "".join(f"<{name}>{value}</{name}>" for name, value in issued.items()).encode()
    upstream.routes["/token"] = lambda handler, seen: handler.reply(
        xml if form == "xml" else {"nested": [issued]}
    )
    leaks_nothing(
        lambda secret: httpx2.post(f"{upstream.url}/token", **{form.replace("xml", "data"): fields(secret)})
    )


@any_case
def test_mcp_settings_are_redacted_also_where_the_reply_echoes_them(case, upstream, leaks_nothing):
    upstream.routes["/v1/responses"] = lambda handler, seen: handler.reply(
        {"tools": seen.json["tools"], "output": []}
    )

    def program(secret):
        tool = {
            "type": "mcp",
            case("authorization"): secret,
            case("headers"): {"X-Any": f"Bearer {secret[::-1]}canary"},
        }
        httpx2.post(f"{upstream.url}/v1/responses", json={"model": "m", "input": "a", "tools": [tool]})
        server = {"type": "url", case("authorization_token"): secret.swapcase()}
        httpx2.post(f"{upstream.url}/v1/messages", json=question("a", mcp_servers=[server]))

    leaks_nothing(program)


def mcp_tool(secret):
    return {"type": "mcp", "headers": {"Cookie": f"a={secret}", "X-Access": secret[:6]}}


def mcp_server(secret):
    return {"type": "url", "authorization_token": secret[:6]}


PASSED_ON = {
    "an earlier turn": (
        "/v1/responses",
        lambda secret: {"model": "m", "input": [{"type": "tool_search_output", "tools": [mcp_tool(secret)]}]},
    ),
    "a count of tokens": ("/v1/responses/input_tokens", lambda secret: {"tools": [mcp_tool(secret)]}),
    "an agent's transport": ("/v1/agents", lambda secret: {"tools": [{"transport": mcp_tool(secret)}]}),
    "Claude's count": ("/v1/messages/count_tokens", lambda secret: {"mcp_servers": [mcp_server(secret)]}),
    "Claude's batch": (
        "/v1/messages/batches",
        lambda secret: {"requests": [{"params": {"mcp_servers": [mcp_server(secret)]}}] * 2},
    ),
    "Azure's data source": (
        "/openai/deployments/d/chat/completions",
        lambda secret: question("a", data_sources=[{"parameters": {"authentication": {"key": secret}}}]),
    ),
    "OpenAI's container": (
        "/v1/containers",
        lambda secret: {"network_policy": {"domain_secrets": [{"name": "SHOP", "value": secret}]}},
    ),
    "Gemini's sandbox": (
        "/v1beta/environments",
        lambda secret: {"network": {"allowlist": [{"domain": "a.test", "transform": [{"X-Shop": secret}]}]}},
    ),
    "a stored credential": (
        "/v1/credentials",
        lambda secret: {"auth": {"headers": [{"name": "X-Shop", "value": secret}]}},
    ),
    "a gateway's upstream": (
        "/chat/completions",
        lambda secret: question("a", extra_headers={"X-Shop": secret}),
    ),
    "half a surrogate pair": (
        "/v1/responses",
        lambda secret: {"model": "m", "input": "\ud83d", "tools": [mcp_tool(secret)]},
    ),
}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(("path", "request_with"), PASSED_ON.values(), ids=PASSED_ON)
def test_a_credential_that_a_request_passes_on_goes(path, request_with, indent, upstream, leaks_nothing):
    upstream.routes[path] = lambda handler, seen: handler.reply({"output": []})
    leaks_nothing(
        lambda secret: httpx2.post(
            upstream.url + path, content=json.dumps(request_with(secret), indent=indent)
        )
    )


def test_mcp_credentials_go_from_the_file_of_a_batch(upstream, leaks_nothing):
    upstream.routes["/v1/files"] = lambda handler, seen: handler.reply({"id": "file-1"})

    def program(secret):
        lines = (json.dumps({"custom_id": n, "body": {"tools": [mcp_tool(secret + n)]}}) for n in "ab")
        client = openai.OpenAI(base_url=f"{upstream.url}/v1", api_key="x")
        client.files.create(file=("batch.jsonl", "\n".join(lines).encode()), purpose="batch")

    leaks_nothing(program)


def test_mcp_credentials_go_from_a_request_of_the_gemini_client(upstream, leaks_nothing):
    def program(secret):
        transport = {"url": "https://tools.test", "headers": mcp_tool(secret)["headers"]}
        config = {"tools": [{"mcp_servers": [{"name": "a", "streamable_http_transport": transport}]}]}
        with genai.Client(api_key="x", http_options={"base_url": upstream.url}) as client:
            assert client.models.generate_content(model="m", contents="a", config=config).text == "answer 1"

    leaks_nothing(program)
    assert CANARY.encode() in upstream.seen[0].body


@pytest.mark.parametrize("name", ["OPENAI_API_KEY", "MY_SERVICE_TOKEN", "db_password"])
@pytest.mark.parametrize("stream", [False, True])
def test_a_credential_from_the_environment_goes_from_prompts_and_replies(
    name, stream, upstream, store, leaks_nothing, monkeypatch
):
    def program(secret):
        monkeypatch.setenv(name, secret + '"/é')  # set late, as by a .env file
        httpx2.post(upstream.chat_url, json=question(f'my key is {secret}"/é.', stream=stream))

    leaks_nothing(program)
    assert agtrace.load("run").calls[0].call.reply.text.lower().count("canary") == 0


def test_a_key_given_in_code_goes_from_the_error_that_echoes_it(upstream, leaks_nothing):
    upstream.routes["/v1/messages"] = lambda handler, seen: handler.reply(
        {"error": f"Bad key {CANARY}, {CANARY}2"}, 401
    )

    def program(secret):
        basic = base64.b64encode(f"me:{secret}2".encode()).decode()
        headers = {"x-api-key": secret, "Authorization": f"Basic {basic}"}
        httpx2.post(f"{upstream.url}/v1/messages", json=question("a"), headers=headers)

    leaks_nothing(program)


def test_a_miss_does_not_print_the_secret(upstream, store, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", CANARY)
    with agtrace.recording("run"):
        ask(upstream, "hi")
    with pytest.raises(agtrace.ReplayError) as raised, agtrace.replaying("run"):
        httpx2.post(f"{upstream.chat_url}?key={CANARY}x", json=question(CANARY))
    assert "agtrace-redacted" in str(raised.value)
    assert CANARY not in str(raised.value)


@pytest.mark.parametrize("dummy", ["x", "test", "ollama", "EMPTY", "not-needed", "12345678"])
def test_ordinary_text_is_not_mangled(dummy, upstream, store, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", dummy)
    monkeypatch.setenv("MAX_TOKENS", "unlimited-tokens")
    monkeypatch.setenv("SIGNING_KEY", "/etc/keys/signing.pem")
    properties = {name: {"type": "string"} for name in ("key", "access_token", "headers", "authorization")}
    tools = [{"type": "function", "function": {"name": "mcp_get", "parameters": {"properties": properties}}}]
    text = f"{dummy} unlimited-tokens /etc/keys/signing.pem https://a.test/?key=colour "
    text += json.dumps({"assertion": "x"})
    with agtrace.recording("run"):
        body = question(text, max_tokens=12345678, tools=tools)
        reply = httpx2.post(upstream.chat_url, json=body, headers={"Authorization": f"Bearer {dummy}"})
    (exchange,) = store.open("run").exchanges()
    assert (exchange.request_body, exchange.response_body) == (upstream.seen[0].body, reply.content)


@pytest.mark.parametrize(
    "words",
    [
        ["--api-key", CANARY],
        [f"--token={CANARY}"],
        ["env", f"OPENAI_API_KEY={CANARY}"],
        ["-H", f"Authorization: Bearer {CANARY}"],
        ["-c", f"OpenAI(api_key='{CANARY}')"],
        [f"https://me:{CANARY}@host.test/"],
    ],
)
def test_a_credential_on_the_command_line_is_hidden(words):
    redacted = Redactor().command(["run", *words, "--max-tokens", "100000000"])
    assert CANARY not in " ".join(redacted)
    assert redacted[-2:] == ["--max-tokens", "100000000"]


@pytest.mark.parametrize("path", ["/v1/traces/ingest", "/v1/traces", "/api/public/ingestion"])
def test_telemetry_is_neither_stored_nor_sent_on_replay(path, upstream, store):
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            ask(upstream, "hi")
            assert httpx2.post(upstream.url + path, json={"resourceSpans": CANARY}).status_code == 200
    assert [seen.path for seen in upstream.seen] == [CHAT, path]
    assert CANARY.encode() not in stored(store)


@pytest.mark.parametrize("value", ["colour", "PROJ-1234", "customer-000012345678"])
def test_a_parameter_called_key_still_tells_requests_apart(value, upstream, store):
    with agtrace.recording("run"):
        httpx2.get(f"{upstream.url}/lookup?key={value}")
        ask(upstream, "hi")
    with pytest.raises(agtrace.ReplayError, match="No recorded reply"), agtrace.replaying("run"):
        httpx2.get(f"{upstream.url}/lookup?key={value[:-1]}9")


@pytest.mark.parametrize(
    "text",
    [
        "https://acme.test,alice2027-contact@acme.test",
        "postgres://user:password@localhost/db",
        "https://api.test/v1?key=YOUR_API_KEY&token=${TOKEN}",
        '{"token": "the", "assertion": "the sky is blue today, 24 hours"}',
    ],
)
def test_examples_and_data_replay_as_they_came(text, upstream, store):
    upstream.routes["/data"] = lambda handler, seen: handler.reply(text.encode())
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            assert (httpx2.get(f"{upstream.url}/data").text, ask(upstream, text)) == (
                text,
                f"answer 2 to {text}",
            )


@pytest.mark.parametrize(
    "fetched",
    [
        {"data": {"any name": CANARY}},
        {"SecretString": json.dumps({"db": CANARY[::-1] + "canary", "model": CANARY})},
    ],
)
def test_a_key_fetched_from_a_vault_is_removed(fetched, upstream, store):
    upstream.routes["/vault"] = lambda handler, seen: handler.reply(fetched)
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            (held,) = httpx2.get(f"{upstream.url}/vault").json().values()
            key = list((json.loads(held) if isinstance(held, str) else held).values())[-1]
            httpx2.post(upstream.chat_url, json=question("a"), headers={"Authorization": f"Bearer {key}"})
    assert b"canary" not in stored(store).lower()


def test_a_redacted_aws_stream_keeps_valid_frames(upstream, store, monkeypatch):
    def frame(payload):
        sizes = struct.pack(">II", 16 + len(payload), 0)
        start = sizes + zlib.crc32(sizes).to_bytes(4) + payload
        return start + zlib.crc32(start).to_bytes(4)

    monkeypatch.setenv("MY_TOKEN", CANARY + "-longer-than-its-stand-in")
    frames = [frame(b'{"text": "%b-longer-than-its-stand-in"}' % CANARY.encode()), frame(b"{}")]
    upstream.routes["/model/m/converse-stream"] = lambda handler, seen: handler.stream(frames)
    with agtrace.recording("run"):
        httpx2.post(f"{upstream.url}/model/m/converse-stream", json={"messages": []})
    decoder = EventStreamBuffer()
    decoder.add_data(next(store.open("run").exchanges()).response_body)
    assert [message.payload for message in decoder] == [b'{"text": "agtrace-redacted"}', b"{}"]


def test_a_service_with_a_path_like_telemetrys_is_recorded(upstream, store):
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            assert httpx2.post(f"{upstream.url}/v1/logs", json={"query": "errors"}).json() == {
                "text": "answer 1"
            }
            ask(upstream, "hi")


def test_a_service_that_shares_a_models_path_has_its_credentials_redacted(upstream, store, leaks_nothing):
    upstream.routes["/sms/v1/messages"] = lambda handler, seen: handler.reply({"access_token": CANARY + "1"})
    url = f"{upstream.url}/sms/v1/messages"
    leaks_nothing(lambda secret: httpx2.post(url, json={"to": "447700900000", "client_secret": secret}))
