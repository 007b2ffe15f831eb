"""This module decides the scripted model's next reply, from the script and the request alone.

It keeps no state: a step of the script is done when the request quotes it.
"""

import hashlib
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from agtrace.cassettes.json_values import obj
from agtrace.providers.prompt import Prompt, Schema, ToolUse
from agtrace.task_support.protocol import Script


@dataclass(frozen=True)
class Move:
    """A Move is one reply of the scripted model: some text, or tool calls."""

    text: str = ""
    calls: Sequence[ToolUse] = ()
    """Each API puts its own prefix before their ids."""


class TypedScript(Script):
    """A TypedScript is for a job with an output schema. Its answer is prose until a request shows the schema.

    A framework that holds the schema back then pays for the call that converts the prose, as it would live.
    """


def next_move(script: Script, prompt: Prompt) -> Move:
    """Return the script's next tool calls, or else its answer, in a form that the request allows."""
    tools = {tool.name: tool for tool in prompt.tools}
    if not tools and (tag := _code_tag(prompt)):
        code = _next_code(script, "\n".join(prompt.texts()))
        return Move(f"<{tag}>\n{code}\n")  # the stop sequence is never sent

    calls = [
        _call(_as_offered(name, tools), arguments, step)
        for step, (name, arguments) in enumerate(script.tool_calls)
    ]
    choice = prompt.settings.get("tool_choice", "")
    if choice == "none":
        tools = {}
    elif choice in tools:
        tools = {choice: tools[choice]}
    if remaining := [call for call in calls[_calls_made(calls, prompt) :] if call.name in tools]:
        is_serial = prompt.settings.get("parallel_tool_calls") is False
        return Move(calls=remaining[: 1 if is_serial else script.calls_per_turn])
    others = {name: tool for name, tool in tools.items() if name not in {call.name for call in calls}}
    if isinstance(script, TypedScript) and (prose := _prose_without_schema(script.answer, prompt)):
        script = Script(prose, script.tool_calls)
    return _answer(script, others, must_call=choice == "required" or choice in tools)


def _prose_without_schema(answer: str, prompt: Prompt) -> str:
    """Return a typed answer's values as a sentence, or "" if the request names its fields."""
    try:
        fields = obj(orjson.loads(answer))
    except orjson.JSONDecodeError:
        return ""
    seen = "\n".join([*prompt.texts(), *(str(tool.schema) for tool in prompt.tools)])
    if prompt.output or all(name in seen for name in fields):
        return ""
    return f"The answer is {', '.join(map(str, fields.values()))}."


def _as_offered(name: str, offered: Collection[str]) -> str:
    """Return a tool's name as the request spells it. A framework may turn `getStock` into `get_stock`."""

    def letters(text: str) -> str:
        return re.sub(r"[\W_]", "", text).lower()

    return (
        name if name in offered else next((each for each in offered if letters(each) == letters(name)), name)
    )


def _calls_made(calls: Sequence[ToolUse], prompt: Prompt) -> int:
    """Return how many of the script's calls the conversation has got past."""
    uses = [block for message in prompt.messages for block in message.blocks if isinstance(block, ToolUse)]
    conversation = "\n".join([*prompt.texts(), *(use.id for use in uses)])
    done = max((step for step, call in enumerate(calls, 1) if call.id in conversation), default=0)
    if not done:  # Gemini needs no ids, so a framework may drop them or make its own
        for use in uses:
            done = next(
                (step for step, call in enumerate(calls[done:], done + 1) if call.name == use.name), done
            )
    return done


def _answer(script: Script, tools: Mapping[str, Schema], *, must_call: bool) -> Move:
    parameters = {name: obj(tool.schema.get("properties")) for name, tool in tools.items()}
    try:
        fields = orjson.loads(script.answer)
    except orjson.JSONDecodeError:
        fields = None
    step = len(script.tool_calls)
    for name, names in parameters.items():  # an output schema, offered as a tool
        if isinstance(fields, dict) and fields.keys() == names.keys():
            return Move(calls=[_call(name, fields, step)])
    for name, names in reversed(parameters.items()):  # a tool that takes the answer
        if must_call and len(names) == 1:
            return Move(calls=[_call(name, dict.fromkeys(names, script.answer), step)])
    return Move(script.answer)


def _call(name: str, arguments: Mapping[str, Any], step: int) -> ToolUse:
    text = orjson.dumps(dict(arguments)).decode()
    return ToolUse(hashlib.sha256(f"{step} {name} {text}".encode()).hexdigest()[:24], name, text)


def _code_tag(prompt: Prompt) -> str | None:
    """Return the tag whose end is a stop sequence, if any. Such a request wants code inside that tag."""
    stop = prompt.settings.get("stop") or ()
    closing = (
        re.fullmatch(r"</(\w+)>", sequence) for sequence in ([stop] if isinstance(stop, str) else stop)
    )
    return next((found[1] for found in closing if found), None)


def _next_code(script: Script, conversation: str) -> str:
    remaining = []
    for step, (name, arguments) in enumerate(script.tool_calls, 1):
        if (assignment := f"result_{step} = {name}(") not in conversation:
            listed = ", ".join(f"{key}={value!r}" for key, value in arguments.items())
            remaining.append(f"{assignment}{listed})\nprint(result_{step})")
    if remaining:
        return "\n".join(remaining[: script.calls_per_turn])
    # As a model would, learn from the prompt's examples which function hands in an answer.
    called = Counter(re.findall(r"\w+\(?", conversation))
    answering = (name for name, _ in called.most_common() if name.endswith("(") and "answer" in name.lower())
    return f"{next(answering, 'print(')}{script.answer!r})"
