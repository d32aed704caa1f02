"""Maps dataclasses to the keys of a JSON file. The writer, the reader and the JSON Schema share each declaration."""

import json
from collections.abc import Iterable
from dataclasses import fields
from functools import partial
from typing import Any, get_type_hints

_attributes_by_type: dict[type, dict[str, str]] = {}


def declare_record(record_type: Any, keys: str, *, unstored: Iterable[str] = ()) -> None:
    """Declare how the dataclass `record_type` is stored.

    `keys` lists the file's keys in order, separated by whitespace. Write `key=attribute` where the two names differ.
    A key whose attribute is a property is written and not read. `unstored` names the fields that have no key.
    Raise TypeError unless the declaration and the fields match, so that renaming a field cannot change a file.
    """
    attributes = {token.partition("=")[0]: token.rpartition("=")[2] for token in keys.split()}
    computed = {key: name for key, name in attributes.items() if isinstance(getattr(record_type, name, None), property)}
    aliases = {name: key for key, name in attributes.items() if key not in computed}
    aliases |= {name: f"unstored {name}" for name in unstored}
    if mismatched := aliases.keys() ^ {field.name for field in fields(record_type)}:
        raise TypeError(
            f"The fields of {record_type.__name__} and its file schema differ in {sorted(mismatched)}. "
            "Declare a renamed field as `key=attribute`."
        )
    _attributes_by_type[record_type] = attributes
    # Equivalent to `pydantic.with_config`, without the import.
    record_type.__pydantic_config__ = {
        "alias_generator": lambda name: aliases.get(name, name),  # the types of unstored fields inherit it
        "json_schema_extra": partial(_select_properties, record_type, computed),
    }


def encode_record(record: Any) -> Any:
    """Return the stored form of `record`, one level deep. Raise TypeError if its type is not declared."""
    if isinstance(record, TextRecord):
        return str(record)
    if (attributes := _attributes_by_type.get(type(record))) is None:
        raise TypeError(f"{type(record).__name__} has no file schema.")
    return {key: getattr(record, name) for key, name in attributes.items()}


def dump_json(data: Any, indent: int | None = None) -> str:
    """Return `data`, which may contain declared records, as JSON."""
    return json.dumps(data, default=encode_record, allow_nan=False, indent=indent)


class TextRecord:
    """A record that files store as one string. A subclass defines `__str__` and its inverse, `from_text`."""

    @classmethod
    def from_text(cls, text: str) -> "TextRecord":
        """Parse the stored string `text`."""
        raise NotImplementedError

    @classmethod
    def __get_pydantic_core_schema__(cls, source: Any, handler: Any) -> Any:
        from pydantic import AfterValidator

        return AfterValidator(cls.from_text).__get_pydantic_core_schema__(str, handler)


def _select_properties(record_type: type, computed: dict[str, str], schema: dict[str, Any]) -> None:
    """Give the JSON Schema `schema` exactly the keys of `record_type`, including the `computed` ones."""
    from pydantic import TypeAdapter

    properties = schema["properties"]
    for key, name in computed.items():
        properties[key] = TypeAdapter(get_type_hints(getattr(record_type, name).fget)["return"]).json_schema()
    schema["properties"] = {key: properties[key] for key in _attributes_by_type[record_type]}
