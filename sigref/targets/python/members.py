"""Discovery of the functions that a Python module defines, by their names."""

import ast
import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

from sigref.functions.catalog import ALIASES, Catalog, Function
from sigref.targets.dependencies import is_user_file
from sigref.targets.names import NameMatch, describe_inference, match_function_name


@dataclass(frozen=True)
class Member:
    """A callable of the target, and the function that it is assumed to compute."""

    name: str
    code: Callable[..., Any]
    function: Function
    is_certain: bool = True  # False for a class, and for a name with a qualifier such as `fast_tanh`
    has_unknown_qualifier: bool = False  # as in `hard_mish` and `plot_sigmoid`


CandidatesByEntry = dict[str, list[Member]]  # an entry is a function's bare name or alias


def find_members(
    module: ModuleType, requested_functions: Sequence[Function], catalog: Catalog
) -> tuple[dict[str, Member], list[str]]:
    """Return the member of `module` to check for each entry, and notes on the names that were inferred or skipped."""
    is_library = _is_library_module(module)
    candidates_by_entry, unconfirmed_by_entry, helper_names = _collect_candidates(module, requested_functions, catalog)
    defines_any = any(
        member.name not in helper_names for candidates in candidates_by_entry.values() for member in candidates
    )
    aliased_entries = {ALIASES[entry] for entry in candidates_by_entry if entry in ALIASES}
    selected = {}
    notes = []
    for entry, candidates in candidates_by_entry.items():
        non_helpers = [member for member in candidates if member.name not in helper_names]
        if entry in aliased_entries:  # `forward` takes precedence over an imported sigmoid, or over `fast_sigmoid`
            candidates = [member for member in non_helpers if member.is_certain]
        elif non_helpers or (defines_any and not requested_functions):
            candidates = non_helpers
        if not candidates:
            continue
        best, *others = sorted(candidates, key=lambda member: (member.name != entry, not member.is_certain))
        selected[entry] = best
        if not best.is_certain:
            notes.append(describe_inference(best.name, entry))
        other_names = ", ".join(member.name for member in others if member.code is not best.code)
        if other_names and not is_library:
            notes.append(
                f"{best.name} was checked as {entry}, and not {other_names}. Name each as a target to check it."
            )
    skipped_names = [candidates[0].name for entry, candidates in candidates_by_entry.items() if entry not in selected]
    if skipped_names:
        notes.append(f"These were assumed to be helpers, and not checked: {', '.join(skipped_names)}.")
    for entry, candidates in unconfirmed_by_entry.items():
        if requested_functions and entry not in selected and entry not in aliased_entries and len(candidates) == 1:
            selected[entry] = candidates.pop()  # its outputs must confirm that it computes this function
            notes.append(describe_inference(selected[entry].name, entry))
    unconfirmed_names = sorted(member.name for candidates in unconfirmed_by_entry.values() for member in candidates)
    if unconfirmed_names:
        notes.append(
            f"Not checked, because an unknown qualifier makes each another function: {', '.join(unconfirmed_names)}. "
            "To check one, name it as the target, with --function."
        )
    return selected, notes


def _collect_candidates(
    module: ModuleType, requested_functions: Sequence[Function], catalog: Catalog
) -> tuple[CandidatesByEntry, CandidatesByEntry, set[str]]:
    """Return the callables of `module` that are named after a function, and the names of its internal helpers.

    The first mapping has the callables without an unknown qualifier, and the second has those with one.
    """
    requested_names = {
        name for function in requested_functions for name in (function.bare_name, function.base.bare_name)
    }
    nodes = _parse_module(module)
    used_names = {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
    helper_names = _find_internal_imports(module, nodes, used_names)
    is_library = _is_library_module(module)
    candidates: CandidatesByEntry = {}
    unconfirmed_candidates: CandidatesByEntry = {}
    for name in dir(module):
        if name.startswith("_"):
            continue
        match = (
            NameMatch(catalog.get_function(name), is_exact=True)
            if name in ALIASES
            else match_function_name(name, catalog)
        )
        if not match or (is_library and not match.is_exact):
            continue
        code = getattr(module, name, None)
        if not callable(code):
            continue
        entry = name if name in ALIASES else match.function.bare_name
        if not match.is_exact and name in used_names:  # such as safe_exp
            helper_names.add(name)
        if not requested_functions or match.function.bare_name in requested_names:
            is_certain = name == entry or (match.is_exact and not isinstance(code, type))
            member = Member(name, code, match.function, is_certain, has_unknown_qualifier=match.has_unknown_qualifier)
            group = unconfirmed_candidates if match.has_unknown_qualifier else candidates
            group.setdefault(entry, []).append(member)
    return candidates, unconfirmed_candidates, helper_names


def _is_library_module(module: ModuleType) -> bool:
    return not is_user_file(Path(getattr(module, "__file__", None) or sys.executable))


def _parse_module(module: ModuleType) -> list[ast.AST]:
    """Return all syntax nodes of `module`, or [] if it has no source."""
    try:
        return list(ast.walk(ast.parse(inspect.getsource(module))))
    except (OSError, TypeError, SyntaxError):
        return []


def _find_internal_imports(module: ModuleType, nodes: list[ast.AST], used_names: set[str]) -> set[str]:
    """Return the names that `module` imports for its own use. An unused import from user code is a re-export."""
    imported_names = {
        name for name, is_third_party in _iterate_imports(module, nodes) if is_third_party or name in used_names
    }
    top_level_nodes = [node for node in nodes if not getattr(node, "col_offset", 1)]
    defined_names = {node.name for node in top_level_nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    defined_names |= {
        node.id for node in top_level_nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)
    }
    return imported_names - defined_names - set(getattr(module, "__all__", ()))


def _iterate_imports(module: ModuleType, nodes: list[ast.AST]) -> Iterator[tuple[str, bool]]:
    """Yield each name that a `from` statement binds in `module`, and whether it comes from a third-party library."""
    for node in nodes:
        if not isinstance(node, ast.ImportFrom) or (node.level and not module.__package__):
            continue
        source_name = resolve_name("." * node.level + (node.module or ""), module.__package__)
        source_module = sys.modules.get(source_name)
        if not source_module:
            continue
        is_same_package = source_name.partition(".")[0] == module.__name__.partition(".")[0]
        is_third_party = not is_same_package and _is_library_module(source_module)
        for alias in node.names:
            for name in vars(source_module) if alias.name == "*" else [alias.name]:
                # The default `node` is a sentinel for an unbound name.
                if vars(module).get(alias.asname or name, node) is getattr(source_module, name, None):
                    yield alias.asname or name, is_third_party
