"""The catalog of functions that a run can name: the built-in ones and the user-defined ones."""

import ast
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from decimal import Decimal
from fractions import Fraction
from functools import cache, cached_property, lru_cache, partial
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from sigref.errors import UsageError, make_unknown_name_error
from sigref.expressions.evaluation import evaluate_constant
from sigref.expressions.graph import Formula, X, Y, substitute_nodes
from sigref.expressions.parser import MIN_MAX_SIGNS, PRIMITIVES, Parser, Term
from sigref.expressions.syntax import Syntax
from sigref.formats.literals import to_float
from sigref.functions import declarations
from sigref.functions.declarations import ErrorLocator
from sigref.functions.definitions import Definition, Derivation, Pairing, Trait
from sigref.functions.function import UNIT_INTERVAL, ExplicitParameters, Function
from sigref.storage.cache import get_or_build, hash_files, hash_packages
from sigref.storage.files import SPECS_DIRECTORY

__all__ = ["ALIASES", "BUILT_IN", "FUNCTIONS", "UNIT_INTERVAL", "Catalog", "Derivation", "Function", "Pairing", "Trait"]

ALIASES = {"forward": "sigmoid", "forward_batch": "sigmoid"}  # the core scenarios' names for it
MAX_USER_DEFINITIONS = 1_000
MAX_DERIVATION_DEPTH = 3
_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_]{0,79}")
NAMED_FORMULA = re.compile(r"\s*(\w+)\s*(?:\(\s*x\s*\)\s*)?=(?!=)(.*)", re.DOTALL)
_NAME_WITH_PARAMETERS = re.compile(r"([\w-]+)\s*\(\s*(?:\w+\s*=(?!=).*)?\)", re.DOTALL)
_DERIVED_NAME = re.compile(rf"(.+)_({'|'.join(Derivation)})", re.DOTALL)
_DERIVED_FORMULA = re.compile(rf"\(.*\)(?:_(?:{'|'.join(Derivation)}))+", re.DOTALL)


@cache
def _load_built_in_definitions() -> list[Definition]:
    """Return the built-in definitions. They are cached as JSON, so that workers need not import the YAML reader."""

    def convert_to_json() -> bytes:
        from sigref.functions import definition_files

        _, definitions = definition_files.read_definition_file(path)
        return json.dumps([definition.to_json() for definition in definitions]).encode()

    path = SPECS_DIRECTORY / "functions.yaml"
    key = hash_files([path]), hash_packages("functions", "storage", "formats")
    return [Definition(**fields) for fields in json.loads(get_or_build("functions", key, convert_to_json))]


def _normalize_name(name: str) -> str:
    """Return the lookup key of `name`, which is the same for `LogSigmoid`, `log-sigmoid` and `log_sigmoid`."""
    return re.sub("[-_]", "", name).lower()


class Catalog:
    """Resolves names and formulas to functions, from the built-in definitions and `user_definitions`.

    `requested_names` are the canonical names of the functions that the user selected.
    """

    def __init__(self, user_definitions: Sequence[Definition] = (), requested_names: Sequence[str] = ()) -> None:
        self.user_definitions = tuple(user_definitions)
        self.requested_names = tuple(requested_names)
        definitions = (*_load_built_in_definitions(), *user_definitions)
        self._definitions = {definition.name: definition for definition in definitions}
        self._canonical_names = {_normalize_name(name): name for name in ALIASES}
        for definition in self._definitions.values():
            for name in (*definition.other_names, definition.name):
                self._canonical_names[_normalize_name(name)] = definition.name
        self._function_cache: dict[str, Function] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        definitions_json = json.dumps([definition.to_json() for definition in self.user_definitions])
        return _rebuild_catalog, (definitions_json, self.requested_names)

    @classmethod
    def from_sources(cls, define: Iterable[str | os.PathLike[str]] = (), functions: Iterable[str] = ()) -> "Catalog":
        """Return a validated catalog with the definition files in `define` and the named formulas in `functions`."""
        located_definitions: list[tuple[Definition, ErrorLocator]] = []
        for path in dict.fromkeys(Path(source).resolve() for source in define):
            from sigref.functions import definition_files

            document, definitions = definition_files.read_definition_file(path)
            for index, definition in enumerate(definitions):
                located_definitions.append((definition, partial(document.locate_errors, "functions", index)))
        functions = list(dict.fromkeys(functions))
        for match in filter(None, map(NAMED_FORMULA.fullmatch, functions)):
            definition = Definition(match[1], " ".join(match[2].split()))
            located_definitions.append((definition, partial(_prefix_errors, match[0])))
        catalog = _build_validated_catalog(located_definitions)
        requested = [catalog.get_function(text) for text in functions]
        for function in requested:
            if function.explicit_parameters or not function.base.bare_name.isidentifier():
                declarations.validate_definition(function.base, partial(_prefix_errors, function.name))
        return cls(catalog.user_definitions, [function.name for function in requested]) if requested else catalog

    @staticmethod
    def from_stored_definitions(definitions: Sequence[dict[str, Any]] | None) -> "Catalog":
        """Return the catalog for the `definitions` that a result or vector file stores with a function."""
        if not definitions:
            return BUILT_IN
        try:
            return _rebuild_catalog(json.dumps(list(map(_add_label_domain, definitions))), ())
        except (TypeError, AttributeError) as error:
            raise UsageError(f"its definitions are not valid ({error}).") from None

    @staticmethod
    def from_json(name: str, definitions: str) -> Function:
        """Return the function `name`, given its stored `definitions` as JSON text. Unpickling calls this."""
        return Catalog.from_stored_definitions(json.loads(definitions)).get_function(name)

    @cached_property
    def listed_functions(self) -> list[Function]:
        """The built-in and user-defined functions, followed by any other requested ones."""
        defined_names = [
            name
            for name, definition in self._definitions.items()
            if definition.formula or name.endswith(Derivation.GRAD)
        ]
        return list(dict.fromkeys(map(self.get_function, [*defined_names, *self.requested_names])))

    @cached_property
    def all_functions(self) -> list[Function]:
        """`listed_functions` and the functions derived from them: all that a target of this run may implement."""
        functions = list(self.listed_functions)
        for function in self.listed_functions:
            if not function.primal or function.name in self.requested_names:
                functions += map(function.derive_function, filter(function.supports_derivation, Derivation))
        return list(dict.fromkeys(functions))

    def list_names(self) -> list[str]:
        """Return the name of each definition, followed by all their other names."""
        return [
            *self._definitions,
            *(name for definition in self._definitions.values() for name in definition.other_names),
        ]

    def get_declared_properties(self, name: str) -> Definition:
        """Return the formula-less definition of the derived function `name`, or an empty one if it has none."""
        definition = self._definitions.get(name)
        return definition if definition and not definition.formula else Definition(name)

    def list_dependencies(self, text: str) -> list[Definition]:
        """Return the user definitions on which the name or formula `text` depends, directly or indirectly."""
        dependencies = set[str]()
        pending = [text]
        while pending:
            new_names = set(self._find_references(pending.pop())) - dependencies
            dependencies |= new_names
            pending += [json.dumps(self._definitions[name].to_json()) for name in new_names]
        return [definition for definition in self.user_definitions if definition.name in dependencies]

    def _find_references(self, text: str, pattern: str = r"\w+") -> Iterator[str]:
        """Yield each user-defined name that a match of `pattern` in `text` refers to, ignoring derivation suffixes."""
        user_names = {definition.name for definition in self.user_definitions}
        for token in re.findall(pattern, text) if user_names else ():
            while token:
                if (name := self._canonical_names.get(_normalize_name(token))) in user_names:
                    yield str(name)
                token = derived[1] if (derived := _DERIVED_NAME.fullmatch(token)) else ""

    def get_function(self, text: str) -> Function:
        """Return the function for `text`: a name, a name with parameters, or a named or unnamed formula in x."""
        if text not in self._function_cache:
            self._function_cache[text] = self._parse_function(" ".join(text.split()))
        return self._function_cache[text]

    def _parse_function(self, text: str) -> Function:
        if match := NAMED_FORMULA.fullmatch(text):
            new_definition = Definition(match[1], match[2].strip())
            if any(definition.to_json() == new_definition.to_json() for definition in self.user_definitions):
                return self.get_function(new_definition.name)
            locate_errors = partial(_prefix_errors, text)
            located_definitions = [
                (definition, locate_errors) for definition in (*self.user_definitions, new_definition)
            ]
            return _build_validated_catalog(located_definitions).get_function(new_definition.name)
        if _DERIVED_FORMULA.fullmatch(text) and (match := _DERIVED_NAME.fullmatch(text)):
            primal_text = match[1] if _DERIVED_FORMULA.fullmatch(match[1]) else match[1][1:-1]
            return self.get_function(primal_text).derive_function(Derivation(match[2]))
        if match := _NAME_WITH_PARAMETERS.fullmatch(text):
            with _prefix_errors(text):
                explicit_parameters = self._parse_parameters(text[match.end(1) :])
            return self._find_by_name(match[1], explicit_parameters) or self._raise_unknown_function(match[1])
        if function := self._find_by_name(text, {}):
            return function
        if text != "x" and (not text or _NAME.fullmatch(text)):
            self._raise_unknown_function(text)
        function = Function(self, Definition(text, text), {})
        with _prefix_errors(text):
            _ = function.expression
        return function

    def _raise_unknown_function(self, name: str) -> Function:
        if name in PRIMITIVES:
            raise UsageError(f"unknown function {name!r}. Write it as a formula, as in '{name}(x)'.")
        raise make_unknown_name_error("function", name, self.list_names())

    def _parse_parameters(self, parameter_list: str) -> ExplicitParameters:
        """Return the text and value of each parameter in `parameter_list`, such as "(beta=2)"."""
        syntax = Syntax(f"f{parameter_list}")
        if not isinstance(call := syntax.tree, ast.Call) or call.args or not isinstance(call.func, ast.Name):
            raise UsageError("parameters go by name, as in softplus(beta=2). In a formula, write softplus(x, beta=2).")
        explicit_parameters = {}
        for keyword in call.keywords:
            if keyword.arg in explicit_parameters:
                raise UsageError(f"{keyword.arg} is given twice. Keep one.")
            term = Parser(syntax, {}, self).parse_tree(keyword.value)
            text = _format_term(term) or syntax.get_source(keyword.value).replace(" ", "")
            explicit_parameters[str(keyword.arg)] = text, term
        return explicit_parameters

    def _find_by_name(self, text: str, explicit_parameters: ExplicitParameters, depth: int = 0) -> Function | None:
        """Return the function named `text`, or None. `depth` counts the derivation suffixes already removed."""
        name = ""
        if re.fullmatch(r"[\w-]+", text):
            name = self._canonical_names.get(_normalize_name(text), text.replace("-", "_"))
        name = ALIASES.get(name, name)
        if (definition := self._definitions.get(name)) and definition.formula:
            for parameter in explicit_parameters.keys() - definition.parameters.keys():
                if not definition.parameters:
                    raise UsageError(f"{name} has no parameters. Write a formula, such as '{name}(x / 2)'.")
                raise make_unknown_name_error(f"parameter of {name}", parameter, definition.parameters)
            return Function(self, definition, explicit_parameters)
        match = _DERIVED_NAME.fullmatch(name if definition else name.lower())
        if (
            not match
            or depth == MAX_DERIVATION_DEPTH
            or not (primal := self._find_by_name(match[1], explicit_parameters, depth + 1))
        ):
            return None
        function = primal.derive_function(Derivation(match[2]))
        for alias in function.definition.other_names:
            if _normalize_name(alias) == _normalize_name(text):
                origin = primal, Derivation(match[2])
                return Function(self, function.definition, explicit_parameters, origin=origin, alias=alias)
        return function

    @staticmethod
    def is_built_in(definition: Definition) -> bool:
        """Return True if `definition` ships with sigref."""
        return definition in _load_built_in_definitions()

    def find_callee(self, name: str, parameters: dict[str, Term]) -> Function | None:
        """Return the function that a formula calls as `name` with `parameters`, or None if it is unknown."""
        explicit_parameters = {
            key: (_format_term(term) or repr(to_float(evaluate_constant(term))), term)
            for key, term in parameters.items()
        }
        function = self._find_by_name(name, explicit_parameters)
        return self.get_function(name) if function and not parameters else function

    def expand_call(self, name: str, arguments: list[Formula], parameters: dict[str, Term]) -> Formula | None:
        """Return the formula of the function `name` applied to `arguments`, or None if `name` is unknown."""
        if any(isinstance(term, Formula) and term.free_variables for term in parameters.values()):
            raise UsageError(f"a parameter of {name} must be a constant.")
        if not (function := self.find_callee(name, parameters)):
            return None
        function.require_argument_count(len(arguments))
        return substitute_nodes(function.expression, dict(zip((X, Y), arguments, strict=False)))


@lru_cache(maxsize=64)
def _rebuild_catalog(definitions_json: str, requested_names: tuple[str, ...]) -> Catalog:
    return Catalog([Definition(**fields) for fields in json.loads(definitions_json)], requested_names)


def _add_label_domain(definition: dict[str, Any]) -> dict[str, Any]:
    """Return the stored `definition`. If it has no "domains" key, give its second argument the domain [0, 1]."""
    return {"domains": {name: ["0", "1"] for name in definition.get("arguments", [])[1:]}} | definition


def _format_term(term: Term) -> str | None:
    """Return the canonical text of a rational or infinite `term`, so that beta=2.0 equals beta=2; else None."""
    if isinstance(term, float):
        return str(term)
    if not term.is_number:
        return None
    decimal = (Decimal(term.number.numerator) / term.number.denominator).normalize()
    if Fraction(decimal) != term.number:
        return str(term.number)
    return format(decimal, "f" if -5 < decimal.adjusted() < 16 else "e")


@contextmanager
def _prefix_errors(text: str, key: str = "") -> Iterator[None]:
    """Quote `text` in any `UsageError` raised inside. `key` is unused: it is part of `ErrorLocator`."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"in {text.strip()[:80]!r}: {error}") from None


def _build_validated_catalog(located_definitions: Sequence[tuple[Definition, ErrorLocator]]) -> Catalog:
    """Return a catalog of `located_definitions`. Raise `UsageError` for a name clash, recursion or invalid key."""
    if not located_definitions:
        return BUILT_IN
    if len(located_definitions) > MAX_USER_DEFINITIONS:
        raise UsageError(f"{len(located_definitions):,} definitions exceed the limit of {MAX_USER_DEFINITIONS:,}.")
    locators: dict[str, ErrorLocator] = {}
    for definition, locate_errors in located_definitions:
        with locate_errors("name"):
            for name in (definition.name, *definition.other_names):
                is_declaration = not definition.formula and name == definition.name
                _require_unused_name(name, locators, is_declaration=is_declaration)
                locators[_normalize_name(name)] = locate_errors
    catalog = Catalog([definition for definition, _ in located_definitions])
    callees = {
        definition.name: set(catalog._find_references(json.dumps(definition.to_json()), r"(\w+) *\("))
        for definition in catalog.user_definitions
    }
    try:
        callees_first = list(TopologicalSorter(callees).static_order())
    except CycleError as error:
        with locators[_normalize_name(error.args[1][0])]("formula"):
            raise UsageError(f"{' calls '.join(reversed(error.args[1]))}. No function may call itself.") from None
    for name in callees_first:
        with (locate_errors := locators[_normalize_name(name)])("name"):
            function = catalog._find_by_name(name, {})
            if not function:
                raise UsageError(f"{name} has no formula. Add one.")
        declarations.validate_definition(catalog.get_function(name), locate_errors)
    return catalog


def _require_unused_name(name: str, used_keys: Iterable[str], *, is_declaration: bool) -> None:
    """Raise `UsageError` if `name` is invalid, built in or among `used_keys`.

    With `is_declaration` the definition has no formula, so it may name a function derived from a built-in one.
    """
    if not _NAME.fullmatch(name) or name in ("x", "pi", "inf", "nan"):
        raise UsageError(f"{name[:80]!r} cannot be a function's name. Use letters, digits and underscores.")
    if _normalize_name(name) in used_keys:
        raise UsageError(f"{name} is defined twice. Keep one, or rename it.")
    is_built_in = _normalize_name(name) in BUILT_IN._canonical_names or (
        not is_declaration and BUILT_IN._find_by_name(name, {})
    )
    if is_built_in or name in (*PRIMITIVES, *MIN_MAX_SIGNS):
        raise UsageError(f"{name} is built in. Choose another name, such as my_{name}.")


BUILT_IN = Catalog()
FUNCTIONS = {function.name: function for function in BUILT_IN.listed_functions}
