"""This module removes the secrets that a program reads from a vault, writes to one, or has an API issue.

They come under names such as `value`, and often in base64. People keep plain settings in vaults too, and a
program parses what it gets, so only the secret parts of a value go.
"""

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import urlsplit

from agtrace.cassettes.json_values import obj, parse, string
from agtrace.redaction import shapes
from agtrace.redaction.json_strings import with_strings
from agtrace.redaction.known import placeholder_of
from agtrace.redaction.secrecy import SECRET_KINDS, Found, has_secret_shape, is_opaque
from agtrace.redaction.secrets import REDACTED, name_kind
from agtrace.redaction.settings import in_variable
from agtrace.startup_cost import compile_on_use


class _Vault(NamedTuple):
    """A _Vault says where one service's requests and replies hold secrets."""

    target: str
    """A pattern for the method and the URL's path. Its group, if it has one, is the secret's name."""
    place: str
    """A pattern for the end of the place in the JSON, as `with_strings` spells it."""
    is_base64: bool = False
    sign: bytes = b"{"
    """What the body must hold, where the target alone could be another service's."""
    label: str = ""
    """The field, among those at `place`, that gives the name of the secret after it."""


_KUBERNETES = r"/api/v1/(?:namespaces/[^/]+/)?secrets\b"
_HASHICORP_REPLY = b'"lease_duration"'
_VAULTS = {
    "AWS Secrets Manager's binary secrets": _Vault(r"^POST /$", "/secretbinary", True, b'"SecretBinary"'),
    "AWS's key service": _Vault(r"^POST /$", "^/plaintext", True, b'"KeyId"'),
    "Azure Key Vault": _Vault(r" /(?:deleted)?secrets/([^/]+)", "^/value"),
    "Azure's accounts": _Vault(
        r"^POST .*/(?:list|regenerate)\w*(?:keys?|credentials|secrets)$", r"value|key\d?"
    ),
    "Google Secret Manager": _Vault(
        r"/secrets/([^/:]++)[^:]*+:(?:access|addversion)$", "^/payload/data", True
    ),
    "Kubernetes": _Vault(_KUBERNETES, "/data/[^/]+", True),
    "Kubernetes, in plain text": _Vault(_KUBERNETES, "/stringdata/[^/]+"),
    "HashiCorp Vault's decryption": _Vault(r" /v1/", "^/data/plaintext", True, _HASHICORP_REPLY),
    "HashiCorp Vault": _Vault(r" /v1/", "^/data/(?!plaintext|keys$|metadata/).+", sign=_HASHICORP_REPLY),
    "Writing to HashiCorp Vault": _Vault(r"^P\w+ /v1/(?:secret|kv)[\w-]*/", "^/(?!requestid).+"),
    "The same, at any mount": _Vault(r"^P\w+ /v1/[^/]+/data/", "^/data/.+", sign=b'"options"'),
    "Doppler": _Vault(r" /v3/configs/config/secret", "/raw|/computed|^(?:/secrets)?/[^/]+", label="name"),
    "1Password Connect": _Vault(r" /v1/vaults/[^/]+/items", "/fields/(?:label|value)", label="label"),
    "An API that issues keys": _Vault(
        r"^POST .*/(?:keys|tokens)(?:/[^/]+/rotate)?/?$|/(?:api|application|access)[-_]?keys(?:/[^/]*)?$",
        "/(?:key|value|token|sha1)",
    ),
}
_ANY_TARGET = compile_on_use("|".join(vault.target for vault in _VAULTS.values()), re.IGNORECASE)
_NAMELESS_FIELDS = ("", "value", "data", "payload", "raw", "computed", "fields")
_SETTING = compile_on_use(r"""(?m)^([ \t-]*+(?:export )?([\w.-]++) ?[=:][ \t"']*+)([^\r\n]*[^\s"'])""")
_BARE_WORD = compile_on_use(r"(?<!\S)[\w+/-]{16,}+=*+(?!\S)")
_PASSWORD_SYMBOL = compile_on_use(r"[!#$%^&*?~]")
_CHECKSUM = compile_on_use(rb'("dataCrc32c":\s*"?)\d+')
_CRC32C_POLYNOMIAL = 0x82F63B78


def without_secrets(method: str, url: str, body: bytes) -> tuple[bytes, list[Found]]:
    """Return a request's or a reply's body without the secrets that a vault holds, and those secrets."""
    target = f"{method} {urlsplit(url).path}"
    secrets: list[Found] = []
    for vault in _VAULTS.values() if _ANY_TARGET.search(target) else ():
        if (named := re.search(vault.target, target, re.IGNORECASE)) and vault.sign in body:
            remover = _Remover(vault, "".join(named.groups()), secrets)
            body = with_strings(body, re.compile(f"(?:{vault.place})$").search, remover.from_field)
    if secrets and _CHECKSUM.search(body):  # Google's samples check it, and it would confirm a guess
        checksum = _crc32c(_decoded(string(obj(obj(parse(body)).get("payload")).get("data"))))
        body = _CHECKSUM.sub(lambda old: b"%b%d" % (old[1], checksum), body)
    return body, secrets


class _Remover:
    """A _Remover returns each value in one body without its secrets, and adds those to a list."""

    def __init__(self, vault: _Vault, name: str, secrets: list[Found]) -> None:
        self._vault, self._secrets = vault, secrets
        self._name = name
        """The secret's name, for a value whose own fields give none."""

    def from_field(self, fields: list[str], value: str) -> str:
        if self._vault.label and fields[-1] == self._vault.label:
            self._name = value
            return value
        name = _last_name(fields, self._name)
        return self._from_base64(name, value) if self._vault.is_base64 else self._from_text(name, value)

    def _from_base64(self, name: str, encoded: str) -> str:
        if shapes.is_example(encoded):
            return encoded
        try:
            text = _decoded(encoded).decode()
        except UnicodeDecodeError:  # a key in binary, or a store of keys
            redacted = REDACTED
        else:
            if (redacted := self._from_text(name, text)) == text:
                return encoded
        placeholder = base64.b64encode(redacted.encode()).decode()
        # A tool may show the value to the model as it came.
        self._secrets.append(Found(encoded, "unsure", encoded_placeholder=placeholder))
        return placeholder

    def _from_text(self, name: str, text: str) -> str:
        if isinstance(parse(text), dict | list):
            return with_strings(
                text.encode(errors="replace"),
                lambda place: True,
                lambda fields, inner: self._from_text(_last_name(fields, name), inner),
            ).decode()
        if "\n" in text.strip():  # a file of settings, or a private key
            text = _SETTING.sub(lambda line: line[1] + self._from_line(line[2], line[3]), text)
            if "-----BEGIN" not in text:  # a certificate is no secret
                text = _BARE_WORD.sub(lambda word: self._from_line("", word[0]), text)
            return self._without(text, (one for one in in_variable("", text) if one.secrecy == "credential"))
        return self._from_line(name, text)

    def _from_line(self, name: str, line: str) -> str:
        return self._without(line, _secrets_in(name, line.strip()))

    def _without(self, text: str, secrets: Iterator[Found]) -> str:
        for found in sorted(secrets, key=lambda found: -len(found.value)):
            self._secrets.append(found)
            text = text.replace(found.before + found.value, found.before + placeholder_of(found).decode())
        return text


def _last_name(fields: list[str], otherwise: str) -> str:
    return next((field for field in reversed(fields) if field not in _NAMELESS_FIELDS), otherwise)


def _secrets_in(name: str, value: str) -> Iterator[Found]:
    """Yield the secrets in a value. If its name does not say that it is one, its shape must."""
    is_named = name_kind(name) in SECRET_KINDS
    found = [one for one in in_variable(name if is_named else "", value) if one.secrecy != "harmless"]
    if found or is_named:
        yield from (one for one in found if one.value)
    elif is_opaque(value) or (_PASSWORD_SYMBOL.search(value) and has_secret_shape(None, value)):
        yield Found(value, "unsure")  # it may be an id, which must not be taken for another


def _decoded(encoded: str) -> bytes:
    try:
        return base64.b64decode(encoded, b"-_")
    except ValueError:
        return b""


def _crc32c(data: bytes) -> int:
    """Return the checksum that Google uses, which the standard library lacks."""
    checksum = 0xFFFFFFFF
    for byte in data:
        checksum ^= byte
        for _ in range(8):
            checksum = checksum >> 1 ^ _CRC32C_POLYNOMIAL * (checksum & 1)
    return checksum ^ 0xFFFFFFFF
