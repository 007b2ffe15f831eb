"""The requests that every contestant makes, and the replies that they must get. All are seeded."""

import base64
import json
import random
import re
import struct
import sysconfig
import uuid
import zlib
from collections.abc import Callable
from functools import cache
from itertools import cycle
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

Request = dict[str, Any]

MODEL = "gpt-4.1"
INSTRUCTIONS = (
    "You file the notes of a small technical library. Read the note, decide which shelf it belongs on, "
    "and reply with the number of that shelf alone. Never invent a shelf, and never quote the note."
)
_REPEATS = 10
"""The calls of a workload whose size is that of one call."""


@cache
def _words() -> list[str]:
    return re.findall(r"\b[a-z]+\b[,.]?", " ".join(topics.values()))


def prose(seed: object, size: int) -> str:
    """English words at their natural frequencies. No two seeds share a passage."""
    return " ".join(random.Random(str(seed)).choices(_words(), k=size // 5 + 10))[:size]


def request(*turns: Any, **settings: Any) -> Request:
    messages = [
        {"role": "assistant" if number % 2 else "user", "content": turn} for number, turn in enumerate(turns)
    ]
    return {"model": MODEL, "messages": [{"role": "system", "content": INSTRUCTIONS}, *messages], **settings}


def _shelf(question: Any) -> str:
    return f"Shelf {zlib.crc32(str(question).encode())}."


def answer(asked: Request) -> str:
    """It depends on the question, so a reply that reaches the wrong caller is noticed."""
    return _shelf(asked["messages"][-1]["content"]) * int(asked.get("max_tokens", 1))


def reply(asked: Request, request_bytes: int) -> list[bytes]:
    """The body, in its chunks. A stream has one for each of `max_tokens`."""
    tokens = {"prompt_tokens": request_bytes // 4, "completion_tokens": asked.get("max_tokens", 5)}
    usage = {**tokens, "total_tokens": sum(tokens.values())}
    shared = {"id": "chatcmpl-1", "created": 1, "model": MODEL}
    if not asked.get("stream"):
        message = {"role": "assistant", "content": answer(asked)}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        whole = {**shared, "object": "chat.completion", "choices": [choice], "usage": usage}
        return [json.dumps(whole).encode()]
    shared["object"] = "chat.completion.chunk"
    delta = {**shared, "choices": [{"index": 0, "delta": {"content": answer({**asked, "max_tokens": 1})}}]}
    first, last = (json.dumps(event) for event in (delta, {**shared, "choices": [], "usage": usage}))
    return [f"data: {data}\n\n".encode() for data in [*[first] * asked["max_tokens"], last, "[DONE]"]]


def calls(count: int) -> list[Request]:
    """Of 8 KB each, and sharing only their instructions."""
    return [request(prose(number, 7700)) for number in range(count)]


def source_code(count: int) -> list[Request]:
    """Return calls of 8 KB of the standard library's source, which is full of quotes and line ends."""
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    starts = random.Random(0).sample(range(len(source) - 7000), count)
    return [request(source[start : start + 7000]) for start in starts]


def json_records(count: int) -> list[Request]:
    """Return calls of 8 KB of JSON with ids and numbers, as a tool returns it."""

    def record(chance: random.Random) -> dict[str, Any]:
        identity, price = str(uuid.UUID(int=chance.getrandbits(128))), chance.randrange(10**5) / 100
        return {"id": identity, "price": price, "note": prose(identity, 40), "in_stock": price > 100}

    return [request(json.dumps(list(map(record, [random.Random(seed)] * 50)))) for seed in range(count)]


def non_latin(count: int) -> list[Request]:
    """Return calls of 8 KB in Cyrillic and Chinese letters by turns."""
    scripts = [
        (dict(zip(range(97, 123), range(first, first + 26), strict=True)), size)
        for first, size in ((0x430, 4200), (0x4E00, 2900))
    ]
    return [
        request(prose(number, size).translate(letters))
        for number, (letters, size) in zip(range(count), cycle(scripts))
    ]


def conversation(turns: int, seed: str = "", turn_bytes: int = 1020) -> list[Request]:
    history: list[str] = []
    requests = []
    for turn in range(turns):
        history.append(prose(f"{seed}/{turn}", turn_bytes))
        requests.append(request(*history))
        history.append(answer(requests[-1]))
    return requests


def unrelated(count: int) -> list[Request]:
    return [
        {"model": MODEL, "messages": [{"role": "user", "content": prose(f"other {number}", 8000)}]}
        for number in range(count)
    ]


def identical(count: int) -> list[Request]:
    return [request(prose("same", 500))] * count


def streams(chunks: int) -> list[Request]:
    return [request(prose(number, 200), stream=True, max_tokens=chunks) for number in range(2)]


def slow_streams(count: int) -> list[Request]:
    return [{**asked, "stream": True, "max_tokens": 5, "user": "slow"} for asked in calls(count)]


def tools(count: int) -> list[Request]:
    def tool(number: int) -> dict[str, Any]:
        fields = {f"field_{n}": {"type": "string", "description": prose((number, n), 60)} for n in range(5)}
        function = {"name": f"tool_{number}", "description": prose(number, 200)}
        return {"type": "function", "function": {**function, "parameters": {"properties": fields}}}

    listed = [tool(number) for number in range(count)]
    return [request(prose(number, 200), tools=listed) for number in range(_REPEATS)]


def long_prompts(kilobytes: int) -> list[Request]:
    return [request(prose(number, kilobytes * 1000)) for number in range(_REPEATS)]


def images(kilobytes: int) -> list[Request]:
    def image(seed: int) -> dict[str, Any]:
        header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 1024, 768)
        data = base64.b64encode(header + random.Random(seed).randbytes(kilobytes * 1000)).decode()
        return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}

    return [request([{"type": "text", "text": "What is this?"}, image(number)]) for number in range(_REPEATS)]


def cjk(kilobytes: int) -> list[Request]:
    characters = [*map(chr, range(0x4E00, 0x5600)), *"\u3002\u3001" * 60]
    return [
        request("".join(random.Random(number).choices(characters, k=kilobytes * 333)))
        for number in range(_REPEATS)
    ]


WORKLOADS: dict[str, Callable[[int], list[Request]]] = {
    make.__name__: make
    for make in (
        calls,
        source_code,
        json_records,
        non_latin,
        conversation,
        unrelated,
        identical,
        streams,
        slow_streams,
        tools,
        long_prompts,
        images,
        cjk,
    )
}
