"""This module holds the secrets that are known so far, and replaces them wherever they occur."""

import base64
import hashlib
import json
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from urllib.parse import quote, quote_plus

from agtrace.providers.events import rewritten
from agtrace.redaction.secrecy import Found
from agtrace.redaction.secrets import REDACTED
from agtrace.redaction.shapes import is_random
from agtrace.redaction.substrings import Occurrence, Substrings
from agtrace.startup_cost import compile_on_use

PLAIN = REDACTED.encode()
LATE_PASSWORD = PLAIN + b"-password"
"""This stands for a credential that does not look random, and was sent before it was known to be one."""
PLACEHOLDER = re.compile(PLAIN + rb"(?:-password|-[0-9a-f]{12}|-[0-9a-f]{4}(?![0-9a-f]))?")
"""Any placeholder. Twelve digits are a digest of the value; four are the checksum that 0.1.0 wrote."""

_NEVER_ESCAPED = re.compile(r"[A-Za-z0-9_.~-]*")
_STREAMED_FIELDS = (
    *("content", "delta", "text", "thinking", "reasoning", "summary", "refusal", "transcript", "response"),
    *("token", "arguments", "partial_json", "input"),
)
# Starting at the colon and looking back at a name's last letters is three times faster than matching names.
_ENDINGS = "|".join(field[-4:] for field in _STREAMED_FIELDS)
_STRING = r'([^"\\]*+(?:\\.[^"\\]*+)*+)'
_DELTA = compile_on_use(rf':(?<=({_ENDINGS})":) ?"{_STRING}'.encode())
_COMPACT_DELTA = compile_on_use(rf':"(?<=({_ENDINGS})":"){_STRING}'.encode())
_INDEX = re.compile(rb'index": ?(\d+)')
_LATER_INDEX = re.compile(rb'index": ?[1-9]')
_WRAPPED_EVENT = re.compile(rb'(?<=^\{"bytes":")[A-Za-z0-9+/]++=*')


@lru_cache(maxsize=1024)
def digest_placeholder(value: str) -> bytes:
    """Return a placeholder that tells this value from others without giving it away."""
    # A value made of words could be guessed, so each guess must be slow.
    rounds = 1 if is_random(value) else 50_000
    digest = hashlib.pbkdf2_hmac("sha256", value.encode(errors="replace"), PLAIN, rounds)
    return b"%b-%b" % (PLAIN, digest[:6].hex().encode())


def placeholder_of(found: Found) -> bytes:
    """Return what takes a secret's place."""
    if found.encoded_placeholder:
        return found.encoded_placeholder.encode()
    return PLAIN if found.secrecy == "credential" else digest_placeholder(found.value)


def _spellings(secret: str) -> set[bytes]:
    """Return the ways in which JSON, JSON inside JSON, and a URL write the secret."""
    if _NEVER_ESCAPED.fullmatch(secret):
        return {secret.encode()}
    in_json = {json.dumps(secret, ensure_ascii=only_ascii)[1:-1] for only_ascii in (True, False)}
    nested = {json.dumps(form, ensure_ascii=False)[1:-1] for form in in_json}
    in_urls = {quote(secret), quote(secret, safe=""), quote_plus(secret)}
    forms = {secret, *in_json, *nested, *in_urls, *(form.replace("/", "\\/") for form in in_json)}
    return {form.encode() for form in forms}


class KnownSecrets:
    """A KnownSecrets maps each secret, in each of its spellings, to its placeholder."""

    def __init__(self) -> None:
        self.placeholders: dict[str, bytes] = {}
        self.replaced: set[str] = set()
        """The secrets that have been found in some text."""
        self._secrets: dict[bytes, str] = {}
        self._spellings = Substrings()

    def add(self, secret: str, placeholder: bytes, spelling: bytes = b"") -> None:
        """Add a secret, or give it another placeholder. `spelling` is one more way to write it."""
        self.placeholders[secret] = placeholder
        for each in _spellings(secret) | {spelling}:
            self.add_spelling(secret, each)

    def add_spelling(self, secret: str, spelling: bytes) -> None:
        """Add one more way to write a known secret."""
        if spelling and spelling not in self._secrets:
            self._secrets[spelling] = secret
            self._spellings.add(spelling)

    def replace(self, data: bytes) -> bytes:
        """Return the data with a placeholder for each secret."""
        if not (found := self._spellings.found_in(data)):
            return data
        pieces: list[bytes] = []
        position = 0
        for start, end, spellings in _stretches(found):
            stretch = data[start:end]
            for spelling in spellings:
                if spelling in stretch:  # unless it was a part of a longer one
                    self.replaced.add(secret := self._secrets[spelling])
                    stretch = stretch.replace(spelling, self.placeholders[secret])
            pieces += data[position:start], stretch
            position = end
        return b"".join([*pieces, data[position:]])

    def replace_in_reply(self, body: bytes, streamed: bytes) -> bytes:
        """Return a reply's body without secrets, even those that a stream sends a few characters at a time.

        `streamed` is what `streamed_text` returns for the body.
        """
        if streamed and self._spellings.found_in(streamed):
            body = self._replace_across_events(body)
        return _each_payload(body, self.replace) if body.startswith(b"\0") else self.replace(body)

    def _replace_across_events(self, body: bytes) -> bytes:
        pieces = _deltas(body)
        texts = [text for _, text in pieces]
        for channel in {channel for channel, _ in pieces}:
            numbers = [number for number, piece in enumerate(pieces) if piece[0] == channel]
            for number, text in zip(numbers, self._replace_across([texts[n] for n in numbers]), strict=True):
                texts[number] = text
        new_texts = iter(texts)

        def rewrite(match: re.Match[bytes]) -> bytes:
            return match.string[match.start() : match.start(2)] + next(new_texts)

        return _each_payload(body, lambda payload: _DELTA.sub(rewrite, payload))

    def _replace_across(self, pieces: list[bytes]) -> Iterator[bytes]:
        """Yield the pieces of a text. A placeholder goes whole into the piece in which its secret began."""
        whole = b"".join(pieces)
        output = [whole[at : at + 1] for at in range(len(whole))]
        shortest_first = sorted(self._spellings.found_in(whole), key=lambda each: len(each.string))
        for start, end, spelling in shortest_first:
            output[start:end] = [self.placeholders[self._secrets[spelling]]] + [b""] * (len(spelling) - 1)
        end = 0
        for piece in pieces:
            start, end = end, end + len(piece)
            yield b"".join(output[start:end])


def _stretches(found: list[Occurrence]) -> list[tuple[int, int, list[bytes]]]:
    """Return the start, the end and the strings of each run of occurrences that overlap, longest first."""
    stretches: list[tuple[int, int, list[bytes]]] = []
    for start, end, string in found:
        if stretches and start < stretches[-1][1]:
            start, earlier_end, strings = stretches[-1]
            longest_first = sorted({*strings, string}, key=lambda each: (-len(each), each))
            stretches[-1] = start, max(end, earlier_end), longest_first
        else:
            stretches.append((start, end, [string]))
    return stretches


def streamed_text(body: bytes) -> bytes:
    """Return the texts that a streamed reply spells out, or nothing if the body is no stream."""
    if body.startswith(b"{") and not (b"\n" in body and b"}\n{" in body):
        return b""
    channels: dict[bytes, list[bytes]] = {}
    for channel, pieces in groupby(_deltas(body), itemgetter(0)):
        channels.setdefault(channel, []).extend(map(itemgetter(1), pieces))
    return b" ".join(map(b"".join, channels.values()))


def _deltas(body: bytes) -> list[tuple[bytes, bytes]]:
    """Return each piece of text with its channel, as choices, tool calls and reasoning may take turns."""
    if body.startswith(b"\0"):
        payloads: list[bytes] = []
        _each_payload(body, lambda payload: payloads.append(payload) or payload)  # type: ignore[func-returns-value]
        body = b"\n".join(payloads)
    if not _LATER_INDEX.search(body):
        return (_DELTA if b'": "' in body else _COMPACT_DELTA).findall(body)
    return [
        (name + indexes, text)
        for line in body.split(b"\n")
        if (found := _DELTA.findall(line))
        for indexes in [b",".join(_INDEX.findall(line))]
        for name, text in found
    ]


def _each_payload(body: bytes, change: Callable[[bytes], bytes]) -> bytes:
    """Return the body with `change` applied to each event, also where Bedrock wraps one in base64."""

    def unwrap(match: re.Match[bytes]) -> bytes:
        try:
            event = base64.b64decode(match[0])
        except ValueError:
            return match[0]
        return base64.b64encode(change(event))

    def change_payload(payload: bytes) -> bytes:
        changed, count = (
            _WRAPPED_EVENT.subn(unwrap, payload, count=1)
            if payload.startswith(b'{"bytes":"')
            else (payload, 0)
        )
        return changed if count else change(payload)

    return rewritten(body, change_payload)
