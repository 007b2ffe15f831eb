"""This module parses a request that repeats most of an earlier one, and takes that part from the earlier.

Both are cut at the start of an item of a top-level list. Only there do the bytes on one side parse alone.
"""

import re
from collections.abc import Iterator
from itertools import islice

import orjson

from agtrace.cassettes.json_values import Json, array, obj
from agtrace.cassettes.repeats import SMALLEST_BLOCK, repeated_middle
from agtrace.providers.overlap import common_prefix

_MOST_CUTS_TRIED = 16
_NEXT_OBJECT = re.compile(rb'\{\s*"')
_REST = "the rest of a list, 6f1c09b2"
"""A text that no request has."""


def parsed_like(body: bytes, earlier_body: bytes, earlier: Json) -> Json | None:
    """Return the body's JSON object, which shares values with the earlier one. None means parse it whole."""
    if not (repeat := repeated_middle(body, 0, len(body), earlier_body)):
        return None
    start, end, shift = repeat
    end += common_prefix(
        earlier_body[end : end + SMALLEST_BLOCK], body[end + shift : end + shift + SMALLEST_BLOCK]
    )
    middle, request = len(earlier_body) // 2, None
    for cut in islice(_objects_backwards(earlier_body, middle, end), _MOST_CUTS_TRIED):
        if old := _rest_from(cut, earlier_body):
            request = _with_end(earlier, old, _rest_from(cut + shift, body))
            break
    if not request or not (start or shift):
        return request
    for found in islice(_NEXT_OBJECT.finditer(earlier_body, start, middle), _MOST_CUTS_TRIED):
        if old := _start_until(found.start(), earlier_body):
            return _with_start(request, old, _start_until(found.start() + shift, body))
    return None


def _objects_backwards(body: bytes, start: int, end: int) -> Iterator[int]:
    while (end := body.rfind(b"{", start, end)) >= 0:
        if _NEXT_OBJECT.match(body, end):
            yield end


def _rest_from(cut: int, body: bytes) -> Json:
    """Return the items from here on under `_REST`, and the fields after them."""
    return _parsed(b'{"%b":[%b' % (_REST.encode(), body[cut:]))


def _start_until(cut: int, body: bytes) -> Json:
    """Return the fields up to here. The last is a list that ends with `_REST`."""
    return _parsed(b'%b"%b"]}' % (body[:cut], _REST.encode()))


def _parsed(text: bytes) -> Json:
    try:
        return obj(orjson.loads(text))
    except orjson.JSONDecodeError:
        return {}


def _with_end(request: Json, old: Json, new: Json) -> Json | None:
    """Return the request with a new end in the place of its old one, or None if that is not its end."""
    old_items, keys = old.pop(_REST), list(request)
    *before, key = keys[: len(keys) - len(old)] or [""]
    items = array(request.get(key))
    if not new or keys[len(before) + 1 :] != list(old) or items[-len(old_items) :] != old_items:
        return None
    return {name: request[name] for name in before} | {key: items[: -len(old_items)] + new.pop(_REST)} | new


def _with_start(request: Json, old: Json, new: Json) -> Json | None:
    """Return the request with a new start in the place of its old one, or None if that is not its start."""
    *_, key = old
    *old_items, last = array(old[key]) or [None]
    items = array(request.get(key))
    is_its_start = list(request)[: len(old)] == list(old) and items[: len(old_items)] == old_items
    if not is_its_start or list(new)[-1:] != [key] or [last, *array(new[key])[-1:]] != [_REST, _REST]:
        return None
    later = {name: value for name, value in request.items() if name not in old}
    return new | {key: new[key][:-1] + items[len(old_items) :]} | later
