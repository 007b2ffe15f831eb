"""This module makes Python types from JSON Schemas, and example values for the scripted model."""

import contextlib
import functools
import keyword
import math
import operator
import re
import string
from collections.abc import Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

Schema = Mapping[str, Any]

_MAX_DEPTH = 8
"""Where a schema that refers to itself is cut off."""
_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool, "null": type(None)}
_BOUNDS = {
    "minimum": "ge",
    "maximum": "le",
    "exclusiveMinimum": "gt",
    "exclusiveMaximum": "lt",
    "minLength": "min_length",
    "maxLength": "max_length",
    "minItems": "min_length",
    "maxItems": "max_length",
}
_ATOM = re.compile(r"(\((?:\?:|\?P<\w+>)?|\[(?:\\.|[^\]])+\]|\\.|.)((?:[?*+]|\{[0-9,]+\})?)\??")
_CHARACTERS = "a1" + string.printable
_FORMATS = {
    "date": "2025-01-15",
    "date-time": "2025-01-15T09:00:00Z",
    "time": "09:00:00",
    "duration": "P1D",
    "email": "someone@example.invalid",
    "uri": "https://example.invalid/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def identifier(name: str) -> str:
    """Return a name in a form that Python and pydantic allow for a function, a parameter or a field."""
    name = re.sub(r"\W", "_", name, flags=re.ASCII).lstrip("_")
    return f"{name}_" if keyword.iskeyword(name) else name if name.isidentifier() else f"n{name}"


def _resolved(schema: Any, root: Schema) -> Schema:
    if not isinstance(schema, Mapping):  # `true` allows anything
        return {}
    if len(parts := schema.get("allOf", ())) == 1:
        return {**_resolved(parts[0], root), **schema}
    if not str(schema.get("$ref")).startswith("#"):
        return schema
    return {**functools.reduce(operator.getitem, schema["$ref"].split("/")[1:], root), **schema}


def _alternatives(schema: Schema) -> list[Schema]:
    if isinstance(kinds := schema.get("type"), list):
        return [{**schema, "type": kind} for kind in kinds]
    return list(schema.get("anyOf") or schema.get("oneOf") or ())


def python_type(schema: Any, root: Schema, name: str, depth: int = 0) -> Any:
    """Return the type hint for a part of the schema `root`. An object with no title is called `name`."""
    schema = _resolved(schema, root)
    if depth > _MAX_DEPTH:
        return Any
    if values := [schema["const"]] if "const" in schema else schema.get("enum"):
        return Literal[tuple(values)]
    if alternatives := _alternatives(schema):
        hints = (python_type(each, root, name, depth + 1) for each in alternatives)
        return functools.reduce(operator.or_, hints)
    if schema.get("properties"):
        return model_of(schema, root, name, depth)
    hint: Any = _TYPES.get(schema.get("type", ""), dict if schema.get("type") == "object" else Any)
    if schema.get("type") == "array":
        hint = list[python_type(schema.get("items"), root, name, depth + 1)]  # type: ignore[misc]
    bounds = {ours: schema[key] for key, ours in _BOUNDS.items() if type(schema.get(key)) in (int, float)}
    return Annotated[hint, Field(**bounds)] if bounds and schema.get("type") != "null" else hint


def fields_of(schema: Schema, root: Schema, depth: int = 0) -> dict[str, tuple[Any, Any, str | None]]:
    """Return the type hint, default and description of each property. A required one's default is `...`."""
    fields = {}
    for name, part in schema.get("properties", {}).items():
        own = part if isinstance(part, Mapping) else {}
        hint = python_type(part, root, name, depth + 1)
        default = ... if name in schema.get("required", ()) else own.get("default")
        fields[name] = (hint | None if default is None else hint), default, own.get("description")
    return fields


def model_of(schema: Schema, root: Schema, name: str, depth: int = 0) -> type[BaseModel]:
    """Return a pydantic model for the schema of an object."""
    schema = _resolved(schema, root)
    fields: dict[str, Any] = {
        identifier(key): (hint, Field(default, alias=key, description=description))
        for key, (hint, default, description) in fields_of(schema, root, depth).items()
    }
    return create_model(
        identifier(schema.get("title") or name),
        __doc__=schema.get("description"),
        __config__=ConfigDict(populate_by_name=True, serialize_by_alias=True),
        **fields,
    )


def example(schema: Any, root: Schema, depth: int = 0) -> Any:
    """Return a value that fits a part of the schema `root`. It meets a `pattern` that is not intricate."""
    schema = _resolved(schema, root)
    if values := [schema["const"]] if "const" in schema else schema.get("examples") or schema.get("enum"):
        return values[0]
    if "default" in schema:
        return schema["default"]
    is_deep = depth > _MAX_DEPTH
    if alternatives := _alternatives(schema):
        chosen = min(alternatives, key=lambda each: (each.get("type") == "null") != is_deep)
        return example(chosen, root, depth + 1)
    match schema.get("type", "object" if "properties" in schema else "string"):
        case "object":
            properties = {} if depth > 2 * _MAX_DEPTH else schema.get("properties", {})
            return {name: example(part, root, depth + 1) for name, part in properties.items()}
        case "array":
            count = min(schema.get("minItems") or int(not is_deep), schema.get("maxItems", math.inf))
            items = schema.get("prefixItems") or [schema.get("items")] * count
            return [example(item, root, depth + 1) for item in items]
        case "integer" | "number":
            return _example_number(schema)
        case "boolean":
            return False
        case "null":
            return None
    text = "example".ljust(schema.get("minLength", 0), "x")[: schema.get("maxLength")]
    text = _FORMATS.get(schema.get("format", ""), text)
    with contextlib.suppress(re.error, OverflowError):
        if (pattern := schema.get("pattern")) and not re.search(pattern, text):
            return _example_match(pattern)
    return text


def _example_match(pattern: str) -> str:
    """Return a short text for a regular expression, with the first choice wherever it gives several."""
    groups = [[""]]  # for each group that is open, the text of each of its alternatives so far
    for atom, repeat in _ATOM.findall(pattern):
        if atom[0] == "(":
            groups.append([""])
        elif atom == "|":
            groups[-1].append("")
        elif atom not in ("^", "$"):
            is_closing = atom == ")" and len(groups) > 1
            text = (
                groups.pop()[0]
                if is_closing
                else next((c for c in (*_CHARACTERS, atom[-1]) if re.fullmatch(atom, c)), "")
            )
            least = re.match(r"\{([0-9]{1,3})", repeat)
            groups[-1][-1] += text * (int(least[1]) if least else repeat[:1] not in ("?", "*"))
    return groups[0][0]


def _example_number(schema: Schema) -> float:
    above, below = schema.get("exclusiveMinimum", -math.inf), schema.get("exclusiveMaximum", math.inf)
    low, high = schema.get("minimum", above), schema.get("maximum", below)
    candidates = (schema.get("multipleOf", 1), low, high, low + 1, high - 1, (low + high) / 2)
    number: float = next((n for n in candidates if low <= n <= high and above < n < below), 1)
    return int(number) if schema["type"] == "integer" else number
