"""This module matches a live request to a recording that was redacted with other knowledge.

A recording may have learnt of a secret later than the replay does, or in another process, or by the rules of
an earlier release. So the placeholders in the recorded requests say where to look for one.
"""

import re
import zlib
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache
from urllib.parse import unquote, unquote_plus

from agtrace.cassettes.exchange import Exchange
from agtrace.redaction import shapes
from agtrace.redaction.finder import unescaped
from agtrace.redaction.known import LATE_PASSWORD, PLACEHOLDER, PLAIN, digest_placeholder
from agtrace.redaction.substrings import Substrings

_BEFORE_BYTES, _AFTER_BYTES = 32, 8
_MAX_VALUE_BYTES = 2**13
_START, _END = b"\1\2\3", b"\3\2\1"
"""These mark the ends of a text, so that a placeholder there has something before and after it."""
_USERINFO = re.compile(rb"""://[^\s"'<>\\/?#,]*@""")
_ORIGIN = re.compile(rb"^\w+://[^/?]*")

Places = dict[bytes, dict[bytes, set[bytes]]]
"""The placeholders in some requests, by the text before each and then by the text after it."""


def _texts(exchanges: Iterable[Exchange]) -> Iterator[bytes]:
    return (text for each in exchanges for text in (_path(each.url.encode()), each.request_body))


def places_in(exchanges: Iterable[Exchange]) -> Places:
    """Return where the requests of these exchanges have placeholders."""
    places: Places = {}
    (plain := Substrings()).add(PLAIN)  # this skips what a conversation repeats
    for text in (_START + text + _END for text in _texts(exchanges) if plain.found_in(text)):
        between, placeholders = PLACEHOLDER.split(text), PLACEHOLDER.findall(text)
        for before, placeholder, after in zip(between, placeholders, between[1:], strict=False):
            if before and after:
                afters = places.setdefault(before[-_BEFORE_BYTES:], {})
                afters.setdefault(after[:_AFTER_BYTES], set()).add(placeholder)
    return places


class RecordedPlaceholders:
    """A RecordedPlaceholders knows the text before and after each placeholder in the recorded requests."""

    def __init__(self, exchanges: Iterable[Exchange], places: Places) -> None:
        """Take the exchanges, which must be iterable more than once, and what `places_in` gives for them."""
        self._places, self._befores = places, Substrings()
        for before in places:
            self._befores.add(before)
        self._holds: Callable[[bytes], bool] = cache(
            lambda value: any(value in text for text in _texts(exchanges))
        )

    def apply(self, request: Exchange, suspected: Container[str]) -> dict[str, bytes]:
        """Put placeholders into a request where the recording has them, and return what they replace.

        A placeholder replaces only a value that it can stand for: the one that its digest was made from, a
        random one, or one of `suspected`, which were seen under a name like a secret's.
        """
        replaced: dict[str, bytes] = {}
        url = request.url.encode(errors="replace")
        path = _path(url)
        request.url = (url[: len(url) - len(path)] + self._apply(path, suspected, replaced)).decode()
        request.request_body = self._apply(request.request_body, suspected, replaced)
        return replaced

    def _apply(self, text: bytes, suspected: Container[str], replaced: dict[str, bytes]) -> bytes:
        if b"@" in text:  # 0.1.0 removed the user and password from a URL in a body, and left no placeholder
            text = _USERINFO.sub(lambda match: match[0] if self._has_user(match[0]) else b"://", text)
        if not self._places:
            return text
        text = _START + text + _END
        pieces, position = [], 0
        for start, end, placeholders in sorted(self._candidates(text), key=lambda each: each[:2]):
            if start >= position and (fit := self._fit(text[start:end], placeholders, suspected)):
                replaced[fit[0]] = fit[1]
                pieces += [text[position:start], fit[1]]
                position = end
        return b"".join([*pieces, text[position:]])[len(_START) : -len(_END)]

    def _has_user(self, userinfo: bytes) -> bool:
        user, colon, _ = userinfo[3:].partition(b":")
        return not colon or self._holds(b"://%b:" % user) or self._holds(b"://" + PLAIN)

    def _candidates(self, text: bytes) -> Iterator[tuple[int, int, set[bytes]]]:
        for _, start, before in self._befores.found_in(text):
            afters = self._places[before]
            # A list of signed links has thousands of `afters`, so try first what follows a placeholder.
            for after in _following_placeholder(text, start) & afters.keys() or afters:
                if (end := text.find(after, start + 1, start + _MAX_VALUE_BYTES)) > 0:
                    yield start, end, afters[after]

    def _fit(
        self, spelling: bytes, placeholders: set[bytes], suspected: Container[str]
    ) -> tuple[str, bytes] | None:
        """Return the value that is spelt so and the placeholder that can stand for it, if there is one."""
        if spelling in placeholders:
            return None
        if PLACEHOLDER.fullmatch(spelling):  # a dummy key, or a secret that a recorded reply handed out
            fitting = placeholders if spelling in (PLAIN, LATE_PASSWORD) else placeholders & {PLAIN}
            return ("", next(iter(fitting))) if len(fitting) == 1 else None
        raw, in_json = spelling.decode(errors="replace"), unescaped(spelling)
        for value in dict.fromkeys([in_json, unescaped(in_json.encode()), unquote(raw), unquote_plus(raw)]):
            is_word = shapes.is_searchable(value) and not re.search(r'[\s"]', value)
            exact = [b"%b-%04x" % (PLAIN, zlib.crc32(value.encode()) & 0xFFFF)]
            if value in suspected or (is_word and shapes.is_random(value)):
                exact.append(digest_placeholder(value))
            for placeholder in placeholders.intersection(exact):
                return value, placeholder
            if value in suspected and PLAIN in placeholders:
                return value, PLAIN
            if is_word and not self._holds(spelling):
                if LATE_PASSWORD in placeholders:
                    return value, LATE_PASSWORD
                if PLAIN in placeholders and shapes.is_random(value) and not shapes.is_location(value):
                    return value, PLAIN
        return None


def _following_placeholder(text: bytes, start: int) -> set[bytes]:
    """Return each text that could be the `after` of a placeholder that starts here, if one does."""
    if not (found := PLACEHOLDER.match(text, start)):
        return set()
    return {text[found.end() : found.end() + size] for size in range(1, _AFTER_BYTES + 1)}


def _path(url: bytes) -> bytes:
    """Return a URL without its host, which may be another on replay."""
    return _ORIGIN.sub(b"", url)
