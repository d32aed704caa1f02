"""The validated options of one run, and the objects that they resolve to."""

import os
import shlex
from collections.abc import Callable, Mapping
from dataclasses import fields
from functools import cached_property
from itertools import combinations
from pathlib import Path
from typing import Any

from sigref.config.options import Command, Option, Options, ValueKind, list_command_options
from sigref.errors import UsageError, make_unknown_name_error
from sigref.formats import literals
from sigref.formats.bounds import Bounds
from sigref.formats.registry import get_base_dtype_name, normalize_dtype_name
from sigref.functions.catalog import NAMED_FORMULA, Catalog
from sigref.functions.operation import Quantization
from sigref.isolation.invoker import TargetRequest
from sigref.profiles.loader import load_profile_set
from sigref.profiles.model import ProfileSet
from sigref.results.provenance import Provenance
from sigref.results.run_report import Report, RunRequest
from sigref.storage.cache import get_size_limit
from sigref.system import count_cpus
from sigref.targets.base import TargetSpec

TargetSource = str | os.PathLike[str] | Callable[..., Any]
OPTION_RANGES = {
    "seed": (0, 2**63 - 1),
    "jobs": (1, 1024),
    "samples": (1, 2**40),
    "timeout": (0.001, 1e9),
    "slack": (0, 2**100),
}
INPUT_FILE_OPTIONS = ("define", "profile", "known_failures", "baseline")


class Settings(Options):
    """The options of `command` for one target. `raw_options` has text or Python values; None means not given."""

    def __init__(
        self,
        command: Command,
        raw_options: Mapping[str, Any],
        target: TargetSource = "reference",
        directory: Path = Path(),
    ) -> None:
        options = {option.name: option for option in list_command_options(command)}
        for name in raw_options.keys() - options.keys():
            raise make_unknown_name_error("option", name, options)
        values = {
            name: _parse_option_value(options[name], value) for name, value in raw_options.items() if value is not None
        }
        self.explicit_options = {name: value for name, value in values.items() if value != ()}
        super().__init__(**self.explicit_options)
        self.jobs = self.jobs or count_cpus()
        get_size_limit()  # rejects an invalid value now, and not in the middle of a target's call
        self.command = command
        self.target = target if callable(target) else os.fspath(target)
        self.directory = directory  # that the target's paths are relative to
        self.original_target = self.target  # as the user named it: for a manifest entry, the manifest
        self.has_sibling_reports = False  # the run has several report targets
        self.manifest_files: list[Path] = []  # the files that the target's manifest names

    def for_target(self, target: TargetSource, **overrides: Any) -> "Settings":
        """Return a copy of these settings for `target`, with the options in `overrides` replaced."""
        other = Settings(self.command, self.explicit_options | overrides, target, self.directory)
        if "catalog" in vars(self):
            other.catalog = self.catalog
        return other

    @cached_property
    def catalog(self) -> Catalog:
        """The functions that the run knows. `expand_targets` adds those of manifests."""
        return Catalog.from_sources(*self.definitions)

    @property
    def definitions(self) -> tuple[list[str], list[str]]:
        """The definition files, and the source text of the functions in `--define` and `--function`."""
        formulas = [text for text in self.define if NAMED_FORMULA.match(text) and not os.path.exists(text)]  # noqa: PTH110
        files = [text for text in self.define if text not in formulas]
        return files, [*formulas, *_split_all_names(self.function)]

    @cached_property
    def functions(self) -> tuple[str, ...]:
        """The canonical names of the functions in `--function`, without duplicates."""
        return tuple(dict.fromkeys(self.catalog.get_function(text).name for text in _split_all_names(self.function)))

    @cached_property
    def dtypes(self) -> tuple[str, ...]:
        """The canonical names of the types in `--dtype`. No two may have the same base type."""
        names = tuple(dict.fromkeys(map(normalize_dtype_name, _split_all_names(self.dtype))))
        for a, b in combinations(names, 2):
            if (base_name := get_base_dtype_name(a)) == get_base_dtype_name(b):
                raise UsageError(f"{a} and {b} are both {base_name}, so one report cannot hold both. Run each alone.")
        return names

    @property
    def bounds(self) -> Bounds:
        """The input range, from `--from` and `--to`."""
        return Bounds(self.low, self.high)

    @cached_property
    def request(self) -> TargetRequest:
        """What a worker needs to load the target."""
        target = TargetSpec(
            self.target, self.calls, self.signature, self.device, self.grad, self.directory, self.catalog
        )
        return TargetRequest(target, self.functions, self.dtypes, self.low, self.high)

    @cached_property
    def profile_set(self) -> ProfileSet:
        """The selected profile, with `--max-ulp` applied, and the accuracy tiers."""
        return load_profile_set(self.profile, self.max_ulp, self.catalog)

    @property
    def quantization(self) -> Quantization:
        """The output type, and the scales and zero points."""
        return Quantization(**{field.name: getattr(self, field.name) for field in fields(Quantization)})

    @property
    def input_paths(self) -> list[Path]:
        """The files that the options name for reading. No output may replace one."""
        values = (self.explicit_options.get(name, ()) for name in INPUT_FILE_OPTIONS)
        paths = [Path(item) for value in values for item in (value if isinstance(value, tuple) else [value])]
        paths += [path for root in map(Path, self.specs) for path in (root, *root.rglob("*.sigref.y*ml"))]
        if isinstance(self.target, str):
            paths += [self.directory / self.target, self.directory / self.target.rpartition(":")[0]]
        return paths + self.manifest_files

    def make_report(self, provenance: Provenance | None = None) -> Report:
        """Return an empty report of this run, with this machine's details added to `provenance`."""
        selection = f"-k {self.keyword!r}" if self.keyword else None
        return Report(
            target=str(self.request.target),
            profile=self.profile_set.profile.name,
            command=self.command,
            max_ulp=self.max_ulp,
            seed=self.seed,
            asked=RunRequest(list(self.functions), list(self.dtypes), self.low, self.high, selection),
            rerun=self._build_command(),
            provenance=(provenance or Provenance()).with_host_details(),
        )

    def _build_command(self) -> str | None:
        """Return the shell command that repeats this run, from the table of options; None for a callable target."""
        if callable(self.target):
            return None
        target = self.target
        needs_cd = self.directory.resolve() != Path.cwd().resolve()  # an ini file's targets are relative to that file
        if needs_cd and any(os.path.isfile(self.directory / name) for name in (target, target.rpartition(":")[0])):  # noqa: PTH113
            target = str(self.directory / target)
            needs_cd = False
        arguments = ["sigref", self.command, target]
        for option in list_command_options(self.command):
            value = self.explicit_options.get(option.name, option.default)
            if not option.in_rerun or value == option.default:
                continue
            for item in value if isinstance(value, tuple) else [value]:
                arguments.append(option.flag)
                if option.value_kind is not ValueKind.FLAG:
                    is_path = option.name in (*INPUT_FILE_OPTIONS, "specs") and os.path.exists(item)  # noqa: PTH110
                    arguments.append(str(Path(item).absolute() if needs_cd and is_path else item))
        # A rerun names its function by itself, so it needs the formula that the name stands for.
        for text in _split_all_names(self.function):
            if NAMED_FORMULA.match(text):
                arguments += ["--define", text]
        prefix = f"cd {shlex.quote(str(self.directory))} && " if needs_cd else ""
        return prefix + shlex.join(arguments)

    def make_skipped_report(self, reason: str) -> Report:
        """Return the report of a target that was not checked at all, with `reason` as its only gap."""
        return Report(
            target=str(TargetSpec(self.target)), profile=self.profile, command=self.command, gaps=[reason]
        ).with_verdict()


def _split_all_names(texts: tuple[str, ...]) -> list[str]:
    """Return the names in `texts`, each of which may be a comma-separated list."""
    return [name for text in texts for name in literals.split_names(text)]


def _parse_text(option: Option, raw_value: Any) -> str:
    """Return `raw_value` as the text of `option`. A dtype object becomes its name. Only -k may be empty."""
    if isinstance(raw_value, str):
        if not raw_value.strip() and option.name != "keyword":
            raise UsageError(f"{option.flag} is empty. If it comes from a variable, check that the variable is set.")
    elif option.name.endswith("dtype"):
        return normalize_dtype_name(raw_value)
    return str(raw_value)


def _parse_option_value(option: Option, raw_value: Any) -> Any:
    """Convert `raw_value`, text or a Python value, to the type of `option`, and validate its range."""
    if option.value_kind is ValueKind.FLAG:
        return bool(raw_value)
    if option.value_kind is ValueKind.TEXTS:
        items = raw_value if isinstance(raw_value, list | tuple) else [raw_value]
        return tuple(_parse_text(option, item) for item in items)
    if option.value_kind is ValueKind.TEXT or (option.name, raw_value) == ("samples", "all"):
        return _parse_text(option, raw_value)
    parse_number = literals.parse_integer if option.value_kind is ValueKind.INTEGER else literals.parse_float
    try:
        value = parse_number(str(raw_value))
    except UsageError as error:
        raise UsageError(f"{option.flag}: {error}") from None
    minimum, maximum = OPTION_RANGES.get(option.name, (value, value))
    if not minimum <= value <= maximum:
        raise UsageError(f"{option.flag} must be from {minimum:,} to {maximum:,}, not {raw_value}.")
    return value
