"""Timed programs that make no call. Each prints how many things it did, and the CPU seconds, as JSON."""

import json
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from benchmarks.speed.workloads import MODEL, WORKLOADS, calls

Work = Callable[[], int]


def load_agtrace(path: str) -> Work:
    from agtrace.cassettes.store import Store
    from agtrace.replay.masks import Masks
    from agtrace.replay.player import Player

    def work() -> int:
        with tempfile.TemporaryDirectory() as scratch:
            player = Player(Store.at().open(path).exchanges(), Masks(), Path(scratch))
            last = player.exchanges[-1]
            found = player.take_exact(last)
            return 0 if found is None else found + 1

    return work


def load_cassetter(path: str) -> Work:
    from cassetter import Cassette, RecordMode

    def work() -> int:
        cassette = Cassette(path, record_mode=RecordMode.NONE)
        cassette.load()
        return len(cassette)

    return work


def load_vcrpy(path: str) -> Work:
    from vcr.cassette import Cassette

    return lambda: len(Cassette.load(path=path))


def miss(path: str) -> Work:
    """Opens the run, asks its first question with one word more, and must be told of that very call."""
    import httpx2

    import agtrace

    asked = calls(1)[0]
    asked["messages"][-1]["content"] += " again"
    client = httpx2.Client(trust_env=False)

    def work() -> int:
        try:
            with agtrace.replaying(path):
                client.post("http://127.0.0.1/v1/chat/completions", json=asked)
        except agtrace.ReplayError as error:
            return int("interaction 0)" in str(error))
        return 0

    return work


def python_api(a: str, b: str) -> Work:
    def work() -> int:
        import agtrace

        run = agtrace.load(a)
        return len(run.calls) if agtrace.diff(run, b).causes else 0

    return work


def litellm(workload: str, size: str) -> Work:
    from litellm import token_counter

    requests = WORKLOADS[workload](int(size))
    token_counter(MODEL, text="Load the vocabulary.")
    return lambda: sum(token_counter(MODEL, messages=asked["messages"]) > 0 for asked in requests)


def plans(folder: str) -> Work:
    """Counts the plans whose verdict is the official evaluator's."""
    from agtrace.tasks.travelplanner import TASK

    verdicts = Path(folder, "verdicts.jsonl")
    official = [json.loads(line) for line in verdicts.read_text(encoding="utf-8").splitlines()]
    options = {"data": f"{folder}/train.csv", "database": f"{folder}/database"}
    submission, score = TASK.submission(verdicts, options), TASK.scorer(options)
    return lambda: sum(
        all(details[key] == verdict[key] for key in ("commonsense", "hard"))
        for details, verdict in zip((score(*plan).details for plan in submission), official, strict=True)
    )


if __name__ == "__main__":
    prepared = globals()[sys.argv[1]](*sys.argv[2:])
    started = time.process_time()
    count = prepared()
    print(json.dumps({"calls": count, "seconds": time.process_time() - started}))
