"""This module reads and writes JSON with integers of any size.

orjson alone reads an integer past 64 bits as the nearest float, and refuses to write one. For any other
value, these functions give what orjson gives.
"""

import contextlib
import dataclasses
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import orjson

_DIGITS_AS_ZEROS = bytes.maketrans(b"123456789", b"0" * 9)
_NUMBERS_AS_ZEROS = bytes.maketrans(b"123456789.E", b"0000000000e")


def has_long_integer(text: bytes) -> bool:
    """Return whether the text has a run of digits long enough to be an integer past 64 bits."""
    digits = text.translate(_DIGITS_AS_ZEROS)
    return b"0" * 20 in digits or b"-" + b"0" * 19 in digits


def loads(text: bytes, *, lenient: bool = False, nan: Any = None, decimals: bool = False) -> Any:
    """Return the value of a JSON text, or raise a `ValueError`.

    `lenient` also accepts what Python's `json` writes: NaN and the infinities become `nan`, and half of a
    surrogate pair becomes a question mark. `decimals`, which is never lenient, also keeps as a Decimal each
    fraction that a float would round.
    """
    if decimals:
        value = orjson.loads(text)
        return json.loads(text, parse_float=_fraction) if _may_be_rounded(value, text) else value
    if not has_long_integer(text):
        with contextlib.suppress(*([orjson.JSONDecodeError] if lenient else [])):
            return orjson.loads(text)
    try:
        return json.loads(repaired(text.decode(), nan))
    except RecursionError:
        raise ValueError("the JSON is nested too deeply") from None


def repaired(text: bytes | str, nan: Any = None) -> bytes:
    """Return a JSON text with `nan` for NaN and the infinities, and `?` for half of a surrogate pair.

    Clients write these, and orjson refuses them. Raises `ValueError` or `RecursionError` for other faults.
    """
    value = json.loads(text, parse_constant=lambda _: nan)
    return json.dumps(value, ensure_ascii=False).encode(errors="replace")


def _may_be_rounded(value: Any, text: bytes) -> bool:
    """Return whether orjson may have rounded one of the text's numbers, as it read this value."""
    with contextlib.suppress(orjson.JSONEncodeError):
        if orjson.dumps(value) == text:  # as most clients write it, and far quicker than the search
            return False
    shape = text.translate(_NUMBERS_AS_ZEROS)
    return b"0" * 16 in shape or b"0e-000" in shape


def _fraction(text: str) -> float | Decimal:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else Decimal(text)


def dumps(value: Any, *, default: Callable[[Any], Any] | None = None, option: int | None = None) -> bytes:
    """Return a value as JSON, or raise `orjson.JSONEncodeError`. The keywords are those of `orjson.dumps`."""
    try:
        return orjson.dumps(value, default, option)
    except orjson.JSONEncodeError as error:
        try:
            spelled_out = _spelled_out(value)
        except (RecursionError, ValueError):
            raise error from None
    return orjson.dumps(spelled_out, default and (lambda other: _spelled_out(default(other))), option)


def _spelled_out(value: Any) -> Any:
    """Return a copy in which each number that orjson refuses is ready-made JSON."""
    if isinstance(value, Decimal) and value.is_finite():
        return orjson.Fragment(str(value))
    if isinstance(value, int):
        return value if -(2**63) <= value < 2**64 else orjson.Fragment(str(value))
    if isinstance(value, list | tuple):
        return [_spelled_out(item) for item in value]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, dict):
        return {key: _spelled_out(item) for key, item in value.items()}
    return value
