"""Secrets that a program fetches from a vault go, even if it never sends them as a credential."""

import base64
import json

import httpx2
import pytest
from hypothesis import given
from hypothesis import strategies as st

import agtrace
from agtrace.redaction.known import digest_placeholder
from agtrace.redaction.vaults import without_secrets
from tests.recorder.upstream import question
from tests.redaction.test_redactor import stored
from tests.redaction.test_rules import CANARY, redacted, without_test_name  # noqa: F401

GONE = "agtrace-redacted"
DIGEST = digest_placeholder(CANARY).decode()
KUBERNETES = "/api/v1/namespaces/shop/secrets/db"
GOOGLE = "/v1/projects/shop/secrets/db/versions/latest:access"


def encoded(text):
    return base64.b64encode(text.encode()).decode()


def from_hashicorp(data):
    return {"request_id": "3f2b8c1e-9a47-4d65-b0c3-7e15d2a9f846", "lease_duration": 0, "data": data}


BODIES = {
    "/": lambda value: {"Name": "db", "SecretBinary": encoded(value)},
    "/secrets/db/?api-version=7.6": lambda value: {"value": value, "id": "https://shop.test/secrets/db/1"},
    "/storageAccounts/shop/listKeys": lambda value: {"keys": [{"keyName": "key1", "value": value}]},
    "/accounts/shop/regenerateKey": lambda value: {"key1": value},
    GOOGLE: lambda value: {"payload": {"data": encoded(value)}},
    "/v1/projects/shop/secrets/db:addVersion": lambda value: {"payload": {"data": encoded(value)}},
    KUBERNETES: lambda value: {"kind": "Secret", "data": {"db": encoded(value), "user": encoded("shop")}},
    "/api/v1/secrets": lambda value: {"items": [{"data": {"password": encoded(value)}}]},
    "/api/v1/namespaces/shop/secrets": lambda value: {"stringData": {"db": value}},
    "/v1/team/data/db": lambda value: from_hashicorp({"data": {"db": value}, "metadata": {"version": 1}}),
    "/v1/team/db": lambda value: from_hashicorp({"db": value}),
    "/v1/transit/decrypt/db": lambda value: from_hashicorp({"plaintext": encoded(value)}),
    "/v1/secret/data/db": lambda value: {"options": {}, "data": {"db": value}},
    "/v1/team/data/deep": lambda value: from_hashicorp({"data": {"a": {"b": {"c": {"d": {"e": value}}}}}}),
    "/v1/shop/data/db": lambda value: {"options": {}, "data": {"db": value}},
    "/v1/secret/db": lambda value: {"db": value},
    "/?kms": lambda value: {"KeyId": "alias/shop", "Plaintext": encoded(value)},
    "/v3/configs/config/secrets": lambda value: {"secrets": {"DB": {"raw": value, "computed": value}}},
    "/v3/configs/config/secrets/download": lambda value: {"DB": value, "REGION": "eastus2"},
    "/v1/vaults/shop/items/db": lambda value: {"fields": [{"label": "db", "value": value}]},
    "/client/v4/user/tokens": lambda value: {"result": {"name": "deploy", "value": value}},
    "/api/v2/api_keys/7": lambda value: {"data": {"attributes": {"key": value}}},
}


@pytest.mark.parametrize("path", BODIES)
def test_only_the_secret_goes_from_a_request_and_from_a_reply(path):
    body, url = BODIES[path], f"https://vault.test{path}"
    kept = body(GONE if path == "/api/v1/secrets" else DIGEST)  # only that one is called a password
    assert json.loads(redacted(url, body=body(CANARY)).request_body) == kept
    assert json.loads(redacted(url, reply=body(CANARY)).response_body) == kept


@pytest.mark.parametrize("path", BODIES)
def test_a_drift_redacts_a_stored_reply_no_further(path):
    reply = BODIES[path](f"postgres://shop:{GONE}@db.test/shop")
    assert json.loads(redacted(f"https://vault.test{path}", reply=reply).response_body) == reply


@pytest.mark.parametrize("path", ["/secrets/db/?api-version=7.6", GOOGLE, KUBERNETES, "/v1/team/data/db"])
@pytest.mark.parametrize(
    ("text", "secret", "is_certain"),
    [
        ("@\n", CANARY, False),
        ("@", "Winter2026!x", False),
        ("@", "{" + CANARY, False),
        ('["@", "shop"]', CANARY, False),
        ("postgres://shop:@@db.test/shop", "shop", True),
        ("Server=db.test;User Id=shop;Password=@;", CANARY, True),
        ('{"user": "shop", "password": "@", "port": 5432}', "shop", True),
        ('{"auths": {"registry.test": {"auth": "@"}}}', CANARY, False),
        ("HOST=db.test\nexport MAILER='@'\nDEBUG=1\n", CANARY, False),
        ("machine db.test\nlogin shop password @\n", CANARY, False),
        ("db:\n  host: db.test\n  password: @\n", "open sesame please", False),
        ("-----BEGIN PRIVATE KEY-----\n@\n-----END PRIVATE KEY-----\n", f"{CANARY * 2}\n{CANARY}", True),
    ],
)
def test_a_value_keeps_the_form_that_the_program_parses(path, text, secret, is_certain):
    placeholder = GONE if is_certain else digest_placeholder(secret).decode()
    sent, kept = (BODIES[path](text.replace("@", value, 1)) for value in (secret, placeholder))
    assert json.loads(redacted(f"https://vault.test{path}", reply=sent).response_body) == kept


@pytest.mark.parametrize(
    "setting",
    [
        "eastus2",
        "5432",
        "db-1.shop.test",
        "https://shop.test/v2",
        "gpt-4o-mini",
        "mystorageacct01",
        "support+bot@shop.test",
        "true",
        "",
        "Größe",
    ],
)
@pytest.mark.parametrize("path", ["/secrets/db/?api-version=7.6", GOOGLE, KUBERNETES, "/v1/team/data/db"])
def test_a_plain_setting_in_a_vault_stays(path, setting):
    reply = BODIES[path](setting)
    assert json.loads(redacted(f"https://vault.test{path}", reply=reply).response_body) == reply


@pytest.mark.parametrize(
    ("path", "reply"),
    [
        ("/secrets/db-password", lambda value: {"value": value}),
        ("/v3/configs/config/secret", lambda value: {"name": "DB_PASSWORD", "value": {"raw": value}}),
        (
            "/v1/vaults/shop/items/db",
            lambda value: {
                "fields": [{"label": "password", "value": value}, {"label": "user", "value": "shop"}]
            },
        ),
    ],
)
def test_a_secret_that_is_called_a_password_goes_whatever_its_shape(path, reply):
    assert json.loads(redacted(f"https://vault.test{path}", reply=reply("sesame")).response_body) == reply(
        GONE
    )


def test_the_names_of_secrets_and_the_keys_of_a_cache_stay():
    listed = from_hashicorp({"keys": ["stripe2024live", CANARY]})
    assert json.loads(redacted("https://vault.test/v1/team/metadata", reply=listed).response_body) == listed
    entry = {"key": "user42profile", "value": "iPhone15Pro"}
    assert json.loads(redacted("https://shop.test/cache/keys", body=entry).request_body) == entry


def test_a_key_in_binary_goes_whole():
    reply = {"data": {"store.jks": base64.b64encode(bytes(range(200, 256))).decode()}}
    kept = redacted(f"https://vault.test{KUBERNETES}", reply=reply).response_body
    assert json.loads(kept) == {"data": {"store.jks": encoded(GONE)}}


def test_googles_checksum_is_that_of_the_placeholder():
    reply = {"payload": {"data": encoded(CANARY), "dataCrc32c": "17"}}
    url = f"https://vault.test{GOOGLE.replace('db', 'db-password')}"
    kept = json.loads(redacted(url, reply=reply).response_body)
    assert kept["payload"]["dataCrc32c"] == "2226793410"  # as google-crc32c gives it


@pytest.mark.parametrize("path", ["/v1/market/data/acme", "/v1/orders/7", "/keys/7/history"])
def test_other_services_keep_their_random_values(path):
    reply = {"value": CANARY, "data": {"id": CANARY, "data": {"ref": CANARY}}}
    assert json.loads(redacted(f"https://shop.test{path}", reply=reply).response_body) == reply


@given(st.sampled_from(sorted(BODIES)), st.text(st.sampled_from('{}":=\\\n aZ9/@\ud800é'), max_size=40))
def test_any_value_leaves_valid_json(path, value):
    body = BODIES[path](value.encode(errors="replace").decode())
    kept, _ = without_secrets("POST", f"https://vault.test{path}", json.dumps(body).encode())
    assert json.loads(kept).keys() == body.keys()


def test_an_agent_that_shows_a_secret_to_the_model_replays_and_drifts(upstream, store):
    upstream.routes[KUBERNETES] = lambda handler, seen: handler.reply(
        BODIES[KUBERNETES](f"postgres://shop:{CANARY}@db.test/shop")
    )

    def program():
        data = httpx2.get(upstream.url + KUBERNETES).json()["data"]
        address = base64.b64decode(data["db"], validate=True).decode()
        httpx2.post(upstream.chat_url, json=question(f"Is {json.dumps(data)} valid? It says {address}"))
        return address

    with agtrace.recording("run"):
        assert CANARY in program()
    for options in ({}, {"drift": "again"}):
        with upstream.untouched(), agtrace.replaying("run", **options):
            assert program() == f"postgres://shop:{GONE}@db.test/shop"
    assert CANARY.encode() not in stored(store)
    assert encoded(f"postgres://shop:{CANARY}").encode()[:-4] not in stored(store)
    assert agtrace.diff("again", "run").tokens == 0
