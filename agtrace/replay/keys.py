"""This module says what makes two requests the same request."""

import re
from functools import lru_cache
from hashlib import sha256
from typing import NamedTuple
from urllib.parse import parse_qsl, urlencode, urlsplit

import orjson

from agtrace.cassettes.exchange import Exchange, header
from agtrace.replay.masks import Masks
from agtrace.replay.on_demand import registry

_LOOPBACK = re.compile(r"localhost|127\.\d+\.\d+\.\d+|::1")
_SIGNING_TIMES = ("x-amz-date", "x-goog-date")
_BOUNDARY = re.compile(rb"--([^\r\n]{1,70})\r\n")


class RequestKey(NamedTuple):
    """A RequestKey is the part of a request that decides its answer."""

    target: str
    body: bytes
    headers: tuple[tuple[str, str], ...] | None
    """Names and digests. None, for a recording that did not keep them, matches any headers."""

    def matches(self, recorded: "RequestKey") -> bool:
        """Return whether a request with this key may get the answer to the recorded one."""
        return self[:2] == recorded[:2] and recorded.headers in (None, self.headers)

    def shortened(self) -> "RequestKey":
        """Return the key with a digest for its body, to keep and to compare with others of its kind."""
        return self._replace(body=sha256(self.body).digest())


def target(method: str, url: str) -> str:
    """Return the method, host, path and sorted query.

    A model call leaves out the host, so that it replays under any base URL. Loopback leaves out the port.
    """
    return _target(method, url, with_host=not registry.api_of(method, url))


@lru_cache(maxsize=4096)
def _target(method: str, url: str, *, with_host: bool) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:  # edited by hand; no client sends it, so it matches nothing
        return f"{method} {url}"
    host = ""
    if with_host:
        host = "localhost" if _LOOPBACK.fullmatch(parts.hostname or "") else parts.netloc.rpartition("@")[2]
    query = [item for item in parse_qsl(parts.query, True) if item[0].lower() not in _SIGNING_TIMES]
    query.sort(key=lambda item: item[0])  # the order of one name's values carries meaning
    return f"{method} {host}{parts.path or '/'}{'?' if query else ''}{urlencode(query, safe=':')}"


@lru_cache(maxsize=4096)
def server_of(url: str) -> str:
    """Return the host and port that a URL names, with one spelling for every loopback address."""
    try:
        parts = urlsplit(url)
        host = parts.hostname or ""
        port = parts.port or (443 if parts.scheme == "https" else 80)
    except ValueError:
        return ""
    return f"{'localhost' if _LOOPBACK.fullmatch(host) else host}:{port}"


def is_resent(request: Exchange, recorded: Exchange) -> bool:
    """Return whether a POST is the recorded one byte for byte, which is quicker than comparing keys."""
    return (
        request.request_body == recorded.request_body
        and request.method == recorded.method == "POST"
        and request.url == recorded.url
        and request.header_digests == recorded.header_digests
    )


def exact_key(request: Exchange) -> RequestKey:
    """Return the key that compares bodies byte for byte, which needs no parsing."""
    return exact_key_on_any_host(request)._replace(target=target(request.method, request.url))


def exact_key_on_any_host(request: Exchange) -> RequestKey:
    """Return the exact key less the host. It finds candidates without asking what a model call is."""
    headers = None if request.header_digests is None else tuple(sorted(request.header_digests.items()))
    return RequestKey(_target(request.method, request.url, with_host=False), request.request_body, headers)


def canonical_key(request: Exchange, masks: Masks) -> RequestKey:
    """Return the key that ignores JSON's key order and spacing, a multipart boundary, and what is masked."""
    masks = masks.for_request(request)
    asked = f"{target(request.method, request.url)} {header(request.request_headers, 'range')}".strip()
    digests = request.header_digests
    headers = None if digests is None else tuple(sorted(masks.headers(digests).items()))
    return RequestKey(masks.text(asked), _canonical_body(request.request_body, masks), headers)


def _canonical_body(body: bytes, masks: Masks) -> bytes:
    try:
        return masks.sorted_json(body)
    except (ValueError, ArithmeticError, orjson.JSONEncodeError, RecursionError):
        if boundary := _BOUNDARY.match(body):
            body = body.replace(b"--" + boundary[1], b"--boundary")
        return masks.text(body.decode(errors="surrogateescape")).encode(errors="surrogateescape")
