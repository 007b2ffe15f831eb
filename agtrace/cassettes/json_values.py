"""This module reads JSON of unknown shape. A value of the wrong type reads as empty, so nothing raises."""

import json
import re
from typing import Any

import orjson

from agtrace.cassettes.exact_json import repaired

Json = dict[str, Any]
_NOT_ASCII = re.compile(r"[^\x00-\x7f]+")
TOO_DEEP = "(nested too deeply)"


def parse(body: bytes | str, nan: Any = None) -> Any:
    """Return the JSON value, or None if the body is not JSON. `nan` stands for NaN and the infinities."""
    try:
        return orjson.loads(body)
    except orjson.JSONDecodeError:
        try:
            return orjson.loads(repaired(body, nan))
        except (ValueError, RecursionError):
            return None


def compact(value: Any) -> str:
    """Return a value as JSON without spaces."""
    try:
        return orjson.dumps(value).decode()
    except orjson.JSONEncodeError:
        return TOO_DEEP


def spaced(value: Any, *, sort_keys: bool = False) -> str:
    """Return a value as JSON with a space after each comma and colon, as Python spells it."""
    try:
        return json.dumps(value, ensure_ascii=False, sort_keys=sort_keys)
    except RecursionError:
        return TOO_DEEP


def indented(value: Any) -> str:
    """Return a value as JSON with one item a line, indented by two spaces."""
    try:
        return orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
    except orjson.JSONEncodeError:
        return TOO_DEEP


def in_ascii(text: str) -> str:
    """Return JSON text with each character outside ASCII written as an escape."""
    return _NOT_ASCII.sub(lambda found: json.dumps(found[0])[1:-1], text)


def obj(value: Any) -> Json:
    """Return the value if it is an object, and otherwise an empty one."""
    return value if type(value) is dict else {}


def array(value: Any) -> list[Any]:
    """Return the value if it is a list, and otherwise an empty one."""
    return value if type(value) is list else []


def objects(value: Any) -> list[Json]:
    """Return the objects in a list. A lone object stands for a list of one."""
    if type(value) is list:
        return [item for item in value if type(item) is dict]
    return [value] if type(value) is dict else []


def string(value: Any) -> str:
    """Return the value if it is a string, and otherwise an empty one."""
    return value if type(value) is str else ""


def as_text(value: Any) -> str:
    """Return a string as it is, and any other value as JSON."""
    return value if type(value) is str else "" if value is None else compact(value)


def number(value: Any) -> int | None:
    """Return the value as a count, or None if it is not one. Some gateways write 12 as 12.0."""
    return int(value) if type(value) in (int, float) and 0 <= value < 2**53 else None


def filled(fields: Json) -> Json:
    """Return the fields that are not null or empty. Zero and false are kept."""
    return {key: value for key, value in fields.items() if value or isinstance(value, int | float)}


def stable_fields(fields: Json) -> Json:
    """Return the fields without ids and encrypted content, which differ from one run to the next."""
    return {
        key: value
        for key, value in fields.items()
        if not key.endswith(("_id", "encrypted_content")) and key != "id"
    }
