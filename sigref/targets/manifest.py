"""`*.target.yaml`: several targets as one implementation, or as a project's accuracy budget."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import fields, replace
from itertools import product
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field, StringConstraints, WithJsonSchema

from sigref.errors import make_unknown_name_error
from sigref.formats.registry import get_base_dtype_name, normalize_dtype_name
from sigref.functions.catalog import Catalog
from sigref.functions.operation import Quantization
from sigref.storage.documents import Document, DtypeNames, Model, Names, OneOrMany, Real, Scalar, Version
from sigref.targets.base import CALLING_CONVENTIONS, TargetSpec, list_gradient_functions
from sigref.targets.labels import TARGET_FILE_PATTERN


def _validate_calling_convention(name: str) -> str:
    if name not in CALLING_CONVENTIONS:
        raise make_unknown_name_error("value of `calls`", name, CALLING_CONVENTIONS)
    return name


CallingConvention = Annotated[
    str, AfterValidator(_validate_calling_convention), WithJsonSchema({"enum": list(CALLING_CONVENTIONS)})
]


class TargetEntry(Model):
    """One target, with the functions and types that it implements."""

    name: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)] | None = None
    """Distinguishes this kernel from others for the same function and type. FILE:NAME checks only this entry."""
    function: Annotated[Names, Field(min_length=1)]
    """Names, which may have parameters, or formulas. `all` selects every function that the target has."""
    dtype: DtypeNames = ["float32"]
    target: str
    """As on the command line. Paths are relative to this file."""
    calls: CallingConvention | None = None
    signature: str | None = None
    device: str | None = None
    grad: bool = False
    profile: str | None = None
    """Overrides the run's profile and --max-ulp."""
    max_ulp: Annotated[Real, Field(ge=0, le=2.0**100)] | None = None
    """Overrides the profile's tolerance."""
    low: Scalar | None = Field(None, alias="from")
    """The minimum input that the kernel may be given."""
    high: Scalar | None = Field(None, alias="to")
    """The maximum input that the kernel may be given."""
    input_scale: Real | None = None
    input_zero_point: int | None = None
    output_dtype: Annotated[str, AfterValidator(normalize_dtype_name)] | None = None
    output_scale: Real | None = None
    output_zero_point: int | None = None

    @property
    def is_standalone(self) -> bool:
        """Whether the entry is checked separately, in a report of its own."""
        return any(value is not None for value in (self.name, self.profile, self.max_ulp, self.low, self.high))

    def list_functions(self, catalog: Catalog) -> list[str]:
        """Return the canonical names of the entry's functions, or [] for `all`."""
        if self.function == ["all"]:
            return []
        return list(dict.fromkeys(catalog.get_function(text).name for text in self.function))

    def includes_operation(self, function: str, dtype: str, catalog: Catalog) -> bool:
        """Return True if the entry covers `function` in `dtype`. An empty string matches any."""
        names = self.list_functions(catalog)
        if self.grad:
            gradients = list_gradient_functions([catalog.get_function(name) for name in names])
            names += [gradient.name for gradient in gradients]
        if names and function not in ("", *names):
            return False
        return dtype in ("", *self.dtype, *map(get_base_dtype_name, self.dtype))

    def resolve_quantization(self, requested: Quantization) -> Quantization:
        """Return `requested`, with each field that this entry sets overridden."""
        overrides: dict[str, Any] = {field.name: getattr(self, field.name, None) for field in fields(Quantization)}
        return replace(requested, **{name: value for name, value in overrides.items() if value is not None})


class TargetFile(Model):
    """Several sigref targets as one implementation, or as a project's accuracy budget."""

    sigref: Version = "1"
    define: OneOrMany[str] = []
    """Files of definitions, as for --define. Paths are relative to this file."""
    targets: Annotated[OneOrMany[TargetEntry], Field(min_length=1)]


class Manifest:
    """A parsed target file. None of its targets is loaded."""

    def __init__(self, spec: TargetSpec) -> None:
        match = TARGET_FILE_PATTERN.fullmatch(str(spec))
        assert match
        spec.reject_other_options("a list of targets")
        self._file_name, self._selected_name = match.groups()
        self.document = Document(spec.directory / self._file_name)
        self.directory = self.document.path.parent
        contents = self.document.validate_model(TargetFile)
        self.entries = contents.targets
        self.definition_files = [self.directory / path for path in contents.define]

    @property
    def files(self) -> list[Path]:
        """Every path that the manifest may refer to. Some need not exist."""
        names = [
            name for entry in self.entries for name in (entry.target, entry.target.rpartition(":")[0], entry.profile)
        ]
        return [*self.definition_files, *(self.directory / name for name in names if name)]

    @property
    def functions(self) -> list[str]:
        """The function names and formulas of all entries, as written."""
        return [text for entry in self.entries for text in entry.function if text != "all"]

    def locate_invalid_entry(self, files: Sequence[str | PathLike[str]], texts: Sequence[str]) -> None:
        """Raise `UsageError` at the first entry whose functions cannot be added to a catalog of `files` and `texts`."""
        for index, entry in enumerate(self.entries):
            texts = [*texts, *(text for text in entry.function if text != "all")]
            with self.document.locate_errors("targets", index, "function"):
                Catalog.from_sources(files, texts)

    def group_entries(self, catalog: Catalog) -> dict[str | None, list[TargetEntry]]:
        """Return each standalone entry under its unique name, and all other entries under None.

        For FILE:NAME, only the entries with that name are included.
        """
        self._validate_entries(catalog)
        names = self._assign_unique_names(catalog)
        groups: dict[str | None, list[TargetEntry]] = {}
        for name, entry in zip(names, self.entries, strict=True):
            if self._selected_name is None or self._selected_name in (name, entry.name):
                groups.setdefault(name, []).append(entry)
        if not groups:
            error = make_unknown_name_error("entry", str(self._selected_name), filter(None, names))
            raise self.document.make_error((), str(error))
        return groups

    def get_selected_entries(self, catalog: Catalog) -> list[TargetEntry]:
        """Return the entry that FILE:NAME selects, or else all entries that are not standalone."""
        groups = self.group_entries(catalog)
        return groups.get(self._selected_name) or next(iter(groups.values()))

    def format_label(self, name: str | None) -> str:
        """Return the target string that selects the group `name` of `group_entries`."""
        return f"{self._file_name}:{name}" if name else self._file_name

    def resolve_profile(self, entry: TargetEntry) -> str:
        """Return the profile of `entry`: a built-in name, or a path relative to the working directory."""
        assert entry.profile
        return str(self.directory / entry.profile) if "." in entry.profile else entry.profile

    def _validate_entries(self, catalog: Catalog) -> None:
        """Reject nested target files, and two entries with the same name, function and type."""
        first_indices: dict[tuple[str | None, str, str], int] = {}
        for index, entry in enumerate(self.entries):
            if TARGET_FILE_PATTERN.fullmatch(entry.target):
                message = "one target file cannot name another. Copy its entries."
                raise self.document.make_error(("targets", index, "target"), message)
            for function, dtype in product(entry.list_functions(catalog), map(get_base_dtype_name, entry.dtype)):
                if first_indices.setdefault((entry.name, function, dtype), index) != index:
                    message = f"{function} {dtype} has a target already. Give each entry its own `name`, or keep one."
                    raise self.document.make_error(("targets", index), message)

    def _assign_unique_names(self, catalog: Catalog) -> list[str | None]:
        """Return the shortest unique prefix of `name/function/dtype` for each standalone entry, and None for others."""
        candidates = []
        for entry in self.entries:
            function = next(iter(entry.list_functions(catalog)), "all")
            components = [*filter(None, [entry.name]), function, entry.dtype[0]] if entry.is_standalone else []
            candidates.append(["/".join(components[:count]) for count in range(1, len(components) + 1)])
        use_counts = Counter(name for names in candidates for name in names)
        for index, names in enumerate(candidates):
            if names and use_counts[names[-1]] > 1:
                raise self.document.make_error(("targets", index), f"two entries are named {names[-1]}. Rename one.")
        return [next((name for name in names if use_counts[name] == 1), None) for names in candidates]
