"""This module writes a tool as Gemini 2.5 reads it: a Python function, with a dataclass for each object."""

from agtrace.cassettes.json_values import Json, array, obj, string
from agtrace.providers.prompt import Schema

_MAX_DEPTH = 30
_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "object": "dict"}


def declaration(tool: Schema) -> str:
    """Return the tool's function, after the classes that its parameters need."""
    classes: list[str] = []
    parameters = "".join(f"    {field},\n" for field in _fields(tool.schema, _camel(tool.name), classes, 0))
    docstring = _docstring(tool.description, "Args", tool.schema)
    for name, definition in obj(tool.schema.get("$defs")).items():
        _type(obj(definition), name, classes, 0)
    return f"{''.join(classes)}def {tool.name}(\n{parameters}) -> dict:\n{docstring}"


def _camel(name: str) -> str:
    return name.title().replace("_", "")


def _fields(schema: Json, owner: str, classes: list[str], depth: int) -> list[str]:
    required = set(map(string, array(schema.get("required"))))
    return [
        f"{name}: {_type(obj(inner), owner + _camel(name), classes, depth + 1)}"
        + ("" if name in required else " | None = None")
        for name, inner in obj(schema.get("properties")).items()
    ]


def _docstring(description: str, heading: str, schema: Json) -> str:
    properties = obj(schema.get("properties")).items()
    lines = "".join(f"    {name}: {string(obj(inner).get('description'))}\n" for name, inner in properties)
    return f'  """{description}\n\n  {heading}:\n{lines}  """\n'


def _type(schema: Json, name: str, classes: list[str], depth: int) -> str:
    """Return the annotation for a schema, and add the classes that it needs to `classes`."""
    kind = string(next(iter(array(schema.get("type"))), schema.get("type"))).lower()
    if depth > _MAX_DEPTH:
        return "Any"
    if values := array(schema.get("enum")):
        return f"Literal[{', '.join(repr(string(value)) for value in values)}]"
    if options := [option for option in map(obj, array(schema.get("anyOf"))) if option.get("type") != "null"]:
        return " | ".join(_type(option, name, classes, depth + 1) for option in options)
    if kind == "array":
        return f"list[{_type(obj(schema.get('items')), name, classes, depth + 1)}]"
    if not schema.get("properties"):
        return _TYPES.get(kind) or string(schema.get("$ref")).rpartition("/")[2] or "Any"
    fields = "".join(f"  {field}\n" for field in _fields(schema, name, classes, depth))
    docstring = _docstring(string(schema.get("description")), "Attributes", schema)
    classes.append(f"@dataclasses.dataclass(kw_only=True)\nclass {name}:\n{docstring}{fields}\n\n")
    return name
