"""This module reads only what is new in a request, since an agent sends its conversation on every turn."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import count, takewhile
from operator import is_
from typing import Any

from agtrace.cassettes.json_values import Json, array, obj, parse
from agtrace.cassettes.recent_texts import RecentTexts
from agtrace.providers.api import Api
from agtrace.providers.prompt import Message, PlacedMark, Prompt
from agtrace.providers.repeated_json import parsed_like

SHORTEST_BYTES = 2**14
"""A smaller request is read faster whole."""
_MOST_ITEMS_IN_A_MESSAGE = 8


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
        if conversation and (request := parsed_like(body, conversation.body, conversation.request)):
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


def _read_after(earlier: _Conversation, api: Api, request: Json) -> Prompt | None:
    """Return the prompt with the earlier messages that it repeats, or None if it must be read whole."""
    field, old_items = api.messages_field, earlier.items
    items = array(request.get(field))

    def read(some: Sequence[Any]) -> Prompt:
        return api.prompt({field: some})

    if not (first := _first_shared(items, old_items)):
        return None
    at, old_at = first
    shared = sum(takewhile(bool, map(is_, items[at:], old_items[old_at:])))
    # Each end is read with a shared item, since an item may join or replace those before it.
    old_end = read(old_items[old_at + shared - 1 :]).messages
    prompt = api.prompt(request | {field: items[at + shared - 1 :]})
    if not old_end or old_end[:1] != prompt.messages[:1]:
        return None
    start, end, opening = 0, len(earlier.messages) - len(old_end) + 1, Prompt()
    if at or old_at:
        # The first shared item may join those before it, so its message is read again.
        if (length := _items_of_a_message(items[at : at + shared], read)) is None:
            return None
        old_opening, opening = read(old_items[: old_at + length]), read(items[: at + length])
        start = len(old_opening.messages)
        if start > end or earlier.messages[:start] != old_opening.messages:
            return None
    shift, skipped = len(opening.messages) - start, len(opening.messages) - start + end - 1
    prompt.messages[:1] = [*opening.messages, *earlier.messages[start:end]]
    prompt.partial |= opening.partial
    prompt.marks = [
        *(placed for placed in prompt.marks if placed.section != "messages"),
        *opening.marks,
        *(
            placed._replace(message=placed.message + shift)
            for placed in earlier.marks
            if placed.section == "messages" and start <= placed.message < end
        ),
        *(placed._replace(message=placed.message + skipped) for placed in prompt.marks if placed.message),
    ]
    return prompt


def _first_shared(items: Sequence[Any], old_items: Sequence[Any]) -> tuple[int, int] | None:
    """Return the position in each list of the first object that both hold."""
    if items and old_items and items[0] is old_items[0]:
        return 0, 0
    old_positions = dict(zip(map(id, old_items), count()))
    found = ((at, old_positions.get(id(item))) for at, item in enumerate(items) if type(item) is dict)
    return next(((at, old_at) for at, old_at in found if old_at is not None), None)


def _items_of_a_message(items: Sequence[Any], read: Callable[[Sequence[Any]], Prompt]) -> int | None:
    """Return how many of the first items come before one that opens a second message, if one soon does."""
    lengths = range(1, min(len(items), _MOST_ITEMS_IN_A_MESSAGE))
    return next((length for length in lengths if len(read(items[: length + 1]).messages) > 1), None)
