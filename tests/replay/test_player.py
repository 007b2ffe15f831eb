import multiprocessing
from concurrent.futures import ThreadPoolExecutor

import pytest

from agtrace.cassettes.exchange import Exchange
from agtrace.intercept.telemetry import is_telemetry
from agtrace.replay.headers import digest_headers
from agtrace.replay.ledger import Ledger
from agtrace.replay.masks import Masks
from agtrace.replay.player import Player


def post(body=b"{}", url="https://a.test/rpc", **more):
    return Exchange("POST", url, {}, body, **more)


@pytest.mark.parametrize(
    ("old", "new", "same"),
    [
        ("89014103211118510720", "89014103211118510799", False),
        ("-9223372036854775809", "-9223372036854775810", False),
        ("0.1", "0.10000000000000000001", False),
        ("12345678.1234567891", "12345678.1234567892", False),
        ("1e-400", "2e-400", False),
        ("89014103211118510720", '"89014103211118510720"', False),
        ("89014103211118510720", "89014103211118510720", True),
        ("0.5", "0.500000000000000000000", True),
    ],
)
@pytest.mark.parametrize("masks", [[], ["today"]])
@pytest.mark.parametrize("form", ["{}", '[{{"n":{}}}]'])
@pytest.mark.parametrize("space", ["", " "])
def test_numbers_are_compared_exactly(old, new, same, masks, form, space, tmp_path):
    player = Player([post(f'{{"a":1,"id":{form.format(old)}}}'.encode())], Masks(masks), tmp_path)
    assert (player.take(post(f'{{"id":{space}{form.format(new)},"a":1}}'.encode())) == 0) == same


@pytest.mark.parametrize(
    ("masks", "client", "is_indexed"),
    [([], "curl/8", False), (["today"], "curl/8", True), ([], "codex_exec/1", True)],
)
def test_a_recording_is_indexed_ahead_of_the_first_request_only_under_masks(
    masks, client, is_indexed, tmp_path
):
    recorded = Exchange("POST", "https://a.test/rpc", {"user-agent": [client]}, b"{}")
    Player([recorded], Masks(masks), tmp_path).prepare()
    assert (tmp_path / "canonical").exists() == is_indexed


def test_a_redacted_request_with_the_recorded_bytes_needs_no_index(tmp_path):
    player = Player([post(b'{"a":1}'), post(b'{"a":2}')], Masks(), tmp_path)
    assert (player.take(post(b'{"a":2}')), (tmp_path / "canonical").exists()) == (1, False)


def at(port, path="/health", **more):
    return post(url=f"http://127.0.0.1:{port}{path}", **more)


@pytest.mark.parametrize("path", ["/health", "/v1/chat/completions"])
def test_two_local_servers_never_swap_answers(path, tmp_path):
    player = Player([at(8001, path), at(8002, path)], Masks(), tmp_path)
    assert [player.take(at(port, path)) for port in (8002, 8002, 8001)] == [1, None, 0]


def test_a_recorded_port_does_not_get_another_ports_answer(tmp_path):
    assert Player([at(8001, "/a"), at(8002, "/b")], Masks(), tmp_path).take(at(8002, "/a")) is None


def test_each_fresh_port_stands_for_one_recorded_port_in_every_process(tmp_path):
    recorded = [at(8001, "/a"), at(8002, "/b"), at(8001), at(8002), at(8001, "/c")]
    first, second = Player(recorded, Masks(), tmp_path), Player((), Masks(), tmp_path)
    assert [first.take(at(9001, "/a")), first.take(at(9002, "/b"))] == [0, 1]
    assert [second.take(at(9002)), second.take(at(9001)), second.take(at(9003, "/c"))] == [3, 2, None]


def test_a_run_that_was_resumed_on_another_port_replays_on_one(tmp_path):
    player = Player([at(8001, "/a", file="1"), at(8002, "/b", file="2")], Masks(), tmp_path)
    assert [player.take(at(9001, "/a")), player.take(at(9001, "/b"))] == [0, 1]


def test_headers_do_not_count_against_a_recording_that_kept_no_digests(tmp_path):
    player = Player([post(), post()], Masks(), tmp_path)
    assert player.take_exact(post(header_digests={"x-tenant": "87654321"})) == 0
    assert player.take(post(header_digests={"x-tenant": "12345678"})) == 1


MEANINGFUL = """
X-Tenant X-Tenant-Id X-Org-Id X-User-Id X-Account Accept Accept-Language If-None-Match Prefer X-Amz-Target
SOAPAction X-GitHub-Api-Version anthropic-beta X-Partition-Key X-Tenant-Key X-Author X-Time-Zone
"""
INCIDENTAL = """
Authorization x-api-key api-key x-goog-api-key Ocp-Apim-Subscription-Key X-Auth-Token Cookie
X-Amz-Security-Token OpenAI-Organization OpenAI-Project traceparent tracestate baggage sentry-trace
X-B3-TraceId X-Amzn-Trace-Id X-Cloud-Trace-Context X-Request-Id x-ms-client-request-id X-Correlation-ID
amz-sdk-invocation-id amz-sdk-request Idempotency-Key Date X-Amz-Date X-Timestamp If-Modified-Since
x-stainless-retry-count X-Attempt X-Stainless-Package-Version x-goog-api-client X-Client-Version
X-SDK-Version User-Agent Host Content-Length Accept-Encoding Mcp-Session-Id session_id x-amz-content-sha256
X-Hub-Signature-256
"""


def test_only_headers_that_can_change_the_answer_are_digested():
    digests = digest_headers({name: ["ann"] for name in (MEANINGFUL + " " + INCIDENTAL).split()}, str)
    assert set(digests) == set(MEANINGFUL.lower().split())
    assert "ann" not in str(digests.values())


def claim_all(scratch, size, barrier, results):
    ledger = Ledger(scratch, size)
    barrier.wait()
    with ThreadPoolExecutor(2) as pool:
        claimed = pool.map(lambda _: [position for position in range(size) if ledger.claim(position)], "ab")
    results.put([position for positions in claimed for position in positions])


def test_racing_processes_and_threads_claim_each_answer_once(tmp_path):
    size, context = 30_000, multiprocessing.get_context("fork")
    Ledger(tmp_path, size)
    barrier, results = context.Barrier(3), context.Queue()
    processes = [context.Process(target=claim_all, args=(tmp_path, size, barrier, results)) for _ in range(3)]
    for process in processes:
        process.start()
    claimed = [position for _ in processes for position in results.get(timeout=120)]
    for process in processes:
        process.join()
    assert sorted(claimed) == list(range(size))


@pytest.mark.parametrize("has_claimed_before", [False, True])
def test_of_two_callers_that_both_found_an_answer_free_only_the_first_gets_it(tmp_path, has_claimed_before):
    ledger, rival = Ledger(tmp_path, 2), Ledger(tmp_path, 2)
    assert not has_claimed_before or rival.claim(1)
    played = ledger._played

    class Overtaken:
        __setitem__ = played.__setitem__

        def __getitem__(self, position):
            value = played[position]
            if position == 0:
                with ThreadPoolExecutor(1) as pool:
                    assert pool.submit(rival.claim, position).result()
            return value

    ledger._played = Overtaken()
    assert not ledger.claim(0)


def test_the_threads_of_a_lone_process_claim_each_answer_once(tmp_path):
    size = 30_000
    ledger = Ledger(tmp_path, size + 1)
    assert ledger.claim(size)
    with ThreadPoolExecutor(4) as pool:
        claimed = pool.map(lambda _: [position for position in range(size) if ledger.claim(position)], "abcd")
    assert sorted(position for positions in claimed for position in positions) == list(range(size))
    assert not (tmp_path / "claims").read_bytes()


def test_a_fact_about_the_recording_is_worked_out_by_one_process_for_all(tmp_path):
    first, later = (Player([post()], Masks(), tmp_path) for _ in range(2))
    assert first.shared("places", lambda: {b"before": {b"after"}}) == {b"before": {b"after"}}
    assert later.shared("places", pytest.fail) == {b"before": {b"after"}}


def test_a_later_process_does_not_read_the_run_again(tmp_path):
    def unreadable():
        raise AssertionError("read again")
        yield

    Player([post(b"[2]", started=2), post(b"[1]", started=1, response_body=b"one")], Masks(), tmp_path)
    player = Player(unreadable(), Masks(), tmp_path)
    assert player.exchanges[player.take(post(b"[ 1 ]"))].response_body == b"one"
    assert [exchange.request_body for exchange in player.unplayed()] == [b"[2]"]


@pytest.mark.parametrize(
    ("url", "headers", "body", "expected"),
    [
        ("https://fleet.test/api/telemetry/truck/42", {}, b"", False),
        ("https://fleet.test/api/public/ingestion", {}, b'{"batch": []}', False),
        ("https://fleet.test/v1/traces/ingest", {}, b"{}", False),
        ("https://fleet.test/v1/logs", {}, b'{"resource": "truck"}', False),
        ("https://fleet.test/v1/metrics", {"content-type": "application/x-protobuf"}, b"\n\x05truck", False),
        ("https://fleet.test?mail=ann@scarf.sh", {}, b"", False),
        ("https://huggingface.co/api/telemetry/datasets", {}, b"", True),
        ("https://api.openai.com/v1/traces/ingest", {}, b"{}", True),
        ("https://us.cloud.langfuse.com/api/public/ingestion", {}, b"{}", True),
        ("https://own.test/api/public/ingestion", {"x_langfuse_sdk_name": "python"}, b"{}", True),
        ("https://own.test/v1/traces/ingest", {"OpenAI-Beta": "traces=v1"}, b"{}", True),
        ("https://own.test/v1/traces", {"User-Agent": "OTel-OTLP-Exporter-Python/1.46"}, b"", True),
        ("https://own.test/v1/logs", {}, b'{ "resourceLogs": []}', True),
    ],
)
def test_telemetry_is_known_by_host_or_protocol_and_not_by_path(url, headers, body, expected):
    assert is_telemetry(url, lambda: {name: [value] for name, value in headers.items()}, body) == expected


def test_the_same_bytes_to_another_host_match_only_for_a_model_call(tmp_path):
    def sent(host, path):
        return Exchange("POST", f"https://{host}{path}", {}, b'{"model":"m","messages":[]}')

    player = Player([sent("a.test", "/search"), sent("a.test", "/v1/chat/completions")], Masks(), tmp_path)
    assert player.take_exact(sent("b.test", "/search")) is None
    assert player.take_exact(sent("b.test", "/v1/chat/completions")) == 1
    assert player.take_exact(sent("a.test", "/search")) == 0
