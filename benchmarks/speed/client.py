"""The timed program: the openai client makes a workload's calls, under one contestant.

Prints its figures as JSON. The clock starts before the contestant is imported, and stops once it has closed.
"""

import argparse
import contextlib
import json
import random
import resource
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx2
import openai

from benchmarks.speed.workloads import WORKLOADS, Request, answer, reply, request


def contestant(name: str, path: Path, record: bool) -> contextlib.AbstractContextManager[Any]:
    if name == "agtrace":
        import agtrace

        return (agtrace.recording if record else agtrace.replaying)(path.name, dir=path.parent)
    if name == "cassetter":
        import cassetter

        return cassetter.use_cassette(
            path, record_mode="all" if record else "none", match_on=["method", "uri", "json_body"]
        )
    if name == "vcrpy":
        import vcr

        opened: contextlib.AbstractContextManager[Any] = vcr.use_cassette(
            str(path), record_mode="none", match_on=["method", "uri", "body"]
        )
        return opened
    return contextlib.nullcontext()


def in_memory(requests: list[Request]) -> openai.OpenAI:
    """The floor: the replies are ready, in order, and nothing is matched."""
    replies = iter([b"".join(reply(asked, 8000)) for asked in requests])
    headers = {"content-type": "application/json"}
    transport = httpx2.MockTransport(lambda _: httpx2.Response(200, headers=headers, content=next(replies)))
    return openai.OpenAI(http_client=httpx2.Client(transport=transport))


def ask(client: openai.OpenAI, asked: Request) -> tuple[str, float]:
    """The answer, and the seconds until its first chunk."""
    started = time.perf_counter()
    result: Any = client.chat.completions.create(**asked)
    if not asked.get("stream"):
        return result.choices[0].message.content, 0.0
    chunks = [next(result)]
    waited = time.perf_counter() - started
    chunks += result
    return "".join(choice.delta.content for chunk in chunks for choice in chunk.choices), waited


def cpu_seconds() -> float:
    """Return the CPU time of this process and of its children that have ended, such as blame's."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contestant", choices=["floor", "live", "agtrace", "cassetter", "vcrpy"])
    parser.add_argument("workload", choices=WORKLOADS)
    parser.add_argument("size", type=int)
    parser.add_argument("--path", type=Path)
    parser.add_argument("--record", action="store_true")
    parser.add_argument("--shuffled", action="store_true")
    parser.add_argument("--at-once", type=int, default=1)
    options = parser.parse_args()

    requests = WORKLOADS[options.workload](options.size)
    if options.shuffled:
        random.Random(0).shuffle(requests)
    for warm_up in (request("Hello"), request("Hello", stream=True, max_tokens=1)):
        ask(in_memory([warm_up]), warm_up)  # the client's own lazy imports are nobody's time
    client = in_memory(requests) if options.contestant == "floor" else openai.OpenAI(max_retries=0)

    started, started_wall = cpu_seconds(), time.perf_counter()
    with contestant(options.contestant, options.path, options.record):
        if options.at_once == 1:
            results = [ask(client, asked) for asked in requests]
        else:
            with ThreadPoolExecutor(options.at_once) as pool:
                results = list(pool.map(lambda asked: ask(client, asked), requests))
    seconds, wall = cpu_seconds() - started, time.perf_counter() - started_wall

    answers, waits = zip(*results, strict=True)
    if list(answers) != [answer(asked) for asked in requests]:
        raise SystemExit("An answer is wrong.")
    figures = {
        "seconds": seconds,
        "wall": wall,
        "first_wait": waits[0],
        "wait": statistics.median(waits),
    }
    print(json.dumps({"calls": len(answers), **figures}))


if __name__ == "__main__":
    main()
