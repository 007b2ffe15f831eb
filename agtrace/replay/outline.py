"""This module reduces a model call to the texts by which drift recognises it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import compress, pairwise
from typing import Any, NamedTuple
from zlib import crc32

from agtrace.cassettes.json_values import array, as_text, compact, obj, parse, string
from agtrace.providers.call import Call
from agtrace.providers.prompt import Block, Media, Message, Prompt, Text, ToolResult, ToolUse
from agtrace.replay.masks import Masks

_MESSAGE_LISTS = ("messages", "input", "contents")
_FIRST_MESSAGES, _LAST_MESSAGES = 4, 12
"""Of a longer conversation only these are read, since every call repeats the rest."""
_LONG_BODY_BYTES = 8000
_FIRST_MESSAGE = re.compile(rb'"(messages|input|contents)":\s*\[\s*(\{\s*"(?:role|content|parts)":)')
_PAIRED_LINES, _PAIRED_LINE_BYTES = 20, 200
_SEARCHED_PAIRS_CHARACTERS = 2000
_SPELT_OUT_SCHEMAS = 4

_PUNCTUATION = bytes(code for code in range(128) if not chr(code).isalnum() and chr(code) not in "_\n")
_PUNCTUATION_TO_SPACE = bytes.maketrans(_PUNCTUATION, b" " * len(_PUNCTUATION))
_INSIDE_NUMBER = re.compile(r"[:.-](?<=\d.)(?=\d)")
_TOKEN = re.compile(r"[^\W\u0e00-\u0eff\u2e80-\u9fff]+|\S")
"""A word or any other single character. Scripts that put no spaces between words go by character."""


class Outline(NamedTuple):
    """An Outline is what a model call says, split at the last reply that it quotes."""

    api: str
    is_streamed: bool
    inputs: tuple[str, ...]
    """The texts that it sends to an API that answers each one, such as embeddings."""
    tools: tuple[str, ...]
    particulars: str
    """A word for each setting, those that tell its schemas from others, and any input outside a message."""
    system: str
    opening: str
    """What was said before the first reply."""
    history: tuple[str, ...]
    """The messages between the opening and the last reply, or the latest of them."""
    last_reply: str
    ids: tuple[str, ...]
    """The ids by which it refers to the last reply: of its tool calls, or of the response that it follows."""
    question: str
    """What the user or the program says after the last reply."""
    results: str
    """What tools returned after the last reply."""

    @property
    def is_follow_up(self) -> bool:
        """Return whether the call continues a conversation."""
        return bool(self.last_reply or self.ids)

    @property
    def agent(self) -> tuple[str, ...]:
        """Return the texts that say which agent is calling."""
        return self.system, " ".join(self.tools)

    @property
    def news(self) -> tuple[str, ...]:
        """Return the texts that the model has not yet answered."""
        return self.question, self.results

    @property
    def texts(self) -> tuple[str, ...]:
        """Return every text."""
        return self.particulars, *self.agent, self.opening, *self.history, self.last_reply, *self.news


def outline_of(call: Call, masks: Masks) -> tuple[Outline, Callable[[], int]]:
    """Return the call's outline, and a function that counts its messages, which reads the whole request.

    The call is no longer whole afterwards.
    """
    request, count_unparsed = _parsed_ends(call.exchange.request_body) or (call.request, lambda: 0)
    request, left_out = _without_middle(request)
    masks = masks.for_request(call.exchange)
    call.request = masks.json(request)
    prompt = call.prompt
    messages = _token_ids_as_messages(call.request) if prompt.token_ids else prompt.messages
    # A reply at the very end is one that the program has begun for the model.
    replies = [index for index, message in enumerate(messages[:-1]) if message.role == "assistant"]
    first, last = (replies[0], replies[-1]) if replies else (len(messages), -1)
    reply = messages[last].blocks if replies else []
    before = messages[: min(first, _FIRST_MESSAGES) if replies else None]
    after = [m for m in messages[last + 1 :] if replies or m.role != "system"]
    news = [block for message in after for block in message.blocks]
    ids = [block.id for block in (*reply, *news) if isinstance(block, ToolUse | ToolResult)]
    headers = masks.headers(call.exchange.header_digests or {})
    settings = {"model": call.model, **call.settings, **headers}
    outline = Outline(
        api=call.api,
        is_streamed=bool(call.settings.get("stream")),
        inputs=tuple(_text(message.blocks) for message in messages) if prompt.bare else (),
        tools=tuple(sorted([tool.name for tool in prompt.tools] + prompt.builtin_tools)),
        particulars=" ".join(
            [*_words_of_settings(settings), *_words_of_schemas(prompt), *_other_input(call)]
        ),
        system=_joined([Message("system", prompt.instructions), *(m for m in before if m.role == "system")]),
        opening=_joined(message for message in before if message.role != "system"),
        history=tuple(_text(message.blocks) for message in messages[len(before) : max(last, 0)]),
        last_reply=_text(reply),
        ids=tuple(filter(None, dict.fromkeys([*ids, prompt.continues]))),
        question=_text(block for block in news if type(block) is not ToolResult),
        results=_text(block for block in news if type(block) is ToolResult),
    )
    return outline, lambda: len(messages) + left_out + count_unparsed()


def _words_of_settings(settings: dict[str, Any]) -> Iterator[str]:
    return (re.sub(r"\W", "_", f"{name}={value}") for name, value in settings.items())


def _words_of_schemas(prompt: Prompt) -> Iterator[str]:
    """Yield a digest of the schemas and, if they are few, their names and fields, which outlast an edit.

    Calls that extract different things from one text may differ in nothing else.
    """
    if schemas := [*prompt.tools, *filter(None, [prompt.output])]:
        digests = (crc32(compact([one.description, one.schema]).encode(errors="replace")) for one in schemas)
        yield f"schemas_{sum(digests):x}"
    for schema in schemas if len(schemas) <= _SPELT_OUT_SCHEMAS else schemas[len(prompt.tools) :]:
        names = schema.name, string(schema.schema.get("title")), *obj(schema.schema.get("properties"))
        yield from (f"schema_{name}" for name in names if name)


def _other_input(call: Call) -> Iterator[str]:
    """Yield what the model is given besides its messages, such as the variables of a stored prompt."""
    prompt = call.prompt
    given = (
        *prompt.server_settings.values(),
        prompt.cache_options.stored_content,
        call.request.get("suffix"),
    )
    return map(as_text, filter(None, given))


def _token_ids_as_messages(request: dict[str, Any]) -> list[Message]:
    """Return a message for each input that was sent as token ids, as LangChain sends those to embed."""
    given = array(request.get("input") or request.get("prompt"))
    inputs = given if given and type(given[0]) is list else [given]
    return [Message("user", [Text(compact(ids))]) for ids in inputs]


def _parsed_ends(body: bytes) -> tuple[dict[str, Any], Callable[[], int]] | None:
    """Parse a long conversation without its middle, with a way to count that. None means parse it all.

    A quote inside a string is escaped, so the bytes that open the first message can only open an object.
    """
    if len(body) < _LONG_BODY_BYTES or not (found := _FIRST_MESSAGE.search(body)):
        return None
    name, opener, start, end = found[1].decode(), found[2], found.start(2), len(body)
    for _ in range(_FIRST_MESSAGES):
        if (start := body.find(opener, start + 1)) < 0:
            return None
    for _ in range(2 * _LAST_MESSAGES):
        if (end := body.rfind(opener, start, end)) < 0:
            return None
    request = obj(parse(body[:start] + body[end:]))
    has_last_reply = any(map(_is_reply, array(request.get(name))[-2 * _LAST_MESSAGES + 1 : -1]))
    return (request, partial(body.count, opener, start, end)) if has_last_reply else None


def _without_middle(request: dict[str, Any]) -> tuple[dict[str, Any], int]:
    """Return the request without the middle of a long conversation, and how many messages that leaves out."""
    for name in _MESSAGE_LISTS:
        if type(items := request.get(name)) is list:
            last_reply = next((at for at in reversed(range(len(items) - 1)) if _is_reply(items[at])), 0)
            end = min(last_reply, len(items) - _LAST_MESSAGES)
            while end > _FIRST_MESSAGES and _is_reply(items[end - 1]):  # one reply can be several items
                end -= 1
            if end > _FIRST_MESSAGES:
                return request | {name: items[:_FIRST_MESSAGES] + items[end:]}, end - _FIRST_MESSAGES
    return request, 0


def _is_reply(item: Any) -> bool:
    if type(item) is not dict:
        return False
    return item.get("role") in ("assistant", "model") or str(item.get("type")).endswith("_call")


def _joined(messages: Iterable[Message]) -> str:
    return _text(block for message in messages for block in message.blocks)


def _text(blocks: Iterable[Block]) -> str:
    return "\n".join(_lines(blocks))


def _lines(blocks: Iterable[Block]) -> Iterator[str]:
    for block in blocks:
        if type(block) is Text:
            yield block.text
        elif type(block) is ToolUse:
            yield f"{block.name} {block.arguments}"
        elif type(block) is ToolResult:
            yield from _lines(block.content)
        elif type(block) is Media:
            yield f"{block.kind}_{crc32(block.data.encode()):x}"


def _prepared(text: str) -> str:
    """Return the text in lower case, with each time, date or decimal made into one word."""
    return _INSIDE_NUMBER.sub("_", text.lower())


def _plain(text: str) -> bytes:
    """Return the text as lines of words with spaces between them."""
    text = _prepared(text)
    if not text.isascii():
        lines = text.splitlines()
        text = "\n".join(line if line.isascii() else " ".join(_TOKEN.findall(line)) for line in lines)
    return text.encode().translate(_PUNCTUATION_TO_SPACE)


@lru_cache(maxsize=256)
def _words_and_pairs(text: str) -> tuple[frozenset[int], frozenset[int]]:
    plain = _plain(text)
    words = plain.split()
    distinct = set(words)
    lines = plain.splitlines() if plain.count(b"\n") < _PAIRED_LINES else []
    pairs = [pair for line in lines if len(line) <= _PAIRED_LINE_BYTES for pair in pairwise(line.split())]
    if any(map(bytes.isdigit, distinct)):
        pairs += compress(pairwise(words), map(bytes.isdigit, words[1:]))
    return frozenset(map(crc32, distinct)), frozenset(_hashed(set(pairs)))


def _hashed(pairs: Iterable[tuple[bytes, bytes]]) -> Iterator[int]:
    return map(crc32, map(b" ".join, pairs))


def words_in(texts: Iterable[str]) -> frozenset[int]:
    """Return a hash of each word in the texts. The hashes are the same in every process."""
    return frozenset().union(*(_words_and_pairs(text)[0] for text in texts))


def neighbours_in(texts: Iterable[str]) -> set[tuple[int, int]]:
    """Return each word's hash after that of the word before it, which is 0 at the start of a text."""
    return {pair for text in texts for pair in pairwise([0, *map(crc32, _plain(text).split())])}


def terms_in(texts: Iterable[str]) -> frozenset[int]:
    """Return the hashes to index by: of each word, and of some pairs of neighbouring words.

    A pair tells "item 3" from the "3" in a template. To keep the index small, pairs are taken only at
    numbers and in the short lines of short texts.
    """
    return frozenset().union(*(terms for text in texts for terms in _words_and_pairs(text)))


def search_terms(texts: Sequence[str]) -> frozenset[int]:
    """Return the terms, and every pair of a fairly short text, which an edit may have made of a short one."""
    short = (_plain(text).split() for text in texts if len(text) <= _SEARCHED_PAIRS_CHARACTERS)
    return terms_in(texts).union(*(_hashed(pairwise(words)) for words in short))


@lru_cache(maxsize=256)
def _phrases(line: str) -> frozenset[int]:
    tokens = _TOKEN.findall(_prepared(line))
    return frozenset(map(hash, [line, *tokens, *pairwise(["", *tokens, ""])]))


def phrases_in(lines: Iterable[str]) -> frozenset[int]:
    """Return a hash of each line, of each word or punctuation mark, and of each pair of neighbours."""
    return frozenset().union(*map(_phrases, lines))


def lines_in(texts: Iterable[str]) -> set[str]:
    """Return the lines of the texts."""
    return {line for text in texts for line in text.splitlines()}
