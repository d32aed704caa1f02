"""sigref's options as pytest's flags and ini keys."""

import keyword
import re
import shlex
from argparse import Namespace
from pathlib import Path
from typing import Any

import pytest

from sigref.config.options import Option, ValueKind, list_command_options

# pytest has its own -k and -n.
OPTIONS = [option for option in list_command_options("check") if option.name not in ("keyword", "jobs")]
OUTPUT_OPTIONS = ("json", "junit", "html")
PATH_OPTIONS = ("define", "specs", "known_failures", "write_known_failures", "profile", *OUTPUT_OPTIONS)
# With any of these options, pytest runs no test.
DRY_RUN_OPTIONS = ("collectonly", "setuponly", "setupplan", "showfixtures", "show_fixtures_per_test", "help", "markers")
FUNCTION_NAME_PATTERN = r"[A-Za-z_][\w-]*(?:\([^()]*=[^()]*\))?"


def add_options(parser: pytest.Parser) -> None:
    """Add to `parser` a flag and an ini key for the targets, and for each option of `sigref check`."""
    group = parser.getgroup("sigref", "activation function conformance")
    target_help = "Add the built-in specs to this run, and check TARGET. Write it as --sigref=TARGET. Repeatable."
    group.addoption("--sigref", action="append", metavar="TARGET", help=target_help)
    parser.addini("sigref", "As --sigref, with one target on each line.", "linelist", default=None)
    for option in OPTIONS:
        flag = f"--sigref-{option.flag[2:]}"
        if option.value_kind is ValueKind.FLAG:
            group.addoption(flag, action="store_true", default=None, help=option.help)
        else:
            action = "append" if option.value_kind is ValueKind.TEXTS else "store"
            group.addoption(flag, action=action, metavar=option.metavar, help=option.help)
        ini_type: Any = {ValueKind.FLAG: "bool", ValueKind.TEXTS: "args"}.get(option.value_kind, "string")
        if option.name == "function":  # a formula contains spaces
            ini_type = "linelist"
        parser.addini(_get_ini_key(option), f"As {flag}.", ini_type, default=None)


def _get_ini_key(option: Option) -> str:
    """Return the ini key of `option`, which is also its flag's attribute in the parsed arguments."""
    return f"sigref_{option.flag[2:].replace('-', '_')}"


class Configuration:
    """sigref's targets and options, from the flags in `arguments` and the ini file of `config`.

    A flag overrides its ini key. The paths in an ini file are relative to that file.
    """

    def __init__(self, config: pytest.Config, arguments: Namespace) -> None:
        self._config = config
        self._ini_directory = config.inipath.parent if config.inipath else config.rootpath
        self.errors: list[str] = []  # raised only after the earlier result files have been invalidated
        self.runs_tests = not any(getattr(arguments, name, False) for name in DRY_RUN_OPTIONS)

        flag_values = {option.name: getattr(arguments, _get_ini_key(option), None) for option in OPTIONS}
        self.flags = {name: value for name, value in flag_values.items() if value is not None}
        self.options = {option.name: self._parse_ini_option(option) for option in OPTIONS} | self.flags

        ini_lines = [line for item in self._read_ini("sigref", ValueKind.TEXTS) or [] for line in item.splitlines()]
        flag_targets = getattr(arguments, "sigref", None)
        self.has_target_flags = bool(flag_targets)
        self.targets: list[str] = flag_targets or [line.strip() for line in ini_lines if line.strip()]
        self.target_directory = Path() if self.has_target_flags else self._ini_directory

    @property
    def writes_results(self) -> bool:
        """Whether any option names a result file."""
        return any(self.options[name] for name in OUTPUT_OPTIONS)

    def _read_ini(self, key: str, value_kind: ValueKind) -> Any:
        """Return the value of the ini key `key`: a bool for a flag, a list if it is repeatable, or else a string."""
        try:
            value = self._config.getini(key)
        except (TypeError, ValueError, pytest.UsageError) as error:
            # pytest 9 rejects a native TOML value unless it has the one type that the key was declared with.
            value = _read_native_toml(self._config.inipath).get(key)
            if value is None or value_kind is ValueKind.FLAG:
                self.errors.append(f"{key}: {error}")
                return None
        if value is None or value_kind is ValueKind.FLAG:
            return value
        items = value if isinstance(value, list) and value_kind is ValueKind.TEXTS else [value]
        if any(type(item) not in (str, int) for item in items):
            expected = "a string or a list of strings" if value_kind is ValueKind.TEXTS else "a string or a number"
            self.errors.append(f"{self._config.inipath}: {key} must be {expected}, not {value!r}.")
            return None
        return [str(item) for item in items if item != ""] if value_kind is ValueKind.TEXTS else str(value)

    def _parse_ini_option(self, option: Option) -> Any:
        """Return the ini value of `option`, with its functions split and its paths resolved, or None if it is unset."""
        value = self._read_ini(_get_ini_key(option), option.value_kind)
        if value in (None, "", []):
            return None
        if option.name == "function":
            return [name for text in value for line in text.splitlines() for name in _split_functions(line.strip())]
        if option.name not in PATH_OPTIONS or (option.name == "profile" and "." not in value):
            return value
        if isinstance(value, list):
            return [self._ini_directory / path for path in value]
        return self._ini_directory / value


def _read_native_toml(path: Path | None) -> dict[str, Any]:
    """Return pytest's table in the TOML file `path`. A float is returned as its text, so that it is rounded once."""
    if path is None or path.suffix != ".toml":
        return {}
    import tomllib

    document = tomllib.loads(path.read_text("utf-8"), parse_float=lambda text: text.replace("_", ""))
    parent = document if path.name in ("pytest.toml", ".pytest.toml") else document.get("tool", {})
    return dict(parent.get("pytest", {}))


def _split_functions(line: str) -> list[str]:
    """Split `line` into quoted formulas, or into names with optional parameters. Any other line is one formula."""
    if line.count('"') % 2 == line.count("'") % 2 == 0 and {'"', "'"} & set(line):
        return shlex.split(line)
    names = re.findall(FUNCTION_NAME_PATTERN, line)
    has_only_names = not re.sub(FUNCTION_NAME_PATTERN, "", line).replace(",", "").strip()
    return names if has_only_names and not any(map(keyword.iskeyword, names)) else [line]


def invalidate_results(config: pytest.Config, arguments: Namespace) -> None:
    """Invalidate the earlier result files that this session will overwrite, unless it runs no test."""
    configuration = Configuration(config, arguments)
    if configuration.writes_results and configuration.runs_tests:
        from sigref.report import invalidation

        invalidation.invalidate_results(configuration.options, configuration.targets)
