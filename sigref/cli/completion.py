"""Shell completion for the values of arguments and options. click completes commands and option names itself."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING

import click

from sigref.config.options import Option

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

Completer = Callable[[click.Context, click.Parameter, str], list["CompletionItem"]]


def get_completer(option: Option) -> Completer | None:
    """Return the function that completes the value of `option`, or None if any text may be its value."""
    completer_by_option = {"function": complete_function, "profile": complete_profile}
    if option.name in completer_by_option:
        return completer_by_option[option.name]
    if option.metavar == "TYPE":
        return complete_dtype
    if option.name == "effort":
        return click.Choice(option.metavar.split("|")).shell_complete
    return complete_path if option.metavar in ("FILE", "PATH", "RESULT.json") else None


def complete_path(context: click.Context, parameter: click.Parameter, prefix: str) -> list["CompletionItem"]:
    """Ask the shell to complete `prefix` as a path."""
    return click.Path().shell_complete(context, parameter, prefix)


def complete_target(context: click.Context, parameter: click.Parameter, prefix: str) -> list["CompletionItem"]:
    """Complete `prefix` as a path if a file in the working directory starts with it, or else as a preset."""
    from pathlib import Path

    from sigref.targets import PRESETS

    has_file = any(path.name.startswith(prefix) for path in Path().iterdir())
    return _match_names(() if has_file else PRESETS, prefix) or complete_path(context, parameter, prefix)


def complete_profile(context: click.Context, parameter: click.Parameter, prefix: str) -> list["CompletionItem"]:
    """Complete `prefix` as a built-in profile, or else as a path."""
    from sigref.profiles.loader import list_builtin_profiles

    return _match_names(list_builtin_profiles(), prefix) or complete_path(context, parameter, prefix)


def complete_function(_context: click.Context, _parameter: click.Parameter, prefix: str) -> list["CompletionItem"]:
    """Complete `prefix` as a built-in function."""
    from sigref.functions.catalog import Catalog

    return _match_names((function.name for function in Catalog.from_sources([], []).listed_functions), prefix)


def complete_dtype(_context: click.Context, _parameter: click.Parameter, prefix: str) -> list["CompletionItem"]:
    """Complete `prefix` as a floating-point type."""
    from sigref.formats.registry import ALL_FLOATS

    return _match_names(ALL_FLOATS, prefix)


def _match_names(names: Iterable[str], prefix: str) -> list["CompletionItem"]:
    from click.shell_completion import CompletionItem

    return [CompletionItem(name) for name in names if name.startswith(prefix)]
