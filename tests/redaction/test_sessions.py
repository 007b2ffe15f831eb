"""Secrets that a recording learns late or in another process, and replays of what was redacted."""

import base64
import gzip
import hashlib
import json
import os
import re
import signal

import httpx2
import orjson
import pytest

import agtrace
from agtrace.cassettes.interaction import HEADER, to_line
from tests.conftest import run_agtrace
from tests.recorder.clients import ask
from tests.recorder.programs import program
from tests.recorder.upstream import question

CANARY = "Hq3Wn8Zt1Kx6Bv4Rm9Jd2Ls7"
USE_AS_KEY = "client.headers['Authorization'] = 'Bearer ' + {}; ask('hi')"
FETCH = "key = client.get(os.environ['VAULT']).json()['value']\n"
CHILD = (
    "import subprocess; subprocess.run([sys.executable, 'agent.py', 'child'], env=os.environ | {'K': key})"
)
PROGRAMS = {
    "removed from the environment": "print(ask(os.environ.pop('SHOP_TOKEN')))",
    "set and removed": "os.environ['A_TOKEN'] = READ; print(ask(os.environ.pop('A_TOKEN')))",
    "loaded after its use": "ask('It is ' + READ); os.environ['A_TOKEN'] = READ; ask('hi')",
    "loaded after the last call": "ask('It is ' + READ); os.environ['A_TOKEN'] = READ",
    "fetched, sent on, then used": f"{FETCH}ask(f'Is {{key}} a key?')\n{USE_AS_KEY.format('key')}",
    "fetched for a child that is killed": f"""
if sys.argv[-1] == 'child':
    {USE_AS_KEY.format("os.environ['K']")}; os.kill(os.getpid(), 9)
{FETCH}{CHILD}
""",
    "sent by a child, then used by its parent": f"""
if sys.argv[-1] == 'child':
    sys.exit(not ask('It is ' + os.environ['K']))
key = READ
{CHILD}
{USE_AS_KEY.format("key")}
""",
}


@pytest.fixture
def command_for(tmp_path, upstream, store, monkeypatch):
    upstream.routes["/vault"] = lambda handler, seen: handler.reply({"value": CANARY})
    monkeypatch.setenv("VAULT", f"{upstream.url}/vault")
    (tmp_path / "value").write_text(CANARY)
    return lambda body: program(tmp_path, upstream, "READ = open('value').read()\n" + body)


def content(path):
    """Returns a file's bytes, with the data that a report keeps compressed."""
    stored = path.read_bytes()
    if path.suffix != ".html":
        return stored
    return stored + gzip.decompress(base64.b64decode(re.search(rb'id="records">([^<]+)', stored)[1]))


def holding(folder, secret=CANARY):
    return [path.name for path in folder.rglob("*") if path.is_file() and secret.encode() in content(path)]


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_secret_is_nowhere_and_the_program_replays(name, command_for, tmp_path, upstream, store):
    command = command_for(PROGRAMS[name])
    env = {"SHOP_TOKEN": CANARY} if "SHOP_TOKEN" in PROGRAMS[name] else {}
    recorded = run_agtrace("record", "--name", "run", "--", *command, cwd=tmp_path, env=env)
    assert recorded.returncode == 0, recorded.stderr
    assert holding(store.root) == []
    with upstream.untouched():
        replayed = run_agtrace("replay", "run", "--", *command, cwd=tmp_path)
    assert replayed.returncode == 0, replayed.stderr


def test_no_output_has_a_secret_from_the_command_line(command_for, tmp_path, store):
    command = [*command_for(f"ask('It is ' + sys.argv[1])\n{USE_AS_KEY.format('sys.argv[1]')}"), CANARY]
    for _ in range(2):  # the stored command has lost the secret, and is still the same command
        recorded = run_agtrace("record", "--name", "run", "--", *command, cwd=tmp_path)
        assert recorded.returncode == 0, recorded.stderr
    assert holding(store.root) == []
    for view in ("show run --json", "export run --content -o -", f"report run -o {store.root}/report.html"):
        shown = run_agtrace(*view.split(), cwd=tmp_path)
        assert shown.returncode == 0, shown.stderr
        assert CANARY not in shown.stdout
    assert holding(store.root) == []


def test_a_recorder_that_is_killed_leaves_the_secret_neither_in_the_run_nor_in_scratch(
    command_for, tmp_path, store
):
    (scratch := tmp_path / "scratch").mkdir()
    body = f"{FETCH}{USE_AS_KEY.format('key')}\nos.kill(os.getppid(), 9); os.kill(os.getpid(), 9)"
    command = ["record", "--name", "run", "--", *command_for(body)]
    assert run_agtrace(*command, cwd=tmp_path, env={"TMPDIR": str(scratch)}).returncode == -signal.SIGKILL
    assert holding(store.root, "agtrace-redacted") and list(scratch.rglob("secrets.log"))
    assert holding(store.root) == holding(scratch) == []


@pytest.mark.parametrize(
    ("name", "value", "other", "is_stored"),
    [
        ("S3_KEY", "reports/q1.csv", "reports/q2.csv", True),
        ("ORDER_KEY", "550e8400-e29b-41d4-a716-446655440000", "550e8400-e29b-41d4-a716-446655440001", False),
        ("THEME_TOKEN", "color.brand.500", "color.brand.600", False),
        ("DB_SECRET", "prod/payments/db", "staging/orders/db", False),
        ("LICENSE_KEY", "apache-2.0", "gpl-3.0-only", False),
        ("OPENAI_PROJECT", "customer-support", "customer-billing", True),
        ("NOTE", f"ghp_{CANARY}", f"ghp_{CANARY[::-1]}", False),
    ],
)
def test_a_value_that_may_carry_meaning_replays_as_it_was_and_no_other_matches(
    name, value, other, is_stored, upstream, store, monkeypatch
):
    def run(block, given):
        if name != "NOTE":
            monkeypatch.setenv(name, given)
        with block("run"):
            return ask(upstream, f"Look up {given} please")

    assert (
        run(agtrace.recording, value)
        == run(agtrace.replaying, value)
        == f"answer 1 to Look up {value} please"
    )
    assert bool(holding(store.root, value)) == is_stored
    with pytest.raises(agtrace.ReplayError):
        run(agtrace.replaying, other)


def test_ordinary_text_does_not_match_where_a_credential_stood(upstream, store, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", CANARY)
    with agtrace.recording("run"):
        ask(upstream, f"Look up {CANARY} please")
    for other in ("customer_number", "SHOP-123456", "two words"):
        with pytest.raises(agtrace.ReplayError), agtrace.replaying("run"):
            ask(upstream, f"Look up {other} please")


def test_a_weak_password_that_was_learnt_late_replays(upstream, store):
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            ask(upstream, "Log in with blue-kettle-77 please")
            httpx2.post(f"{upstream.url}/login", json={"password": "blue-kettle-77"})
    assert holding(store.root, "blue-kettle-77") == []


def test_two_fetched_tokens_get_their_own_replies(upstream, store):
    upstream.routes["/list"] = lambda handler, seen: handler.reply(
        [{"token": CANARY}, {"token": CANARY[::-1]}]
    )
    answers = []
    for block, step in ((agtrace.recording, 1), (agtrace.replaying, -1)):
        with block("run"):
            items = httpx2.get(f"{upstream.url}/list").json()[::step]
            answers.append([httpx2.get(f"{upstream.url}/item", params=item).text for item in items][::step])
            ask(upstream, "hi")
    assert answers[0] == answers[1]
    assert holding(store.root) == []


def test_a_run_that_the_first_release_redacted_by_name_replays(upstream, store, monkeypatch):
    def send(file, label, key, userinfo, example):
        httpx2.post(f"{upstream.url}/translate?key={key}", json={"password": label})
        text = f"Sum up {file} from db://{userinfo}db.test, unlike {example}"
        return httpx2.post(upstream.chat_url, json=question(text))

    with agtrace.recording("run"):
        send("FILE", "Label", "ISSUE", "", "SAMPLE")
    (cassette,) = store.open("run").files
    stored = cassette.read_text().replace("ISSUE", "agtrace-redacted-59f3").replace("SAMPLE", f"hf_{CANARY}")
    cassette.write_text(stored.replace("FILE", "agtrace-redacted").replace("Label", "agtrace-redacted"))
    monkeypatch.setenv("S3_KEY", "reports/q1.csv")
    with upstream.untouched(), agtrace.replaying("run"):
        reply = send(os.environ["S3_KEY"], "Password", "PROJ-1234", f"me:{CANARY[::-1]}@", f"hf_{CANARY}")
    assert json.loads(reply.content)["choices"]
    with pytest.raises(agtrace.ReplayError), agtrace.replaying("run"):
        send(os.environ["S3_KEY"], "Password", "PROJ-1235", "", f"hf_{CANARY}")


@pytest.mark.parametrize("is_also_at_the_top", [False, True])
def test_a_run_in_which_the_first_release_kept_an_mcp_servers_headers_replays(
    is_also_at_the_top, upstream, store, monkeypatch
):
    def body(nested, at_top):
        def tools(token):
            return [{"type": "mcp", "headers": {"Authorization": token}}] if token else []

        turn = {"type": "tool_search_output", "tools": tools(nested)}
        return {"model": "m", "input": [turn], "tools": tools(is_also_at_the_top and at_top)}

    upstream.routes["/v1/responses"] = lambda handler, seen: handler.reply({"id": "a", "output": []})
    with agtrace.recording("run"):
        httpx2.post(f"{upstream.url}/v1/responses", json=body("a", "a"))
    (exchange,), (cassette,) = store.open("run").exchanges(), store.open("run").files
    exchange.request_body = orjson.dumps(body("Bearer agtrace-redacted", "agtrace-redacted"))
    cassette.write_bytes(HEADER + to_line(exchange))
    monkeypatch.setenv("TOOLS_TOKEN", CANARY)
    with upstream.untouched(), agtrace.replaying("run"):
        reply = httpx2.post(f"{upstream.url}/v1/responses", json=body(*[f"Bearer {CANARY}"] * 2))
    assert reply.json()["id"] == "a"


@pytest.mark.parametrize(
    ("name", "value"), [("password", "Mot de passe oublié"), ("secret", "tls-cert-prod-2")]
)
def test_words_that_are_fetched_and_sent_on_replay_as_they_came_and_no_others_match(
    name, value, upstream, store
):
    upstream.routes["/list"] = lambda handler, seen: handler.reply({name: value})

    def run(block, added=""):
        with block("run"):
            fetched = httpx2.get(f"{upstream.url}/list").json()[name]
            httpx2.post(f"{upstream.url}/check", json={name: fetched + added})
            return ask(upstream, fetched)

    assert run(agtrace.recording) == run(agtrace.replaying) == f"answer 3 to {value}"
    with pytest.raises(agtrace.ReplayError, match="/check"):
        run(agtrace.replaying, "s")


def test_no_file_or_view_of_a_tasks_run_has_a_secret(tmp_path, store):
    row = {"id": "a", "input": f"Is {CANARY} valid?", "target": CANARY, "note": f"ghp_{CANARY[::-1]}"}
    (tmp_path / "rows.jsonl").write_text(json.dumps(row))
    record = ("record", "base", "--name", "run", "--data", "rows.jsonl")
    recorded = run_agtrace(*record, cwd=tmp_path, env={"SHOP_TOKEN": CANARY})
    assert recorded.returncode == 0, recorded.stderr
    for view in ("export run --content -o {}/spans.json", "report run -o {}/report.html"):
        shown = run_agtrace(*view.format(store.root).split(), cwd=tmp_path)
        assert shown.returncode == 0, shown.stderr
    assert {"samples.jsonl", "spans.json", "report.html"} <= set(holding(store.root, "agtrace-redacted"))
    assert holding(store.root) == holding(store.root, CANARY[::-1]) == []


@pytest.mark.parametrize("name", ["X-Tenant-Key", "X-Tenant"])
def test_a_header_matches_by_its_value_whatever_is_learnt_between_calls(name, upstream, store):
    tenant = "7c9e6679-7425-40de-944b-e07fc1f90ae7"

    def run(block, value):
        with block("run"):
            for text in ("one", "two"):
                headers = {name: value, "Cookie": f"tenant={value}"}
                httpx2.post(upstream.chat_url, json=question(text), headers=headers)

    run(agtrace.recording, tenant)
    run(agtrace.replaying, tenant)
    with pytest.raises(agtrace.ReplayError, match="the header x-tenant"):
        run(agtrace.replaying, tenant.replace("7", "8"))


@pytest.mark.parametrize("field", ["access_token", "token"])
def test_a_fetched_token_replays_in_a_header_of_any_name(field, upstream, store):
    upstream.routes["/login"] = lambda handler, seen: handler.reply({field: CANARY})
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            token = httpx2.post(f"{upstream.url}/login").json()[field]
            httpx2.post(upstream.chat_url, json=question("hi"), headers={"Shop": token})
    assert holding(store.root) == []


@pytest.mark.parametrize(
    ("name", "send"),
    [
        ("DESK_API_KEY", lambda url, key: None),
        ("DESK_TOKEN", lambda url, key: httpx2.get(url, auth=(key, "X"))),
        ("DESK_TOKEN", lambda url, key: httpx2.get(url, headers={"Authorization": f"Token token={key}"})),
    ],
    ids=["never sent", "as the user's name", "as a parameter"],
)
def test_a_replay_has_a_stand_in_for_a_tools_key(name, send, upstream, store, monkeypatch):
    def program():
        send(upstream.url, os.environ[name])
        return ask(upstream, "hi")

    monkeypatch.setenv(name, CANARY)
    with agtrace.recording("run"):
        answer = program()
    monkeypatch.delenv(name)
    with upstream.untouched(), agtrace.replaying("run"):
        assert program() == answer


def test_a_replay_has_no_stand_in_for_a_key_that_an_allowed_host_may_need(upstream, store, monkeypatch):
    monkeypatch.setenv("VECTORS_API_KEY", CANARY)
    with agtrace.recording("run", allow="127.0.0.1:9"):
        ask(upstream, "hi")
    monkeypatch.delenv("VECTORS_API_KEY")
    with agtrace.replaying("run", allow="127.0.0.1:9"):
        assert "VECTORS_API_KEY" not in os.environ  # or loading a .env file would not set it
        ask(upstream, "hi")


@pytest.mark.parametrize("form", ["data", "json"])
def test_a_replay_hands_a_program_its_own_refresh_token_back(form, upstream, store):
    tokens = {"access_token": CANARY, "refresh_token": CANARY[::-1]}
    upstream.routes["/token"] = lambda handler, seen: handler.reply(tokens)

    def refresh(token):
        reply = httpx2.post(f"{upstream.url}/token", **{form: {"refresh_token": token}})
        ask(upstream, "hi")
        return reply.json()

    with agtrace.recording("run"):
        refresh("1//Old7Zp2Lx9Kc4Vn8")
    with upstream.untouched(), agtrace.replaying("run"):
        saved = refresh("1//New7Zp2Lx9Kc4Vn8")
    assert saved == {"access_token": "agtrace-redacted", "refresh_token": "1//New7Zp2Lx9Kc4Vn8"}


@pytest.mark.parametrize("ending", ["", "\n"])
def test_a_key_that_a_vault_hands_out_in_base64_goes_once_it_is_used(ending, upstream, store):
    encoded = base64.b64encode(f"{CANARY}{ending}".encode())
    upstream.routes["/vault"] = lambda handler, seen: handler.reply({"data": encoded.decode()})

    def program():
        key = base64.b64decode(httpx2.get(f"{upstream.url}/vault").json()["data"]).decode().strip()
        httpx2.post(upstream.chat_url, json=question("hi"), headers={"Authorization": f"Bearer {key}"})
        return key

    with agtrace.recording("run"):
        program()
    assert encoded not in store.open("run").files[0].read_bytes()
    with upstream.untouched(), agtrace.replaying("run"):
        assert program() == "agtrace-redacted"


def test_an_id_that_groups_calls_at_a_gateway_stays_in_bodies(upstream, store):
    conversation = "3f2b8c1e-9a47-4d65-b0c3-7e15d2a9f846"
    with agtrace.recording("run"):
        httpx2.post(
            upstream.chat_url, json=question(conversation), headers={"Helicone-Session-Id": conversation}
        )
    (exchange,) = store.open("run").exchanges()
    assert exchange.request_body == upstream.seen[0].body


def test_a_conversation_of_many_signed_links_is_stored_without_them_and_replays(upstream, store):
    signatures = [hashlib.sha256(b"%d" % number).hexdigest() for number in range(300)]
    links = [f"[https://files.example/{n}?X-Amz-Signature={one}]{n}" for n, one in enumerate(signatures)]
    upstream.routes["/list"] = lambda handler, seen: handler.reply(links)
    for block in (agtrace.recording, agtrace.replaying):
        with block("run"):
            fetched = httpx2.get(f"{upstream.url}/list").json()
            for turn in range(1, 4):
                assert ask(upstream, " ".join(fetched[: 100 * turn])).startswith(f"answer {turn + 1} ")
    stored = b"".join(path.read_bytes() for path in store.root.rglob("*") if path.is_file()).decode()
    assert [one for one in signatures if one in stored] == []


def test_a_credential_that_is_joined_from_two_variables_replays(upstream, store, monkeypatch):
    upstream.routes["/search"] = lambda handler, seen: handler.reply("found")
    for block, parts in ((agtrace.recording, (CANARY, CANARY[::-1])), (agtrace.replaying, None)):
        for name, value in zip(("A_API_KEY", "B_API_KEY"), parts or ["agtrace-redacted"] * 2, strict=True):
            monkeypatch.setenv(name, value)
        with block("run"):
            joined = f"{os.environ['A_API_KEY']}:{os.environ['B_API_KEY']}"
            assert httpx2.post(f"{upstream.url}/search", json={"api_key": joined}).json() == "found"
            ask(upstream, "hi")
    assert holding(store.root) == []
