"""Runs of a task at any size, written straight to disk, since recording 100,000 calls would take minutes."""

from pathlib import Path

import orjson

from agtrace.cassettes.exchange import Exchange
from agtrace.cassettes.interaction import HEADER, to_line
from agtrace.cassettes.manifest import Manifest
from agtrace.cassettes.sample import SampleRecord
from benchmarks.speed.workloads import INSTRUCTIONS, MODEL, Request, answer, conversation, prose, reply

_TURNS = 10
_TURN_BYTES = 1600
"""So that the average call takes 10 KB on disk."""
_URL = "https://api.openai.com/v1/chat/completions"
JSON_HEADERS = {"content-type": ["application/json"]}


def write_pair(store: Path, calls: int) -> tuple[Path, Path]:
    """Two runs of the same ten-turn conversations. The first adds instructions of its own to each call."""
    samples = calls // _TURNS
    hidden = {"wordy": [{"role": "system", "content": prose("hidden", 400)}], "plain": []}
    for name in hidden:
        (folder := store / name / "custom").mkdir(parents=True)
        settings = {"model": MODEL, "framework": name, "options": {}}
        Manifest(task="custom", settings=settings, status="complete", planned_samples=samples).write(folder)
    for number in range(samples):
        requests = conversation(_TURNS, str(number), _TURN_BYTES)
        for name, messages in hidden.items():
            sent = [{**asked, "messages": [*messages, *asked["messages"]]} for asked in requests]
            folder = store / name / "custom"
            lines = map(to_line, map(chat_exchange, sent, range(_TURNS)))
            (folder / f"{number}-0.yaml").write_bytes(HEADER + b"".join(lines))
            with (folder / "samples.jsonl").open("ab") as journal:
                journal.write(orjson.dumps(_sample(number, requests)) + b"\n")
    return store / "wordy", store / "plain"


def chat_exchange(asked: Request, turn: int) -> Exchange:
    body = orjson.dumps(asked)
    (answered,) = reply(asked, len(body))
    return Exchange("POST", _URL, JSON_HEADERS, body, 200, "OK", JSON_HEADERS, answered, started=1.8e9 + turn)


def _sample(number: int, requests: list[Request]) -> SampleRecord:
    """Every other answer is right."""
    question, right = requests[0]["messages"][-1]["content"], answer(requests[-1])
    data = {"prompt": question, "target": right, "row": {}}
    given = {"instructions": [INSTRUCTIONS], "user": [question]}
    return SampleRecord(
        f"{number}-0", str(number), 0, data, "answered", right if number % 2 else "No shelf.", given=given
    )
