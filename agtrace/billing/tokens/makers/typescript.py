"""This module writes a tool as OpenAI's models read it: a TypeScript-like declaration."""

from collections.abc import Callable
from typing import Any, NamedTuple

from agtrace.cassettes.json_values import Json, array, compact, obj, spaced, string
from agtrace.providers.prompt import Schema

_MAX_DEPTH = 30
_MAX_GROWTH = 20
"""References can multiply a small schema without end. Past this many times its size, they read `any`."""
_TYPES = ("string", "number", "integer", "boolean", "array", "object", "null")
_CONSTRAINTS = (
    *("default", "minLength", "maxLength", "pattern", "format", "minItems", "maxItems"),
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
)


class _Type(NamedTuple):
    text: str
    above: str = ""
    """Lines of comment: the title, the description and examples."""
    beside: str = ""
    """The default and the constraints, for a comment at the end of the line."""

    @property
    def plain(self) -> bool:
        return not (self.above or self.beside or "\n" in self.text)

    def line(self, before: str = "", after: str = "") -> str:
        return f"{self.above}{before}{self.text}{after}{' // ' if self.beside else ''}{self.beside}\n"


def verbatim(description: str) -> str:
    """Return a description as one comment, with its line breaks as they are."""
    return f"// {description}\n"


def _line_by_line(description: str) -> str:
    return "".join(f"// {line}\n" for line in map(str.strip, description.split("\n")) if line)


def _constraint(name: str, value: Any) -> str:
    return f"{name}: /{value}/" if name == "pattern" and type(value) is str else f"{name}: {spaced(value)}"


class _TypeWriter:
    def __init__(self, root: Json, comment: Callable[[str], str], indented: bool) -> None:
        self._root, self._comment, self._indented = root, comment, indented
        self._open_references: list[str] = []
        self._allowance = _MAX_GROWTH * len(compact(root))

    def write(self, value: Any, depth: int) -> _Type:
        schema = obj(value)
        if depth > _MAX_DEPTH:
            return _Type("any")
        if reference := string(schema.get("$ref")):
            return self._referenced(reference, schema, depth)
        notes = (string(schema.get(key)) for key in ("title", "description"))
        above = "//\n".join(self._comment(note) for note in notes if note)
        if examples := array(schema.get("examples")):
            above += "// Examples:\n" + "".join(f"// - {spaced(example)}\n" for example in examples)
        beside = ", ".join(_constraint(name, schema[name]) for name in _CONSTRAINTS if name in schema)
        text = self._text(schema, depth + 1)
        if text.startswith("\n") and beside:
            above += f"// {beside}\n"
        return _Type(text, above, beside)

    def _referenced(self, reference: str, schema: Json, depth: int) -> _Type:
        siblings = {key: value for key, value in schema.items() if key != "$ref"}
        if reference in self._open_references or self._allowance < 0:
            return self.write(siblings, depth + 1)
        target = self._root
        for step in reference.split("/")[1:]:
            target = obj(target.get(step))
        self._allowance -= len(compact(target))
        self._open_references.append(reference)
        written = self.write(target | siblings, depth + 1)
        self._open_references.pop()
        return written

    def _text(self, schema: Json, depth: int) -> str:
        if options := array(schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")):
            return self._combined(options, " & " if "allOf" in schema else " | ", depth)
        if values := [schema["const"]] if "const" in schema else array(schema.get("enum")):
            return " | ".join(map(spaced, values))
        named = {string(kind).lower() for kind in array(schema.get("type")) or [schema.get("type")]}
        kinds = [kind for kind in _TYPES if kind in named] or ["object" if "properties" in schema else "any"]
        if len(kinds) > 1 and not schema.keys() & {"properties", "additionalProperties", "items"}:
            # Each of several types becomes an option, with its own copy of the comments.
            return self._combined([schema | {"type": kind} for kind in kinds], " | ", depth)
        kinds += ["null"] if schema.get("nullable") and "null" not in kinds else []
        return " | ".join(self._named(kind, schema, depth) for kind in kinds)

    def _combined(self, options: list[Any], sign: str, depth: int) -> str:
        types = [self.write(option, depth) for option in options]
        if len(types) == 1:
            return types[0].above + types[0].text
        if all(option.plain for option in types):
            return sign.join(option.text for option in types)
        return "\n" + "".join(option.line(sign) for option in types)

    def _named(self, kind: str, schema: Json, depth: int) -> str:
        if kind == "array":
            item = self.write(schema.get("items"), depth)
            return f"{item.text}[]" if item.plain or self._indented else f"Array<\n{item.line()}>"
        return self._object(schema, depth) if kind == "object" else kind

    def _object(self, schema: Json, depth: int) -> str:
        required = set(map(string, array(schema.get("required"))))
        fields = {
            f"{name}{'' if name in required else '?'}:": self.write(value, depth)
            for name, value in obj(schema.get("properties")).items()
        }
        if others := schema.get("additionalProperties"):
            fields["[key: string]:"] = self.write(others, depth)
        if not fields:
            return "object"
        if not self._indented and all(field.plain for field in fields.values()):
            return "{ " + ", ".join(f"{label} {field.text}" for label, field in fields.items()) + " }"
        indent = "  " if self._indented and depth > 1 else ""
        lines = (
            field.line(indent + label + ("" if field.text.startswith("\n") else " "), ",")
            for label, field in fields.items()
        )
        return "{\n" + "".join(lines) + "}"


def _declaration(tool: Schema, comment: Callable[[str], str], indented: bool) -> str:
    parameters = _TypeWriter(tool.schema, comment, indented).write(tool.schema, 0)
    takes = "" if parameters.text in ("object", "any") else f"_: {parameters.above}{parameters.text}"
    return f"{comment(tool.description) if tool.description else ''}type {tool.name} = ({takes}) => any;\n\n"


def declaration(tool: Schema) -> str:
    """Return the declaration with each description as it was sent, so that it can be traced to its source."""
    return _declaration(tool, verbatim, indented=False)


def as_billed(tool: Schema, *, indented: bool) -> str:
    """Return the declaration as it is billed. `indented` is the layout of 2023, with a line a property."""
    return _declaration(tool, _line_by_line, indented)
