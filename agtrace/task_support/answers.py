"""This module removes a framework's wrapping from an answer, so that equal replies score equally.

One framework hands back a dictionary where another hands back its JSON text, or a number in place of its
digits, and some strip the white space around a reply.
"""

import json
from collections.abc import Mapping
from typing import Any

from agtrace.task_files.tables import as_text, decode_json


def answer_data(answer: Any) -> Any:
    """Return an answer as a dictionary or a list if it is one or its JSON, and otherwise as stripped text."""
    if isinstance(answer, dict | list):
        return answer
    text = as_text(answer).strip()
    if text[:1] in ("{", "[") and (data := decode_json(text.encode(errors="replace"))) is not None:
        return data
    return text


def answer_text(answer: Any) -> str:
    """Return an answer as stripped text. A dictionary, a list or their JSON is spaced as in `{"a": 1}`."""
    data = answer_data(answer)
    return data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)


def wrong_fields(answer: Any, expected: Mapping[str, Any]) -> list[str]:
    """Return the names of the expected fields that the answer lacks, or has with another value."""
    fields = data if isinstance(data := answer_data(answer), dict) else {}
    return [
        name
        for name, value in expected.items()
        if name not in fields or (fields[name] != value and answer_data(fields[name]) != answer_data(value))
    ]
