"""Long conversations, written straight to disk: one with its drift, and a coding agent's with Claude.

As a program, it times the least that explaining them takes: `parse RUN...`, or `tokenise CALLS`.
"""

import json
import random
import sys
import sysconfig
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import Any, Literal

import orjson

from agtrace.cassettes.exchange import Exchange, RecordedRequest
from agtrace.cassettes.interaction import HEADER, to_line
from agtrace.cassettes.manifest import Manifest, Replies
from benchmarks.speed.task_runs import JSON_HEADERS, chat_exchange
from benchmarks.speed.workloads import INSTRUCTIONS, conversation, prose

CacheFault = Literal["a timestamp", "a sliding window"]

CLAUDE = "claude-sonnet-4-5"
SESSION_CALLS = 200
_RESULT_BYTES = (600, 1500, 2500, 4000, 16_000)
"""With the replies, a session of 200 calls then holds 1 MB of distinct text."""
_MARK = {"cache_control": {"type": "ephemeral"}}


def write_run(folder: Path, exchanges: Iterable[Exchange], replies: Replies = "live") -> Path:
    folder.mkdir(parents=True)
    Manifest(replies=replies, status="complete").write(folder)
    with (folder / "0001.yaml").open("wb") as cassette:
        cassette.write(HEADER)
        cassette.writelines(map(to_line, exchanges))
    return folder


def write_drift(store: Path, turns: int) -> tuple[Path, Path]:
    """A conversation's drift, whose instructions have one more sentence, and then the conversation."""
    requests = conversation(turns)

    def drifted(recorded: Exchange) -> Exchange:
        body = recorded.request_body.replace(INSTRUCTIONS.encode(), f"{INSTRUCTIONS} Be brief.".encode(), 1)
        source = RecordedRequest(recorded.url, recorded.request_headers, recorded.request_body)
        return replace(recorded, request_body=body, drifted_from=source)

    return (
        write_run(store / "drift", map(drifted, map(chat_exchange, requests, range(turns))), "drift"),
        write_run(store / "recorded", map(chat_exchange, requests, range(turns))),
    )


@cache
def _lines_of_code() -> list[str]:
    files = sorted(Path(sysconfig.get_path("stdlib")).glob("[a-e]*.py"))
    return [line for file in files for line in file.read_text(encoding="utf-8").splitlines(keepends=True)]


def session_turns(session: int, calls: int) -> list[tuple[str, str]]:
    """What the model says at each turn, and the source code that its tool then returns."""
    chance = random.Random(session)
    sizes = [_RESULT_BYTES[turn % len(_RESULT_BYTES)] for turn in range(calls)]
    return [
        (prose((session, turn), 80), "".join(chance.choices(_lines_of_code(), k=size // 20))[:size])
        for turn, size in enumerate(sizes)
    ]


def claude_sessions(
    sessions: int, calls: int = SESSION_CALLS, fault: CacheFault | None = None
) -> Iterator[Exchange]:
    """Sessions, one after another, that cache as Claude Code does and call 4 of their 20 tools.

    With a fault, the start of the prompt keeps changing, and then nothing is read from the cache.
    """
    schema = {"type": "object", "properties": {"path": {"type": "string"}}}
    tools = [{"name": f"tool_{n}", "description": prose(n, 600), "input_schema": schema} for n in range(20)]
    instructions = prose("system", 8000)
    for session in range(sessions):
        history: list[dict[str, Any]] = []
        last: dict[str, Any] = {"type": "text", "text": prose((session, "task"), 400)}
        cached = 0
        for turn, (said, result) in enumerate(session_turns(session, calls)):
            messages = [*history, {"role": "user", "content": [last | _MARK]}]
            clock = ""
            if fault == "a timestamp":
                clock, cached = f"\nThe time is 10:{turn // 60:02}:{turn % 60:02}.", 0
            elif fault == "a sliding window" and turn > (window := calls // 2):
                messages[1 : -2 * window], cached = [], 0
            system = [{"type": "text", "text": instructions + clock, **_MARK}]
            request = {"model": CLAUDE, "max_tokens": 8000, "system": system, "tools": tools}
            body = orjson.dumps(request | {"messages": messages})
            use = {"id": f"toolu_{turn:020}", "name": f"tool_{turn % 4}", "input": {"path": f"{turn}.py"}}
            content = [{"type": "text", "text": said}, {"type": "tool_use", **use}]
            size = len(body) * 10 // 38
            usage = {"cache_read_input_tokens": cached, "cache_creation_input_tokens": size - cached}
            usage |= {"input_tokens": 3, "output_tokens": 60}
            reply = {"model": CLAUDE, "content": content, "stop_reason": "tool_use", "usage": usage}
            yield Exchange(
                *("POST", "https://api.anthropic.com/v1/messages", JSON_HEADERS, body),
                *(200, "OK", JSON_HEADERS, orjson.dumps(reply)),
                started=1.79e9 + 10 * (session * calls + turn),
                seconds=4,
            )
            history += [{"role": "user", "content": [last]}, {"role": "assistant", "content": content}]
            last, cached = {"type": "tool_result", "tool_use_id": use["id"], "content": result}, size


def _parse(*runs: str) -> int:
    """Parse each line of the runs, and its request and reply. A drift's recorded requests are left out."""
    calls = 0
    for run in runs:
        with Path(run, "0001.yaml").open("rb", buffering=2**22) as cassette:
            for line in islice(cassette, 2, None):
                interaction = orjson.loads(memoryview(line)[2:])
                orjson.loads(interaction["response"]["body"]["string"])
                calls += "messages" in orjson.loads(interaction["request"]["body"])
    return calls


def _tokenise(turns: list[tuple[str, str]]) -> int:
    import ctok

    return sum(ctok.token_count(said) + ctok.token_count(result) > 0 for said, result in turns)


if __name__ == "__main__":
    job, *arguments = sys.argv[1:]
    work = (
        partial(_parse, *arguments)
        if job == "parse"
        else partial(_tokenise, session_turns(0, int(*arguments)))
    )
    started = time.process_time()
    count = work()
    print(json.dumps({"calls": count, "seconds": time.process_time() - started}))
