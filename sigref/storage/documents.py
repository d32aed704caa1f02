"""Reads the YAML files that users write, keeping each scalar's text and line number.

YAML's implicit typing would lose −0, round decimals, and read `1e-6` as a string, so every scalar stays text
until a pydantic model gives it a type.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, WithJsonSchema

from sigref.errors import UsageError, make_unknown_name_error
from sigref.formats import literals
from sigref.formats.literals import split_names
from sigref.formats.registry import expand_dtype_group
from sigref.storage.files import read_bytes, shorten_path

MAX_BYTES = 8 * 2**20
MAX_DEPTH = 32
MAX_NODES = 1_000_000

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # PyYAML may be built without libyaml

KeyPath = Sequence[str | int]  # mapping keys and list indices, from the root to a node
COMMA_HINT = "Inside {…} or […], YAML splits at every comma: put the expression in quotes."


class Model(BaseModel):
    """The base of the models of YAML files: immutable, and unknown keys are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)


M = TypeVar("M", bound=Model)
T = TypeVar("T")


def _coerce_to_list(value: Any) -> Any:
    if isinstance(value, list):
        return value
    return [] if value is None else [value]


class _AllowSingleItem:
    """An annotation that makes a list's JSON Schema accept a bare item too."""

    @staticmethod
    def __get_pydantic_json_schema__(core_schema: Any, handler: Any) -> Any:
        array_schema = handler(core_schema)
        return {"anyOf": [array_schema, array_schema["items"]]}


def _parse_names(value: Any) -> Any:
    """Return the names in `value`, a list or a comma-separated string. Other types are left for pydantic to reject."""
    if isinstance(value, list) and all(isinstance(item, str) for item in value):
        return split_names(",".join(value)) if value else []  # YAML splits [f(a=1, b=2)] at the comma
    return split_names(value) if isinstance(value, str) else _coerce_to_list(value)


def _expand_dtype_groups(names: list[str]) -> list[str]:
    return list(dict.fromkeys(dtype for name in names for dtype in expand_dtype_group(name)))


def _parse_real(value: Any) -> Any:
    return literals.parse_float(value) if isinstance(value, str) else value


Version = Annotated[Literal["1"], WithJsonSchema({"enum": [1], "description": "The version of this format."})]
Scalar = Annotated[str, BeforeValidator(lambda value: value, json_schema_input_type=str | float)]
OneOrMany = Annotated[list[T], BeforeValidator(_coerce_to_list), _AllowSingleItem]
Names = Annotated[list[str], BeforeValidator(_parse_names, json_schema_input_type=list[str] | str)]
DtypeNames = Annotated[Names, Field(min_length=1), AfterValidator(_expand_dtype_groups)]
Real = Annotated[float, BeforeValidator(_parse_real, json_schema_input_type=float | str)]


@dataclass(slots=True)
class _Node:
    line: int
    value: Any  # as plain data
    children: dict[Any, "_Node"]  # by key or index
    node_count: int = 1  # of this subtree, with aliases expanded
    height: int = 1


class Document:
    """A parsed YAML file, which can report an error at the line of any node."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._anchors: dict[str, _Node] = {}
        self._node_count = 0
        contents = read_bytes(path, MAX_BYTES)
        try:
            self._root = self._parse_root(yaml.parse(contents, Loader=_LOADER))
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            if "flow" in str(error.context):
                hint = "Inside {…} or […], quote any text that contains a bracket."
            else:
                hint = "Use plain spaces (no tabs), and quote any text that contains ': ' or starts with a symbol."
            raise self._make_line_error(line, f"not valid YAML: {error.problem}. {hint}") from None
        except yaml.reader.ReaderError as error:
            line = contents.count(b"\n", 0, error.position) + 1
            raise self._make_line_error(line, f"{error.reason}. Save the file as UTF-8.") from None

    def get_line(self, key_path: KeyPath) -> int:
        """Return the line number of the node at `key_path`. Keys that do not exist are skipped."""
        node = self._root
        for key in key_path:
            node = node.children.get(key, node)
        return node.line

    def make_error(self, key_path: KeyPath, message: str) -> UsageError:
        """Return a UsageError with `message`, prefixed by the file name and the line of `key_path`."""
        return self._make_line_error(self.get_line(key_path), message)

    @contextmanager
    def locate_errors(self, *key_path: str | int) -> Iterator[None]:
        """Prefix any UsageError from the block with the file name and the line of `key_path`."""
        try:
            yield
        except UsageError as error:
            raise self.make_error(key_path, str(error)) from None

    def validate_model(self, model: type[M], context: Any = None) -> M:
        """Return the document as an instance of `model`, whose validators receive `context` as `info.context`."""
        try:
            return model.model_validate(self._root.value, context=context)
        except ValidationError as validation_error:
            # A misspelt key is reported both as unknown and as missing. The former is more useful.
            error = min(validation_error.errors(), key=lambda details: details["type"] != "extra_forbidden")
            raise self.make_error(error["loc"], _describe_validation_error(model, error)) from None

    def _make_line_error(self, line: int, message: str) -> UsageError:
        return UsageError(f"{shorten_path(self.path)}:{line}: {message}")

    def _parse_root(self, events: Iterator[Any]) -> _Node:
        """Return the root of the only non-empty YAML document in `events`."""
        roots = [
            self._parse_node(next(events), events, depth=1)
            for event in events
            if isinstance(event, yaml.DocumentStartEvent)
        ]
        roots = [root for root in roots if root.value is not None]
        if len(roots) > 1:
            raise self._make_line_error(roots[1].line, "a second YAML document starts here. Give it a file of its own.")
        if not roots:
            raise self._make_line_error(1, "the file is empty.")
        return roots[0]

    def _parse_node(self, event: Any, events: Iterator[Any], depth: int) -> _Node:
        """Return the node that `event` starts, consuming its children from `events`."""
        line = event.start_mark.line + 1
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise self._make_line_error(
                    line, f"the alias *{event.anchor} needs a finished anchor &{event.anchor} above it."
                )
            node = self._anchors[event.anchor or ""]
            self._enforce_limits(line, node.node_count, depth + node.height - 1)
            return node
        if event.tag and event.tag.rpartition(":")[2] not in ("str", "int", "float", "bool", "seq", "map"):
            raise self._make_line_error(
                line, f"the tag {event.tag} is not allowed: this file is plain data. Remove it."
            )
        self._enforce_limits(line, 1, depth)
        if isinstance(event, yaml.ScalarEvent):
            is_null = not event.style and event.value in ("", "~", "null", "Null", "NULL")
            node = _Node(line, None if is_null else event.value, {})
        else:
            items = []
            while not isinstance(child_event := next(events), yaml.CollectionEndEvent):
                items.append(self._parse_node(child_event, events, depth + 1))
            if isinstance(event, yaml.MappingStartEvent):
                children = self._build_mapping(items, is_flow_style=bool(event.flow_style))
                node = _Node(line, {key: child.value for key, child in children.items()}, children)
            else:
                node = _Node(line, [item.value for item in items], dict(enumerate(items)))
            node.node_count += sum(item.node_count for item in items)
            node.height += max((item.height for item in items), default=0)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _enforce_limits(self, line: int, added_node_count: int, depth: int) -> None:
        """Count `added_node_count` more nodes, and raise UsageError if the total or `depth` exceeds its limit."""
        self._node_count += added_node_count
        if depth > MAX_DEPTH:
            raise self._make_line_error(line, f"nesting exceeds the limit of {MAX_DEPTH} levels. Flatten it.")
        if self._node_count > MAX_NODES:
            raise self._make_line_error(
                line, f"with aliases expanded, the file exceeds the limit of {MAX_NODES:,} nodes. Split it."
            )

    def _build_mapping(self, items: list[_Node], is_flow_style: bool) -> dict[Any, _Node]:
        """Return the children of a mapping whose keys and values alternate in `items`, with `<<` merges applied."""
        merged: dict[Any, _Node] = {}
        explicit: dict[Any, _Node] = {}
        for key, value in zip(items[::2], items[1::2], strict=True):
            if not isinstance(key.value, str):
                raise self._make_line_error(key.line, "a key must be a name.")
            if is_flow_style and key.value.count(")") > key.value.count("("):
                raise self._make_line_error(key.line, f"{key.value!r} is the end of an expression. {COMMA_HINT}")
            if key.value in explicit:
                previous = explicit[key.value]
                if previous.children or value.children:
                    hint = f"Write `{key.value}:` once, with the entries of both under it."
                else:
                    hint = "Keep one or, where the key takes a list, write both values in one."
                raise self._make_line_error(key.line, f"the key {key.value!r} is also on line {previous.line}. {hint}")
            if key.value != "<<":
                explicit[key.value] = _Node(key.line, value.value, value.children)
                continue
            for source in value.children.values() if isinstance(value.value, list) else [value]:
                if not isinstance(source.value, dict):
                    raise self._make_line_error(key.line, "only a mapping can be merged with <<.")
                merged |= {name: child for name, child in source.children.items() if name not in merged}
        return merged | explicit


def _describe_validation_error(model: type[Model], error: Any) -> str:
    """Return a message for `error`, one of the errors from pydantic's validation against `model`."""
    key = next((key for key in reversed(error["loc"]) if isinstance(key, str) and key.isidentifier()), "the file")
    match error["type"]:
        case "extra_forbidden":
            schema = model.model_json_schema()
            subschemas = list(schema.get("$defs", {}).values()) if len(error["loc"]) > 1 else [schema]
            known_keys = dict.fromkeys(name for subschema in subschemas for name in subschema.get("properties", ()))
            return str(make_unknown_name_error("key", error["loc"][-1], (name for name in known_keys if name != key)))
        case "missing":
            return f"the key {key!r} is missing. Add it."
        case "literal_error" if key == "sigref":
            return (
                f"this sigref reads version 1 of the format, not {error['input']}. "
                "Upgrade sigref, or write `sigref: 1`."
            )
        case "value_error":
            return str(error["ctx"]["error"])
        case "too_short":
            return f"{key} is empty. Give it at least one entry."
        case "model_type" | "dict_type":
            return f"{key} must hold `key: value` lines."
        case "string_type":
            actual = "empty" if error["input"] is None else "a list or a mapping"
            return f"{key} must hold a single value, but is {actual}. If it is text with ': ' in it, quote it."
    return f"{key}: {error['msg'][0].lower()}{error['msg'][1:]}."
