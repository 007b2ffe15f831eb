"""This module reads only the new end of a request, since an agent sends its conversation on every turn."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import orjson

from agtrace.cassettes.json_values import Json, array, obj, parse
from agtrace.cassettes.recent_texts import RecentTexts
from agtrace.cassettes.repeats import repeated_start
from agtrace.providers.api import Api
from agtrace.providers.overlap import common_prefix
from agtrace.providers.prompt import Message, PlacedMark, Prompt

SHORTEST_BYTES = 2**14
"""A smaller request is read faster whole."""
_MOST_CUTS_TRIED = 16
_NEXT_OBJECT = re.compile(rb'\{\s*"')
_REST = "the rest of a list, 6f1c09b2"
"""A key that no request has."""


@dataclass(slots=True)
class _Conversation:
    """The latest request of a conversation, and the latest messages that were read from one."""

    body: bytes
    request: Json
    items: Sequence[Any] = ()
    """The JSON that `messages` and `marks` were read from."""
    messages: Sequence[Message] = ()
    marks: Sequence[PlacedMark] = ()


class RecentRequests:
    """RecentRequests read one sample's requests, with the same results as reading each whole.

    What a request repeats is shared with the earlier one, so neither may be changed in place.
    """

    def __init__(self) -> None:
        self._recent: RecentTexts[_Conversation] = RecentTexts()

    def request(self, body: bytes) -> Json:
        """Return the body's JSON object, or an empty one."""
        if len(body) < SHORTEST_BYTES:
            return obj(parse(body))
        conversation = self._recent.likest(body)
        if conversation and (request := _parsed_after(conversation, body)):
            conversation = replace(conversation, body=body, request=request)
        else:
            conversation = _Conversation(body, obj(parse(body)))
        self._recent.add(body, conversation)
        return conversation.request

    def prompt(self, api: Api, request: Json) -> Prompt:
        """Return the request's prompt, with its marks lifted."""
        earlier = next((one for one in self._recent.values() if one.request is request), None)
        if not earlier or not api.messages_field:
            return api.prompt(request)
        prompt = _read_after(earlier, api, request) or api.prompt(request)
        # Which message made a prompt partial is not known, so such a prompt is no help with the next.
        earlier.items = () if prompt.partial else array(request.get(api.messages_field))
        earlier.messages, earlier.marks = prompt.messages.copy(), prompt.marks.copy()
        return prompt


def _parsed_after(earlier: _Conversation, body: bytes) -> Json | None:
    """Return the request, if it begins like most of the earlier one, up to an item of a top-level list."""
    half, same = len(earlier.body) // 2, repeated_start(body, 0, earlier.body)  # this copies nothing
    if same < half:
        return None
    cut, keys = common_prefix(earlier.body, body, same=same), list(earlier.request)
    for _ in range(_MOST_CUTS_TRIED):
        while (cut := body.rfind(b"{", half, cut)) >= 0 and not _NEXT_OBJECT.match(body, cut):
            pass
        if cut < 0:
            return None
        if (old := _rest_from(cut, earlier.body)) is None:
            continue
        old_items = old.pop(_REST)
        *before, key = keys[: len(keys) - len(old)] or [""]
        items = array(earlier.request.get(key))
        is_that_list = keys[len(before) + 1 :] == list(old) and items[-len(old_items) :] == old_items
        if not is_that_list or (new := _rest_from(cut, body)) is None:
            return None
        start = {name: earlier.request[name] for name in before}
        return start | {key: items[: -len(old_items)] + new.pop(_REST)} | new
    return None


def _rest_from(cut: int, body: bytes) -> Json | None:
    """Return the items from here on, and the fields after them. It parses only within a top-level list."""
    try:
        return obj(orjson.loads(b'{"%b":[%b' % (_REST.encode(), body[cut:])))
    except orjson.JSONDecodeError:
        return None


def _read_after(earlier: _Conversation, api: Api, request: Json) -> Prompt | None:
    """Return the prompt with the earlier messages that it repeats, or None if it must be read whole."""
    field, old_items = api.messages_field, earlier.items
    items = array(request.get(field))
    shared = bisect_left(
        range(min(len(items), len(old_items))), True, key=lambda n: items[n] is not old_items[n]
    )
    if not shared:
        return None
    # Both ends are read from the last shared item, since an item may join or replace those before it.
    old = api.prompt({field: old_items[shared - 1 :]}).messages
    prompt = api.prompt(request | {field: items[shared - 1 :]})
    if not old or old[:1] != prompt.messages[:1]:
        return None
    skipped = len(earlier.messages) - len(old)
    prompt.messages[:1] = earlier.messages[: skipped + 1]
    prompt.marks = [
        *(placed for placed in prompt.marks if placed.section != "messages"),
        *(placed for placed in earlier.marks if placed.section == "messages" and placed.message <= skipped),
        *(placed._replace(message=placed.message + skipped) for placed in prompt.marks if placed.message),
    ]
    return prompt
