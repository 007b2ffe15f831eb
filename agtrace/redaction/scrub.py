"""This module removes secrets from files that were written before the secrets were known."""

import os
import re
from base64 import b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import orjson

from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.files import write_atomically
from agtrace.cassettes.interaction import HEADER
from agtrace.cassettes.long_lines import LineWriter
from agtrace.cassettes.reader import read_cassette
from agtrace.redaction.known import (
    LATE_PASSWORD,
    PLACEHOLDER,
    PLAIN,
    KnownSecrets,
    digest_placeholder,
    streamed_text,
)
from agtrace.redaction.shapes import is_random


class Scrubber:
    """A Scrubber replaces some secrets in what is already stored. A file without them is not rewritten."""

    def __init__(self, placeholders: Mapping[str, bytes]) -> None:
        self._in_replies, self._in_requests = KnownSecrets(), KnownSecrets()
        for secret, placeholder in placeholders.items():
            # It may have been stored under its digest, before it was known to be a credential.
            earlier = digest_placeholder(secret) if placeholder == PLAIN and is_random(secret) else b""
            self._in_replies.add(secret, placeholder, earlier)
            for ending in (b"", b"\n"):  # some vaults hand a secret out in base64
                self._in_replies.add(b64encode(secret.encode() + ending).decode(), b64encode(placeholder))
            is_password = placeholder == PLAIN and not is_random(secret)
            self._in_requests.add(secret, LATE_PASSWORD if is_password else placeholder, earlier)

    def text(self, text: str) -> str:
        """Return the text without the secrets."""
        return self._in_replies.replace(text.encode(errors="replace")).decode()

    def cassettes(self, paths: Iterable[Path]) -> None:
        """Scrub cassettes that agtrace wrote, and that no process is appending to."""
        for path in paths:
            if any(map(self._scrub, read_cassette(path))):
                write_atomically(path, self._scrubbed_lines(path))

    def _scrubbed_lines(self, cassette: Path) -> Iterator[bytes]:
        yield HEADER
        lines = LineWriter()
        for exchange in read_cassette(cassette):
            self._scrub(exchange)
            yield lines.line(exchange)

    def json_files(self, paths: Iterable[Path]) -> None:
        """Scrub JSON and JSON Lines files that no process is appending to."""
        for path in paths:
            stored = path.read_bytes()
            if (scrubbed := self._in_replies.replace(stored)) != stored:
                write_atomically(path, scrubbed)

    def _scrub(self, exchange: Exchange) -> bool:
        """Scrub an exchange in place, and return whether that changed it."""
        fields = orjson.dumps([exchange.request_headers, exchange.response_headers, exchange.error])
        before = exchange.url.encode(), exchange.request_body, fields, exchange.response_body
        after = url, request, fields, reply = (
            *map(self._in_requests.replace, before[:2]),
            self._in_replies.replace(fields),
            self._in_replies.replace_in_reply(before[3], streamed_text(before[3])),
        )
        first, is_changed = exchange.drifted_from, after != before
        if first:
            first_url = self._in_requests.replace(first.url.encode()).decode()
            first_body = first.body and self._in_requests.replace(first.body)
            exchange.drifted_from = first._replace(url=first_url, body=first_body)
            is_changed |= exchange.drifted_from != first
        if not is_changed:
            return False
        exchange.url, exchange.request_body, exchange.response_body = url.decode(), request, reply
        exchange.request_headers, exchange.response_headers, exchange.error = orjson.loads(fields)
        if reply != before[3] and "content-length" in exchange.response_headers:
            exchange.response_headers["content-length"] = [str(len(reply))]
        return True


def is_scrubbed_form(stored: Sequence[str], words: Sequence[str]) -> bool:
    """Return whether some stored texts, such as a command's words, are these but for their secrets."""
    if not any(PLACEHOLDER.search(os.fsencode(str(word))) for word in stored):
        return list(stored) == list(words)  # which saves compiling a pattern for each text
    patterns = (rb"\S+".join(map(re.escape, PLACEHOLDER.split(os.fsencode(str(word))))) for word in stored)
    return len(stored) == len(words) and all(map(re.fullmatch, patterns, map(os.fsencode, words)))
