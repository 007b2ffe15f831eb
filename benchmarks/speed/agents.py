"""This module holds timed programs on a bare HTTP client, so that nearly all of their time is agtrace's.

Each checks its answers, and prints how many calls it made as JSON.
"""

import json
import multiprocessing
import os
import sys

import httpx2
import orjson

from benchmarks.speed.workloads import Request, answer, prose, request

_CALLS_PER_JOB = 10
_client = httpx2.Client(base_url=os.environ["OPENAI_BASE_URL"], verify=False)


def _ask(asked: Request) -> str:
    text = _client.post("chat/completions", content=orjson.dumps(asked)).json()["choices"][0]["message"][
        "content"
    ]
    if text != answer(asked):
        raise SystemExit("An answer is wrong.")
    return str(text)


def conversation(turns: int, added_instructions: str = "") -> int:
    """Hold one conversation of short turns, and send all of it with each call."""
    asked = request()
    asked["messages"][0]["content"] += added_instructions
    for turn in range(turns):
        asked["messages"].append({"role": "user", "content": prose(turn, 100)})
        asked["messages"].append({"role": "assistant", "content": _ask(asked)})
    return turns


def _job(number: int) -> None:
    for call in range(_CALLS_PER_JOB):
        _ask(request(prose((number, call), 7700)))


def jobs(count: int, place: str = "in this process") -> int:
    """Do jobs of a few calls. With `place` as "forked", each has a process of its own."""
    prose(0, 1)  # loads the words before any fork
    for number in range(count):
        if place == "forked":
            (child := multiprocessing.get_context("fork").Process(target=_job, args=[number])).start()
            child.join()
            if child.exitcode:
                raise SystemExit("A job failed.")
        else:
            _job(number)
    return count * _CALLS_PER_JOB


if __name__ == "__main__":
    name, size, *options = sys.argv[1:]
    print(json.dumps({"calls": globals()[name](int(size), *options)}))
