"""Small runs on disk, made from lists of messages."""

import json
from dataclasses import asdict, replace

from agtrace.billing.tokens import tokenizer
from agtrace.billing.tokens.counting import count_calls
from agtrace.cassettes.exchange import Exchange, RecordedRequest
from agtrace.cassettes.interaction import HEADER, to_line
from agtrace.cassettes.manifest import Manifest
from agtrace.cassettes.run import Run
from agtrace.cassettes.sample import SampleRecord
from agtrace.cassettes.sources import text_id

MODEL = "gpt-4.1"
QUESTION = "What is the tallest building in Reykjavik?"
RESULT = "Smaratorg Tower stands 78 metres high, just outside the city."
ANSWER = "The tallest is Smaratorg Tower, at 78 metres."
TEMPLATE = "".join(f"Rule {number}: think before you act, and say what you did.\n" for number in range(20))


def count(text):
    return tokenizer.count(text, MODEL)


def system(text):
    return {"role": "system", "content": text}


def user(text):
    return {"role": "user", "content": text}


def assistant(text):
    return {"role": "assistant", "content": text}


def tool_call(name="search", id="call_1", **arguments):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"role": "assistant", "tool_calls": [{"id": id, "type": "function", "function": function}]}


def tool_result(text, id="call_1"):
    return {"role": "tool", "tool_call_id": id, "content": text}


def tool(name="search", description="Search the web for a query."):
    parameters = {"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def chat(
    *messages,
    reply="Fine.",
    extra=0,
    cached=0,
    status=200,
    lane="",
    usage=True,
    model=MODEL,
    output=10,
    reasoning=0,
    **settings,
):
    """An exchange that is billed what it counts, plus `extra`."""
    body = json.dumps({"model": model, "messages": messages, **settings}).encode()
    exchange = Exchange("POST", "https://api.openai.com/v1/chat/completions", {}, body, lane=lane)
    (call,) = count_calls([exchange])
    exchange.status = status
    message = assistant(reply) if isinstance(reply, str) else reply
    answer = {"model": model, "choices": [{"index": 0, "message": message, "finish_reason": "stop"}]}
    if usage:
        answer["usage"] = {
            "prompt_tokens": max(0, call.counted_input_tokens + extra),
            "completion_tokens": output + reasoning,
            "completion_tokens_details": {"reasoning_tokens": reasoning},
            "prompt_tokens_details": {"cached_tokens": cached},
        }
    exchange.response_body = json.dumps(
        answer if status == 200 else {"error": {"message": "Slow down."}}
    ).encode()
    return exchange


def search(*before, answer_call=True, **settings):
    """A tool call, then an answer from its result."""
    opening, call = [*before, user(QUESTION)], tool_call(query="tallest building")
    first = chat(*opening, reply=call, tools=[tool()], **settings)
    second = chat(*opening, call, tool_result(RESULT), reply=ANSWER, tools=[tool()], **settings)
    return [first, second] if answer_call else [first]


def write_cassette(path, exchanges):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(HEADER + b"".join(map(to_line, exchanges)))
    return Run(path.stem, path)


def _stretch(text, stretch, package, file, line):
    start, origin = text.index(stretch), "framework" if package else "app"
    return [start, start + len(stretch), origin, package, package and "1.0", file, line]


def _write_run(name, folder, manifest, sources):
    folder.mkdir(parents=True, exist_ok=True)
    manifest.write(folder)
    records = [
        {"text": text_id(text), "stretches": [_stretch(text, *stretch) for stretch in stretches]}
        for text, stretches in (sources or {}).items()
    ]
    (folder / "sources.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    return Run(name, folder, manifest)


def program_run(store, name, exchanges, sources=None, status="complete", **manifest):
    """`sources` maps a text to its placed stretches: (text, package, file, line)."""
    write_cassette(store / name / "main.yaml", exchanges)
    return _write_run(name, store / name, Manifest(status=status, **manifest), sources)


def drift_run(baseline, exchanges, name="drift"):
    """The requests of `exchanges` with the replies of `baseline`, as `replay --drift` stores them."""
    scripted = baseline.replies == "scripted"
    drifted = [
        replace(
            old,
            url=new.url,
            request_headers=new.request_headers,
            request_body=new.request_body,
            drifted_from=RecordedRequest(old.url, old.request_headers, old.request_body, scripted),
        )
        for new, old in zip(exchanges, baseline.exchanges(""), strict=True)
    ]
    return program_run(baseline.path.parent, name, drifted, replies="drift")


def task_run(store, name, samples, given=None, sources=None, outcomes=None, **manifest):
    """`samples` maps a key to its exchanges. The task is one that no scorer knows."""
    folder = store / name / "errand"
    given = given or {"user": [QUESTION], "tool_schema": ["search"], "tool_result": [RESULT]}
    manifest = Manifest(**{"task": "errand", "planned_samples": len(samples), **manifest})
    run = _write_run(name, folder, manifest, sources)
    with (folder / "samples.jsonl").open("w") as journal:
        for key, exchanges in samples.items():
            write_cassette(folder / f"{key}.yaml", exchanges)
            outcome = (outcomes or {}).get(key, "answered")
            ran = int(any(b"tool_calls" in exchange.response_body for exchange in exchanges))
            record = SampleRecord(key, key, 0, {}, outcome, given=given, tool_calls=ran)
            journal.write(json.dumps(asdict(record)) + "\n")
    return run
