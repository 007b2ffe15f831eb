"""This module judges whether a model reasons, and whether a changed request may have it write more.

A drift keeps the recorded reply, so more output is something that only a new recording can price.
"""

import math
import re
from collections.abc import Mapping
from functools import lru_cache

from agtrace.cassettes.json_values import array, obj, objects
from agtrace.providers.call import Call

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_AMOUNTS: dict[str, Mapping[str, float]] = {
    "reasoning_effort": {effort: rank for rank, effort in enumerate(_EFFORTS)},
    "thinking": {"disabled": 0, "adaptive": math.inf, "enabled": math.inf, "-1": math.inf},
    "verbosity": {"low": 0, "medium": 1, "high": 2},
    "max_tokens": {},
    "task_budget": {},
}
"""For each setting of how much a model writes, a number to compare for each word that it takes."""
_DEFAULTS: dict[str, dict[str, object]] = {
    r"claude-(3|\w+-4)\b": {"reasoning_effort": "high", "thinking": 0},
    r"claude-\w+-5\b": {"thinking": "adaptive"},
    r"gemini-2\.5.*lite": {"thinking": 0},
    r"gemini-2\.5": {"thinking": -1},
    r"gpt-5-pro": {"reasoning_effort": "high"},
    r"gpt-5\.[124](?!.*(pro|codex|chat))": {"reasoning_effort": "none", "verbosity": "medium"},
    r"(\bo\d|gpt-5(\.6)?(-|$))(?!.*chat)": {"reasoning_effort": "medium", "verbosity": "medium"},
}
"""What these models do when a request leaves the setting out. For any other, that is taken as unknown."""
_REASONING_MODEL = re.compile(r"\bo[1-9]\b|gpt-[5-9](?!.*chat)|gemini-(2\.5|[3-9])|grok-[3-9]|reason|-r1\b")

_Settings = Mapping[str, object]


def may_reason(call: Call) -> bool:
    """Return whether the model that answered a call may have reasoned, by its name and the settings."""
    return _may_reason(call.settings, _names(call))


def may_reason_more(call: Call, recorded: Call) -> bool:
    """Return whether another model or setting may think for longer than was billed for the recorded reply."""
    model = _new_model(call, recorded)
    if model != _names(recorded):
        if not _may_reason(call.settings, model):
            return False
        usage = recorded.reply.usage
        if not (may_reason(recorded) or recorded.reply.reasoning or (usage and usage.reasoning_tokens)):
            return True
    return any(_may_be_higher(name, call, recorded) for name in ("reasoning_effort", "thinking"))


def may_write_more(call: Call, recorded: Call) -> bool:
    """Return whether a request asks for a wordier reply, or lifts what may have cut the recorded one off."""
    reply = recorded.reply
    if "length" in reply.endings and _may_be_higher("max_tokens", call, recorded):
        return True
    if "stop" in reply.endings and reply.finish_reason != "end_turn":  # only some APIs say if one was reached
        stops = array(call.settings.get("stop"))
        if any(stop not in stops for stop in array(recorded.settings.get("stop"))):
            return True
    if "task_budget" in recorded.settings and _may_be_higher("task_budget", call, recorded):
        return True
    is_set = "verbosity" in call.settings or "verbosity" in recorded.settings
    return is_set and _may_be_higher("verbosity", call, recorded)


def _names(call: Call) -> str:
    """Return the model as the request and the reply name it, since the first may be an alias."""
    return f"{call.model} {call.reply.model}".lower()


def _new_model(call: Call, recorded: Call) -> str:
    """Return the names of a drifted call's model. Its reply names the recorded one."""
    return _names(recorded) if call.model in (recorded.model, recorded.reply.model) else call.model.lower()


def _may_reason(settings: _Settings, model: str) -> bool:
    defaults = _defaults(model)
    # Claude has a default effort even where it does not think, so its default for thinking comes first.
    for given, name in (
        (settings, "reasoning_effort"),
        (settings, "thinking"),
        (defaults, "thinking"),
        (defaults, "reasoning_effort"),
    ):
        if name in given:
            return _amount(given[name], name, unknown=math.inf) > 0
    return bool(_REASONING_MODEL.search(model))


def _may_be_higher(name: str, call: Call, recorded: Call) -> bool:
    new = _given(call, name).get(name, _defaults(_new_model(call, recorded)).get(name))
    old = _given(recorded, name).get(name, _defaults(_names(recorded)).get(name))
    return new != old and _amount(new, name, unknown=math.inf) > _amount(old, name, unknown=0)


def _given(call: Call, name: str) -> _Settings:
    """Return the call's settings. For Claude, the last message that names an effort overrides them."""
    if name != "reasoning_effort" or call.api not in ("anthropic", "bedrock"):
        return call.settings
    messages = reversed(objects(call.request.get("messages")))
    efforts = (obj(one["output_config"]).get("effort") for one in messages if "output_config" in one)
    return {name: effort} if (effort := next(filter(None, efforts), None)) else call.settings


@lru_cache(maxsize=256)
def _defaults(model: str) -> _Settings:
    names = model.split()
    known = (found for models, found in _DEFAULTS.items() if any(re.search(models, name) for name in names))
    return next(known, {})


def _amount(setting: object, name: str, unknown: float) -> float:
    return setting if type(setting) is int and setting >= 0 else _AMOUNTS[name].get(str(setting), unknown)
