import asyncio
import io
import itertools
import json
import threading
import time

import aiohttp
import httpx2
import pytest
import requests

import agtrace
from tests.recorder.clients import CLIENTS, ask, fetch
from tests.recorder.upstream import COMPRESSORS, Upstream, chat_event, chat_reply, question

CHAT = "/v1/chat/completions"
BODY = json.dumps(question("hi")).encode()
every_client = pytest.mark.parametrize("client", CLIENTS)
DECODING_CLIENTS = ["httpx", "httpx2-async", "aiohttp", "requests"]


def exchanges(store, name="run"):
    return list(store.open(name).exchanges())


@every_client
@pytest.mark.parametrize("stream", [False, True])
def test_a_reply_is_recorded_once_and_replayed_without_a_connection(client, stream, upstream, store):
    with agtrace.recording("run"):
        live = fetch(client, upstream.chat_url, question("Peru? 🇵🇪", stream=stream))
    (exchange,) = exchanges(store)
    assert (exchange.outcome, exchange.response_body) == ("complete", live)
    assert exchange.request_body == upstream.seen[0].body
    with upstream.untouched(), agtrace.replaying("run"):
        assert fetch(client, upstream.chat_url, question("Peru? 🇵🇪", stream=stream)) == live


@every_client
def test_recording_changes_no_byte_that_is_sent_or_received(client, upstream, store):
    upstream.routes[CHAT] = lambda handler, seen: handler.reply(b'{ "odd" :\t"spacing\xff" }')
    plain = fetch(client, upstream.chat_url, BODY)
    with agtrace.recording("run"):
        assert fetch(client, upstream.chat_url, BODY) == plain
    without, recorded = upstream.seen
    assert (recorded.path, recorded.headers, recorded.body) == (without.path, without.headers, without.body)


@pytest.mark.parametrize(
    "post",
    [
        lambda url: requests.post(url, data=iter([b"one", b"two"])),
        lambda url: requests.post(url, data=io.BytesIO(b"onetwo")),
        lambda url: httpx2.post(url, content=iter([b"one", b"two"])),
    ],
)
def test_a_streamed_upload_keeps_its_framing(post, upstream, store):
    post(f"{upstream.url}/upload")
    with agtrace.recording("run"):
        post(f"{upstream.url}/upload")
        ask(upstream, "hi")
    assert (upstream.seen[1].headers, upstream.seen[1].body) == (
        upstream.seen[0].headers,
        upstream.seen[0].body,
    )
    assert exchanges(store)[0].request_body == b"onetwo"


@every_client
def test_the_first_chunk_arrives_before_the_server_sends_the_second(client, upstream, store):
    received, waited = threading.Event(), []

    def chunks():
        yield chat_event("a")
        waited.append(received.wait(10))
        yield chat_event("b")

    upstream.routes[CHAT] = lambda handler, seen: handler.stream(chunks())
    with agtrace.recording("run"):
        CLIENTS[client](upstream.chat_url, BODY, lambda chunk: received.set())
    assert waited == [True]
    assert [size for _, size in exchanges(store)[0].chunks] == [len(chat_event("a"))] * 2


@every_client
def test_an_endless_stream_that_the_client_closes_is_kept_and_marked(client, upstream, store):
    def endless():
        for _ in range(200):
            yield chat_event("a")
            time.sleep(0.05)

    upstream.routes[CHAT] = lambda handler, seen: handler.stream(endless())
    for block in (agtrace.recording, agtrace.replaying):
        chunks = []
        with block("run"):
            CLIENTS[client](
                upstream.chat_url, BODY, lambda chunk, chunks=chunks: chunks.append(chunk) or True
            )
        assert chunks[0].startswith(chat_event("a"))
    (exchange,) = exchanges(store)
    assert exchange.outcome == "closed"
    assert exchange.response_body.startswith(chat_event("a"))


def test_a_stream_still_open_at_the_end_is_kept(upstream, store):
    upstream.routes["/events"] = lambda handler, seen: handler.stream(
        time.sleep(0.05) or b"data: ping\n\n" for _ in range(100)
    )
    with httpx2.Client() as client, agtrace.recording("run"):
        chunks = client.send(client.build_request("GET", f"{upstream.url}/events"), stream=True).iter_bytes()
        next(chunks)
        ask(upstream, "hi")
    assert [(e.outcome, e.response_body[:4]) for e in exchanges(store)] == [
        ("complete", b'{"id'),
        ("closed", b"data"),
    ]


@every_client
def test_a_stream_that_the_server_cuts_fails_the_same_way_on_replay(client, upstream, store):
    upstream.routes["/cut"] = lambda handler, seen: handler.stream(
        itertools.chain([b"half"], filter(time.sleep, [0.05])), cut=True
    )
    outcomes = []
    for block in (agtrace.recording, agtrace.replaying):
        chunks = []
        with block("run"):
            ask(upstream, "hi")
            with pytest.raises(Exception) as raised:
                CLIENTS[client](f"{upstream.url}/cut", BODY, chunks.append)
        outcomes.append((chunks, raised.type))
    assert outcomes[0] == outcomes[1]
    assert (exchanges(store)[1].outcome, exchanges(store)[1].response_body) == ("cut", b"half")


@pytest.mark.parametrize("client", ["httpx2", "requests", "aiohttp"])
def test_a_request_without_a_reply_fails_on_replay_too(client, upstream, store):
    upstream.routes["/drop"] = lambda handler, seen: handler.hang_up()
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            ask(upstream, "hi")
            with pytest.raises(
                (httpx2.RemoteProtocolError, requests.ConnectionError, aiohttp.ClientConnectionError)
            ):
                fetch(client, f"{upstream.url}/drop", BODY)
    assert exchanges(store)[1].outcome == "error"


@pytest.mark.parametrize(
    ("client", "encoding"),
    [*itertools.product(DECODING_CLIENTS, ["gzip", "deflate", "br"]), ("httpx", "zstd")],
)
def test_a_compressed_reply_is_stored_readable(client, encoding, upstream, store):
    plain = json.dumps(chat_reply("Lima")).encode()
    upstream.routes[CHAT] = lambda handler, seen: handler.reply(
        COMPRESSORS[encoding](plain), headers={"Content-Encoding": encoding}
    )
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            assert fetch(client, upstream.chat_url, BODY) == plain
    (exchange,) = exchanges(store)
    assert exchange.response_body == plain
    assert exchange.response_headers == {"content-type": ["application/json"]}


@pytest.mark.parametrize("client", DECODING_CLIENTS)
def test_an_empty_compressed_body_is_stored_empty(client, upstream, store):
    upstream.routes[CHAT] = lambda handler, seen: handler.reply(b"", headers={"Content-Encoding": "gzip"})
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            assert fetch(client, upstream.chat_url, BODY) == b""
    assert "content-encoding" not in exchanges(store)[0].response_headers


@pytest.mark.parametrize("client", [*DECODING_CLIENTS, "urllib3"])
def test_each_hop_of_a_redirect_replays(client, upstream, store):
    upstream.routes["/old"] = lambda handler, seen: handler.reply(b"moved", 307, {"Location": CHAT})
    with agtrace.recording("run"):
        live = fetch(client, f"{upstream.url}/old", BODY)
    assert [exchange.status for exchange in exchanges(store)] == [307, 200]
    with upstream.untouched(), agtrace.replaying("run"):
        assert fetch(client, f"{upstream.url}/old", BODY) == live


async def _aiohttp_upload(url, content):
    form = aiohttp.FormData()
    form.add_field("file", io.BytesIO(content), filename="a.bin")
    async with aiohttp.ClientSession() as client, client.post(url, data=form) as response:
        return await response.json()


@pytest.mark.parametrize(
    "upload",
    [
        lambda url, content: httpx2.post(url, files={"file": ("a.bin", content)}).json(),
        lambda url, content: requests.post(url, files={"file": ("a.bin", content)}).json(),
        lambda url, content: asyncio.run(_aiohttp_upload(url, content)),
    ],
)
def test_a_multipart_upload_keeps_its_bytes_and_matches_under_a_new_boundary(upload, upstream, store):
    url, content = f"{upstream.url}/v1/files", bytes(range(256))
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            assert upload(url, content) == {"text": "answer 1"}
            ask(upstream, "hi")
    assert exchanges(store)[0].request_body == upstream.seen[0].body
    assert content in upstream.seen[0].body
    with pytest.raises(agtrace.ReplayError, match="the body"), agtrace.replaying("run"):
        upload(url, content[::-1])


def test_httpx_over_an_aiohttp_transport_is_recorded_once(upstream, store):
    class OverAiohttp(httpx2.AsyncBaseTransport):
        async def handle_async_request(self, request):
            async with aiohttp.request(request.method, str(request.url), data=request.content) as response:
                return httpx2.Response(response.status, content=await response.read())

    async def call():
        async with httpx2.AsyncClient(transport=OverAiohttp()) as client:
            return (await client.post(upstream.chat_url, json=question("hi"))).json()

    with agtrace.recording("run"):
        live = asyncio.run(call())
    assert len(exchanges(store)) == len(upstream.seen) == 1
    with upstream.untouched(), agtrace.replaying("run"):
        assert asyncio.run(call()) == live


def test_a_pool_filled_before_the_block_is_captured_and_works_after_it(upstream, store):
    with requests.Session() as client:
        client.post(upstream.chat_url, json=question("before"))
        with agtrace.recording("run"):
            live = client.post(upstream.chat_url, json=question("during")).json()
        assert upstream.connections == 1
        with upstream.untouched(), agtrace.replaying("run"):
            assert client.post(upstream.chat_url, json=question("during")).json() == live
        assert "answer 3" in client.post(upstream.chat_url, json=question("after")).text
    assert len(exchanges(store)) == 1


def test_requests_keeps_its_read_timeout(upstream, store):
    upstream.delay = lambda seen: 0.3
    with agtrace.recording("run"):
        assert requests.post(upstream.chat_url, json=question("a"), timeout=(0.1, 10)).ok
        with pytest.raises(requests.ReadTimeout):
            requests.post(upstream.chat_url, json=question("b"), timeout=(10, 0.05))


def test_a_head_request_keeps_its_content_length(upstream, store):
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            ask(upstream, "hi")
            for library in (requests, httpx2):
                assert library.head(f"{upstream.url}/file").headers["content-length"] == "20"


@every_client
def test_realtime_keeps_the_gaps_between_chunks(client, upstream, store):
    upstream.routes[CHAT] = lambda handler, seen: handler.stream(time.sleep(gap) or b"x" for gap in (0, 0.2))
    with agtrace.recording("run"):
        fetch(client, upstream.chat_url, BODY)
    arrivals, start = [], time.monotonic()
    with agtrace.replaying("run", realtime=True):
        CLIENTS[client](upstream.chat_url, BODY, lambda chunk: arrivals.append(time.monotonic() - start))
    assert len(arrivals) == 2
    assert arrivals[1] >= 0.19


def test_a_failed_get_on_loopback_replays_as_recorded(upstream, store):
    with Upstream(listening=False) as closed:
        for block in (agtrace.recording, agtrace.replaying):
            with block("run"), pytest.raises(httpx2.ConnectError, match="refused"):
                ask(upstream, "hi")
                httpx2.get(f"{closed.url}/health")


@every_client
def test_a_refused_connection_raises_what_it_raises_without_agtrace(client, upstream, store):
    def raised():
        with pytest.raises(Exception) as caught:
            fetch(client, f"{closed.url}/x", BODY)
        return caught.type

    with Upstream(listening=False) as closed:
        expected = raised()
        for block in (agtrace.recording, agtrace.replaying):
            with block("run"):
                ask(upstream, "hi")
                assert raised() is expected


def test_an_mcp_client_may_reconnect_its_stream_more_often_than_when_recorded(upstream, store):
    upstream.routes["/mcp"] = lambda handler, seen: handler.reply(b": ping\n\n")
    url, stream = f"{upstream.url}/mcp", {"accept": "text/event-stream"}
    mcp = stream | {"mcp-protocol-version": "2025-06-18"}

    def listen(headers, times):
        fetch("httpx2", upstream.chat_url, BODY)
        return [httpx2.get(url, headers=headers).status_code for _ in range(times)]

    for name, headers in (("mcp", mcp), ("other", stream)):
        with agtrace.recording(name):
            assert listen(headers, 1) == [200]
    with upstream.untouched():
        with agtrace.replaying("mcp"):
            assert listen(mcp, 2) == [200, 405]
        with pytest.raises(agtrace.ReplayError, match="asked more often"), agtrace.replaying("other"):
            listen(stream, 2)
