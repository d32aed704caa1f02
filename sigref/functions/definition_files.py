"""The file format of definitions."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from sigref.errors import UsageError, make_unknown_name_error
from sigref.functions.definitions import Definition
from sigref.storage.documents import Document, Model, OneOrMany, Version

_LIST_KEYS = ("arguments", "terms", "soft_terms", "traits", "other_names")


def _normalize_entry(entry: Any) -> Any:
    """Return the YAML mapping `entry` with its shorthands expanded and its null values removed."""
    if not isinstance(entry, dict):
        raise UsageError("a function must hold `key: value` lines, such as `name:` and `formula:`.")
    keys = [field.name for field in fields(Definition)]
    for key in entry.keys() - keys:
        raise make_unknown_name_error("key", key, keys)
    entry = {key: [value] if key in _LIST_KEYS and isinstance(value, str) else value for key, value in entry.items()}
    if isinstance(limits := entry.get("limits"), list) and len(limits) == 2:
        entry["limits"] = dict(zip(("-inf", "inf"), limits, strict=True))
    return {key: value for key, value in entry.items() if value is not None}


class DefinitionFile(Model):
    """Functions for sigref to check."""

    sigref: Version = "1"
    functions: Annotated[OneOrMany[Annotated[Definition, BeforeValidator(_normalize_entry)]], Field(min_length=1)]


def read_definition_file(path: Path) -> tuple[Document, list[Definition]]:
    """Return the YAML document at `path`, for locating errors, and the definitions in it."""
    document = Document(path)
    return document, document.validate_model(DefinitionFile).functions
