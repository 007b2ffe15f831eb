"""This module removes the secrets from exchanges, commands and other text."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote

import orjson

from agtrace.cassettes.compression import decompressed
from agtrace.cassettes.exchange import Exchange, Headers
from agtrace.providers.events import rewritten
from agtrace.providers.registry import api_of, is_model_request
from agtrace.redaction import passed_on, secrets, shapes, vaults
from agtrace.redaction.environment import EnvironmentWatcher
from agtrace.redaction.excerpts import likely_excerpts
from agtrace.redaction.finder import find_secrets
from agtrace.redaction.headers import in_header
from agtrace.redaction.known import (
    LATE_PASSWORD,
    PLACEHOLDER,
    PLAIN,
    KnownSecrets,
    placeholder_of,
    streamed_text,
)
from agtrace.redaction.recorded import RecordedPlaceholders
from agtrace.redaction.scrub import Scrubber
from agtrace.redaction.searched import SearchedPrompts
from agtrace.redaction.secrecy import Found, Place
from agtrace.redaction.secrets import REDACTED
from agtrace.redaction.settings import in_command, in_variable
from agtrace.redaction.shared import SharedLog
from agtrace.startup_cost import compile_on_use

_USERINFO = re.compile(r"^(\w+://)([^/?#]*)@")
_MODEL_KEY = re.compile(r"([?&]key=)([^&#]+)", re.IGNORECASE)
_REFRESH_TOKEN = compile_on_use(rb'(?i)(refresh_?token(?:"\s*:\s*"|=))([^"&\s]+)')
_BLOCK_BYTES = 1024
_MAX_REMEMBERED = 1024

_RoleOf = Callable[[str], tuple[str, secrets.HeaderRole]]


class Redactor:
    """A Redactor learns secrets from the environment and from what it redacts, and replaces each everywhere.

    A credential becomes `REDACTED`, so that a request with another credential still matches. A value that
    looks secret but may carry meaning becomes `REDACTED` and a digest, so that only the same value matches.
    Redactors that are given the same `scratch` folder, in any process, share what they learn.
    """

    def __init__(self, scratch: Path | None = None) -> None:
        self._known = KnownSecrets()
        self._stand_ins = KnownSecrets()
        """The secrets for which a replay has a placeholder: those from the environment and from replies."""
        self._header_values: dict[str, str] = {}
        self._environment = EnvironmentWatcher()
        self._shared = SharedLog(scratch) if scratch else None
        self._variables: dict[str, set[str]] = {}
        """The names of the variables that hold each secret."""
        self._suspected: set[str] = set()
        """Every value seen under a name like a secret's, whatever its shape."""
        self._by_digest: dict[bytes, str] = {}
        self._searched: dict[tuple[bytes, Place], bool] = {}
        self._searched_prompts = SearchedPrompts()
        self._passing_nothing = SearchedPrompts()
        self._by_name: KnownSecrets | None = None
        self._used_for_signing: set[str] = set()
        self._has_written = False
        self.late: list[str] = []
        """The secrets that were learnt after the session's first write, and so may be on disk."""

    @classmethod
    def from_environment(cls, scratch: Path | None = None) -> "Redactor":
        """Return a Redactor that knows the credentials that are in the environment now."""
        redactor = cls(scratch)
        redactor.refresh()
        return redactor

    @property
    def used_variables(self) -> set[str]:
        """Return the variables whose values were sent, for which a replay may therefore need a stand-in."""
        held = set(self._variables)
        sent = (held & self._known.replaced) | (held & self._stand_ins.replaced)
        return self._used_for_signing.union(*map(self._variables.__getitem__, sent))

    def refresh(self) -> None:
        """Learn the secrets that the environment or another process has gained."""
        for record in self._shared.new_records() if self._shared else ():
            if record is None:
                self._has_written = True
            else:
                value, secrecy, spelling, before, encoded, has_stand_in = record
                found = Found(
                    value, secrecy, spelling.encode("latin-1"), before=before, encoded_placeholder=encoded
                )
                self._add(found, has_stand_in=has_stand_in)
        self._read_environment()

    def _read_environment(self) -> None:
        for name, value in self._environment.new_values():
            self._by_name = None
            self.learn_variable(name, value)

    def learn_variable(self, name: str, value: str) -> None:
        """Learn the secrets in a value that an environment variable has, or has had."""
        for found in in_variable(name, value):
            self._learn(found)
            if found.secrecy == "credential" and shapes.is_searchable(found.value):
                self._stand_ins.add(found.value.encode(errors="replace").decode(), PLAIN)
            if found.secrecy != "harmless" and secrets.is_credential_variable(name):
                self._variables.setdefault(found.value, set()).add(name)

    def note_first_write(self) -> None:
        """Note that the run holds something, from which any secret learnt after this must be removed."""
        if not self._has_written:
            self._has_written = True
            if self._shared:
                self._shared.append(None)

    def _learn(self, found: Found, *, has_stand_in: bool = False) -> None:
        self._suspected.add(found.value)
        if found.secrecy == "harmless" or not (found.before or shapes.is_searchable(found.value)):
            return
        if not found.value.isascii():
            found = found._replace(value=found.value.encode(errors="replace").decode())
        if self._add(found, has_stand_in=has_stand_in) and self._shared:
            spelling = found.spelling.decode("latin-1")
            self._shared.append(
                [found.value, found.secrecy, spelling, found.before, found.encoded_placeholder, has_stand_in]
            )

    def _add(self, found: Found, *, has_stand_in: bool) -> bool:
        """Return whether the secret is new, or is now known to be a credential."""
        before = "" if shapes.is_searchable(found.value) else found.before
        value, spelling = before + found.value, found.spelling and before.encode() + found.spelling
        earlier = self._known.placeholders.get(value)
        if earlier and (earlier.endswith(PLAIN) or found.secrecy == "unsure"):
            self._known.add_spelling(value, spelling)
            return False
        placeholder = before.encode() + placeholder_of(found)
        self._known.add(value, placeholder, spelling)
        if has_stand_in and not earlier:
            self._stand_ins.add(value, placeholder)
        self._suspected.add(found.value)
        if found.secrecy == "unsure":
            self._by_digest[placeholder_of(found)] = found.value
        if self._has_written:
            self.late.append(value)
        return True

    def _learn_sent(self, secrets_sent: Iterable[Found]) -> None:
        for found in secrets_sent:
            self._known.replaced.add(found.value)
            if self._known.placeholders.get(found.value) != PLAIN:
                self._learn(found)

    def text(self, text: str) -> str:
        """Return an error, an answer or any other prose without its secrets."""
        self.refresh()
        return self._redacted(text.encode(errors="replace"), "prose").decode(errors="replace")

    def header_value(self, value: str) -> str:
        """Return a header's value as a replay would send it, with a placeholder where it has one.

        What requests have taught plays no part, since a replay learns that at other times, or never.
        """
        if value not in self._header_values:
            self.refresh()
            self._header_values[value] = self._stand_ins.replace(value.encode(errors="replace")).decode()
        return self._header_values[value]

    def command(self, words: Sequence[str]) -> list[str]:
        """Return a command line without its secrets, which also follow options: `--password VALUE`."""
        self.refresh()
        redacted = list(words)
        for number, found in sorted(in_command(words), key=lambda each: -each[1].start):
            self._learn(found)
            word, end = redacted[number], found.start + len(found.value)
            if found.secrecy != "harmless" and word[found.start : end] == found.value:
                # The digest of a short value would be easy to guess.
                placeholder = (
                    placeholder_of(found).decode() if shapes.is_searchable(found.value) else REDACTED
                )
                redacted[number] = word[: found.start] + placeholder + word[end:]
        encoded = [self._replaced_in_place(word.encode(errors="replace"), "setting") for word in redacted]
        return [self._known.replace(word).decode(errors="replace") for word in encoded]

    def request(self, exchange: Exchange) -> None:
        """Redact a request in place."""
        self._strip_request(exchange)
        exchange.request_body = self._without_passed_on(exchange)
        self._redact_values(exchange)

    def _strip_request(self, exchange: Exchange) -> None:
        """Remove what is secret by its place alone: headers, and a URL's password and key."""
        self.refresh()
        headers, exchange.request_body = decompressed(exchange.request_headers, exchange.request_body)
        exchange.request_headers = self._kept_headers(headers, secrets.request_header)
        if "@" in exchange.url and (userinfo := _USERINFO.match(exchange.url)):
            self._learn_sent([Found(unquote(userinfo[2].rpartition(":")[2]), "credential")])
            exchange.url = userinfo[1] + exchange.url[userinfo.end() :]
        if "?" in exchange.url and api_of(exchange.method, exchange.url):
            self._learn_sent(Found(unquote(key), "credential") for _, key in _MODEL_KEY.findall(exchange.url))
            exchange.url = _MODEL_KEY.sub(rf"\1{REDACTED}", exchange.url)

    def _redact_values(self, exchange: Exchange) -> None:
        url, body = exchange.url.encode(errors="replace"), exchange.request_body
        if is_model_request(exchange):
            self._search(likely_excerpts(self._searched_prompts.new_part(body)), "reply")
            self._searched_prompts.add(body)
        elif body:
            body = self._replaced_in_place(self._without_stored(exchange, body, "request"), "request")
        exchange.url = self._redacted(url, "request").decode()
        exchange.request_body = self._known.replace(body)
        exchange.request_headers = self._redacted_headers(exchange.request_headers)

    def response(self, exchange: Exchange) -> None:
        """Redact and decompress a reply in place, after `request`."""
        headers, body = decompressed(exchange.response_headers, exchange.response_body)
        kept = self._kept_headers(headers, secrets.response_header)
        streamed = streamed_text(body)
        if is_model_request(exchange):
            self._search(likely_excerpts(streamed or body), "prose")
        else:
            body = self._without_stored(exchange, body, "reply")
            body = rewritten(body, lambda payload: self._replaced_in_place(payload, "reply"))
        if "location" in kept or "link" in kept or "x-goog-upload-url" in kept:
            self._search(
                " ".join(value for values in kept.values() for value in values).encode(errors="replace"),
                "reply",
            )
        body = self._known.replace_in_reply(body, streamed)
        if "content-length" in kept and exchange.method != "HEAD":
            kept["content-length"] = [str(len(body))]
        exchange.response_headers, exchange.response_body = self._redacted_headers(kept), body
        if exchange.error:
            exchange.error = self.text(exchange.error)

    def learn_from_headers(self, headers: Headers) -> None:
        """Learn a request's credentials before it is sent, in case this process is killed while it waits."""
        self._read_environment()
        self._kept_headers(headers, secrets.request_header)

    def forms_to_match(
        self, request: Exchange, recorded: Callable[[], RecordedPlaceholders]
    ) -> Iterator[Exchange]:
        """Yield each redacted form in which the recording may hold a live request, the likeliest first.

        The last form holds no known secret, so it is the one to show in a message.
        """
        self._strip_request(sent := replace(request))
        stripped = replace(sent, request_body=self._without_passed_on(sent))
        self._redact_values(redacted := replace(stripped))
        yield redacted
        yield from self._forms_as_recorded(stripped, recorded())
        if sent != stripped:  # 0.1.0 knew fewer places for the credentials that are passed on
            yield from self._forms_as_recorded(sent, recorded())
        self._redact_values(stripped)  # the recording may have taught us new secrets
        yield stripped

    def _forms_as_recorded(self, stripped: Exchange, recorded: RecordedPlaceholders) -> Iterator[Exchange]:
        """Yield the forms that a request has if it was redacted with other knowledge than this."""
        replaced = recorded.apply(as_recorded := replace(stripped), self._suspected)
        for value, placeholder in replaced.items():
            if placeholder == LATE_PASSWORD or shapes.is_random(value):
                self._learn(Found(value, "credential" if placeholder in (PLAIN, LATE_PASSWORD) else "unsure"))
        yield as_recorded
        # 0.1.0 went by a variable's name alone, and a mask may hide the text around its placeholders.
        by_name = self._by_name = self._by_name or _secrets_by_name()
        url, body = by_name.replace(stripped.url.encode(errors="replace")), stripped.request_body
        yield replace(stripped, url=url.decode(), request_body=by_name.replace(body))

    def restored(self, recorded: Exchange, request: Exchange) -> Exchange:
        """Return a recorded exchange whose reply to this request has the secrets that this process knows.

        Those are the values of digests, and the program's own refresh token, which it may save over its file.
        """
        if not is_model_request(recorded):
            recorded = replace(recorded, response_body=_with_refresh_token(recorded.response_body, request))
        if PLAIN + b"-" not in recorded.response_body:
            return recorded
        self.refresh()

        def value_of(match: re.Match[bytes]) -> bytes:
            value = self._by_digest.get(match[0])
            return orjson.dumps(value)[1:-1] if value else match[0]

        body = rewritten(recorded.response_body, lambda payload: PLACEHOLDER.sub(value_of, payload))
        return replace(recorded, response_body=body)

    def _search(self, data: bytes, place: Place, *, is_handed_out: bool = False) -> list[Found]:
        """Learn the secrets in the data, and return those that can be replaced only where they stand."""
        if not data or (data, place) in self._searched:
            return []
        local = []
        for found in find_secrets(data, place):
            is_held = place == "request" and found.value in self._variables
            if is_held and shapes.is_random(found.value):  # its variable, its place and its shape agree
                found = found._replace(secrecy="credential")
            # Words under a secret's name may be a label or an item that other exchanges must keep.
            is_words = place == "request" and found.secrecy == "unsure" and not shapes.is_random(found.value)
            self._learn(found._replace(secrecy="harmless") if is_words else found, has_stand_in=is_handed_out)
            if is_words or (found.secrecy != "harmless" and not shapes.is_searchable(found.value)):
                self._known.replaced.add(found.value)
                local.append(found)
        if not local and len(data) < _BLOCK_BYTES:  # such as a URL, which most calls repeat
            if len(self._searched) > _MAX_REMEMBERED:
                self._searched.clear()
            self._searched[data, place] = True
        return local

    def _replaced_in_place(self, data: bytes, place: Place) -> bytes:
        """Learn the secrets in the data, and replace those that are not searched for elsewhere."""
        local = self._search(data, place, is_handed_out=place == "reply")
        pieces, position = [], 0
        for found in sorted(local, key=lambda found: found.start):
            if found.start >= position:
                pieces += [data[position : found.start], placeholder_of(found)]
                position = found.start + len(found.spelling)
        return b"".join([*pieces, data[position:]]) if pieces else data

    def _redacted(self, data: bytes, place: Place) -> bytes:
        return self._known.replace(self._replaced_in_place(data, place))

    def _kept_headers(self, headers: Headers, role_of: _RoleOf) -> Headers:
        kept_names, secret_names = _header_names(tuple(headers), role_of)
        kept = {name: headers[spelt] for spelt, name in kept_names}
        for spelt, name in secret_names:
            for value in headers[spelt]:
                if value.startswith("AWS4-"):  # signed, perhaps with a profile's credentials
                    self._used_for_signing.update(("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"))
                else:
                    self._learn_sent(in_header(name, value))
            if name == "mcp-session-id":  # a client that gets one behaves differently
                kept[name] = [REDACTED]
        return kept

    def _redacted_headers(self, headers: Headers) -> Headers:
        stored = orjson.dumps(headers)
        redacted = self._known.replace(stored)
        return headers if redacted == stored else dict(orjson.loads(redacted))

    def _without_passed_on(self, request: Exchange) -> bytes:
        """Return the body without the credentials that it passes on to the provider, and learn those."""
        body = request.request_body
        if passed_on.SIGN.search(self._passing_nothing.new_part(body)):
            stripped, credentials = passed_on.without_credentials(body)
            for name, value in credentials:
                self._suspected.add(value)
                self._learn_sent(in_header(name.lower() if secrets.is_secret_header(name) else "key", value))
            if credentials:
                return stripped
        if is_model_request(request):  # the next one repeats most of it
            self._passing_nothing.add(body)
        return body

    def _without_stored(self, exchange: Exchange, body: bytes, place: Place) -> bytes:
        """Return the body without the secrets that a vault holds, and learn those."""
        body, stored = vaults.without_secrets(exchange.method, exchange.url, body)
        for found in stored:
            self._learn(found, has_stand_in=place == "reply")
        return body

    def scrubber(self, skip: int = 0) -> Scrubber | None:
        """Return a Scrubber for the late secrets after the first `skip`, or None if there are none."""
        self.refresh()
        late = {value: self._known.placeholders[value] for value in self.late[skip:]}
        return Scrubber(late) if late else None


def _with_refresh_token(reply: bytes, request: Exchange) -> bytes:
    """Return a reply in which a redacted refresh token is the one that the request sent, if it sent one."""
    if not (sent := _REFRESH_TOKEN.search(request.request_body)):
        return reply
    in_json = sent[2] if sent[1].endswith(b'"') else orjson.dumps(unquote(sent[2].decode("latin-1")))[1:-1]
    return _REFRESH_TOKEN.sub(
        lambda old: old[1] + in_json if PLACEHOLDER.fullmatch(old[2]) else old[0], reply
    )


def _secrets_by_name() -> KnownSecrets:
    known = KnownSecrets()
    for name, value in os.environ.items():
        if secrets.is_credential_variable(name) and shapes.is_searchable(value):
            known.add(value.encode(errors="replace").decode(), PLAIN)
    return known


@lru_cache(maxsize=256)
def _header_names(names: tuple[str, ...], role_of: _RoleOf) -> tuple[list[tuple[str, str]], ...]:
    """Return the headers to keep and those with secrets, each as it is spelt and in lower case."""
    roles = [(spelt, *role_of(spelt)) for spelt in names]
    kept = [(spelt, name) for spelt, name, role in roles if role == "kept"]
    return kept, [(spelt, name) for spelt, name, role in roles if role == "secret"]
