"""Parses a spec file into scenarios, and rejects any that is invalid or could never fail."""

import keyword
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from itertools import chain
from pathlib import Path

from sigref.errors import UsageError, make_unknown_name_error
from sigref.formats.registry import ALL_FLOATS, DTYPE_GROUPS
from sigref.functions.catalog import Catalog, Function
from sigref.profiles.loader import list_builtin_profiles
from sigref.results.operation_result import ACCURACY_TIERS
from sigref.spec import schema
from sigref.spec.builtins.registry import ValueType
from sigref.spec.expression_parser import ExpressionInfo, analyze_expression, parse_expression
from sigref.spec.scenario import MAX_REPEATS, TEMPLATE, Bindings, Expression, Instruction, Scenario
from sigref.storage.documents import Document

VARIABLE_TYPES = (ValueType.NUMBER, ValueType.OUTPUT, ValueType.CONDITION, ValueType.LAYOUT)


def parse_spec_file(path: Path, catalog: Catalog) -> list[Scenario]:
    """Return the scenarios in the YAML file `path`, whose function names are resolved in `catalog`."""
    document = Document(path)
    spec_file = document.validate_model(schema.SpecFile, catalog)
    parsers = (_ScenarioParser(document, index, source, catalog) for index, source in enumerate(spec_file.scenarios))
    return [scenario for parser in parsers for scenario in parser.parse_scenarios(spec_file.tags)]


def _is_float_of_width(dtype: str, hex_digit_count: int) -> bool:
    return dtype in ALL_FLOATS and len(ALL_FLOATS[dtype].format_hex(0)) - len("0x") == hex_digit_count


class _ScenarioParser:
    """Parses `source`, the item at `index` of a file's `scenarios`. Key paths in its methods are relative to it."""

    def __init__(self, document: Document, index: int, source: schema.ScenarioText, catalog: Catalog) -> None:
        self.document = document
        self.root_path = ("scenarios", index)
        self.source = source
        self.catalog = catalog
        self.templates = self._resolve_templates()
        self.scope: dict[str, ExpressionInfo] = {}  # the variables defined so far
        self.entries: dict[str, None] = {}  # an ordered set of the target's functions that are called

    def parse_scenarios(self, file_tags: list[str]) -> Iterator[Scenario]:
        """Yield one scenario for each of `functions`, or only one if that key is absent."""
        source = self.source
        examples = self._parse_examples()
        for_each = {name: self._parse_input_sets(name, value) for name, value in (source.for_each or {}).items()}
        for_all = {name: self._parse_strategy(name, value) for name, value in (source.for_all or {}).items()}
        given = self._parse_bindings(source.given, "given")
        times, repeat = self._parse_repeat(source.repeat) if source.repeat else (None, {})
        when = self._parse_bindings(source.when, "when")
        then = tuple(self._parse_condition(text, index) for index, text in enumerate(source.then))
        if source.functions and TEMPLATE not in self.entries:
            raise self._make_error(
                f"`functions` is for scenarios that call {TEMPLATE}. Call it, or remove the key.", "functions"
            )
        profiles = self._resolve_profiles()
        default_output_group = "float" if ALL_FLOATS.keys() >= set(source.dtypes) else "all"
        tags = [*file_tags, *source.tags]
        if source.opt_in:
            tags.append("opt_in")
        named_entries = [entry for entry in self.entries if entry != TEMPLATE]
        path = self.document.path.absolute()
        dtypes = tuple(source.dtypes)
        output_dtypes = tuple(source.output_dtypes or DTYPE_GROUPS[default_output_group])
        templates: Sequence[Function | None] = self.templates or (None,)
        for template in templates:
            yield Scenario(
                name=f"{template.identifier}_{source.name}" if template else source.name,
                why=source.why,
                path=path,
                line=self.document.get_line(self.root_path),
                tags=tuple(tags),
                entries=tuple(dict.fromkeys([template.name, *named_entries] if template else named_entries)),
                template=template.name if template else None,
                is_generic=len(source.functions or ()) == len(self.catalog.all_functions),
                dtypes=dtypes,
                output_dtypes=output_dtypes,
                profiles=profiles,
                opt_in=source.opt_in,
                examples=examples,
                for_each=for_each,
                for_all=for_all,
                given=given,
                times=times,
                repeat=repeat,
                when=when,
                then=then,
            )

    def _make_error(self, message: str, *key_path: str | int) -> UsageError:
        return self.document.make_error((*self.root_path, *key_path), message)

    def _resolve_templates(self) -> list[Function]:
        """Return the functions that `f` stands for: `functions`, filtered by `second_argument`."""
        pairings = self.source.second_argument
        functions = [
            function
            for function in map(self.catalog.get_function, self.source.functions or ())
            if not pairings or function.pairing in pairings
        ]
        if pairings and not functions:
            raise self._make_error("none of the scenario's `functions` has such a second argument.", "second_argument")
        return functions

    def _resolve_profiles(self) -> tuple[str, ...] | None:
        """Return the profiles that `down_to` and `profiles` select, or None for all."""
        names = self.source.profiles or []
        for name in names:
            # A user's own profile may be named too, so only a near miss of a built-in one is rejected.
            builtin_names = list_builtin_profiles()
            if name not in builtin_names and get_close_matches(name, builtin_names, cutoff=0.8):
                raise self._make_error(str(make_unknown_name_error("profile", name, builtin_names)), "profiles")
        loosest_tier = self.source.down_to
        if loosest_tier is None:
            return tuple(names) or None
        if loosest_tier.lower() not in ACCURACY_TIERS:
            raise self._make_error(str(make_unknown_name_error("profile", loosest_tier, ACCURACY_TIERS)), "down_to")
        return *ACCURACY_TIERS[: ACCURACY_TIERS.index(loosest_tier.lower()) + 1], *names

    def _parse_expression(self, value: schema.Value, *key_path: str | int) -> tuple[Expression, ExpressionInfo]:
        """Parse and type-check `value`, an expression or a YAML list of them, and record the entries that it calls."""
        with self.document.locate_errors(*self.root_path, *key_path):
            if isinstance(value, list):
                items = [parse_expression(text, self.scope, self.catalog) for text in value]
                instructions = (*chain.from_iterable(items), Instruction("word", "[]", len(value)))
            else:
                instructions = parse_expression(value, self.scope, self.catalog)
            line = self.document.get_line((*self.root_path, *key_path))
            expression = Expression(str(value).strip(), line, instructions)
            for pattern in expression.list_arguments("bits"):
                if not all(_is_float_of_width(dtype, len(pattern) - len("0x")) for dtype in self.source.dtypes):
                    raise UsageError(
                        f"{pattern} is a bit pattern, so the scenario's dtypes must all be floats of that width."
                    )
            self.entries |= dict.fromkeys(expression.list_arguments("target"))
            return expression, analyze_expression(instructions, self.scope, self.templates, self.catalog)

    def _define_variable(
        self, name: str, info: ExpressionInfo, *key_path: str | int, allows_rebinding: bool = False
    ) -> None:
        """Add `name` to the scope. Raise UsageError if it is reserved or in use, or cannot have this type."""
        is_reserved = keyword.iskeyword(name) or name.lower() in ("inf", "infinity", "nan") or name.startswith("_")
        if not name.isidentifier() or is_reserved:
            raise self._make_error(f"{name!r} cannot be a name. Use an identifier such as x or up_2.", *key_path)
        if name in self.scope and not allows_rebinding:
            raise self._make_error(f"the name {name!r} is in use already. Choose another.", *key_path)
        if info.value_type not in VARIABLE_TYPES:
            raise self._make_error(f"{name} is {info.value_type.value}. Move it there.", *key_path)
        self.scope[name] = info

    def _parse_bindings(self, values: schema.Bindings, *key_path: str | int) -> Bindings:
        bindings = {}
        for name, value in values.items():
            bindings[name], info = self._parse_expression(value, *key_path, name)
            self._define_variable(name, info, *key_path, name)
        return bindings

    def _parse_examples(self) -> tuple[Bindings, ...]:
        """Parse the rows of `examples`. A variable depends on the target only if it does so in every row."""
        rows = []
        common_scope: dict[str, ExpressionInfo] = {}
        for index, row in enumerate(self.source.examples or ()):
            self.scope = {}
            rows.append(self._parse_bindings(row, "examples", index))
            common_scope = common_scope or self.scope
            expected_types = {name: info.value_type for name, info in common_scope.items()}
            actual_types = {name: info.value_type for name, info in self.scope.items()}
            if not row or actual_types != expected_types:
                names = ", ".join(common_scope) or "at least one"
                raise self._make_error(f"every example needs the same names and types: {names}.", "examples", index)
            common_scope = {
                name: ExpressionInfo(
                    info.value_type,
                    depends_on_target=info.depends_on_target and self.scope[name].depends_on_target,
                    inexact_literal=info.inexact_literal,
                )
                for name, info in common_scope.items()
            }
        self.scope = common_scope
        return tuple(rows)

    def _parse_input_sets(self, name: str, value: schema.Value) -> tuple[Expression, ...]:
        key_path = "for_each", name
        if value in ([], "[]"):
            raise self._make_error(f"{name} has no inputs, so the scenario cannot fail. Add some.", *key_path)
        items = [self._parse_expression(text, *key_path) for text in (value if isinstance(value, list) else [value])]
        for _, info in items:
            if info.value_type not in (ValueType.SET, ValueType.NUMBER) or info.depends_on_target:
                raise self._make_error(
                    f"for_each needs numbers or an input set, such as binades, not {info.value_type.value}.", *key_path
                )
        self._define_variable(name, ExpressionInfo(ValueType.NUMBER), *key_path)
        return tuple(expression for expression, _ in items)

    def _parse_strategy(self, name: str, value: schema.Value) -> Expression:
        key_path = "for_all", name
        expression, info = self._parse_expression(value, *key_path)
        if info.value_type is not ValueType.STRATEGY:
            endpoints = ", ".join(value) if isinstance(value, list) and len(value) == 2 else "a, b"
            raise self._make_error(
                f"for_all needs a strategy, not {info.value_type.value}. To draw from an interval, write "
                f'{name}: "between({endpoints})". To test given values or an input set, write for_each.',
                *key_path,
            )
        if info.depends_on_target:
            raise self._make_error("a strategy cannot depend on the target. Call it in `given`.", *key_path)
        if drawn_names := set(expression.list_arguments("name")) & set(self.source.for_all or ()):
            raise self._make_error(
                f"a strategy cannot use {drawn_names.pop()}, which is drawn too. Derive it in `given`.", *key_path
            )
        self._define_variable(name, ExpressionInfo(ValueType.NUMBER), *key_path)
        return expression

    def _parse_repeat(self, repeat: schema.Repeat) -> tuple[Expression, Bindings]:
        """Return the `times` and the `steps` of `repeat`."""
        times, info = self._parse_expression(repeat.times, "repeat", "times")
        with self.document.locate_errors(*self.root_path, "repeat", "times"):
            ValueType.NUMBER.require_assignable("times", info.value_type)
            is_literal = len(times.instructions) == 1
            if is_literal and any(not 1 <= value <= MAX_REPEATS for value, _ in times.list_arguments("number")):
                raise UsageError(f"times must be from 1 to the limit of {MAX_REPEATS:,}.")
        steps = {}
        previous_scope = None
        while previous_scope != self.scope:  # a fixed point, since each pass may propagate `depends_on_target` further
            previous_scope = dict(self.scope)
            for name, value in repeat.steps.items():
                key_path = "repeat", "steps", name
                steps[name], info = self._parse_expression(value, *key_path)
                if previous_info := self.scope.get(name):
                    value_types = {previous_info.value_type, info.value_type}
                    if len(value_types) > 1 and value_types != {ValueType.NUMBER, ValueType.OUTPUT}:
                        raise self._make_error(f"{name} must stay {previous_info.value_type.value}.", *key_path)
                    info = ExpressionInfo(
                        info.value_type if len(value_types) == 1 else ValueType.NUMBER,
                        depends_on_target=previous_info.depends_on_target or info.depends_on_target,
                    )
                self._define_variable(name, info, *key_path, allows_rebinding=True)
        return times, steps

    def _parse_condition(self, text: str, index: int) -> Expression:
        """Parse `text`, the item at `index` of `then`. It must be a condition that can both hold and fail."""
        key_path = "then", index
        expression, info = self._parse_expression(text, *key_path)
        if info.value_type is not ValueType.CONDITION:
            raise self._make_error(
                f"`then` needs {ValueType.CONDITION.value}, but has {info.value_type.value}.", *key_path
            )
        if info.unequal_literal:
            raise self._make_error(
                f"no output can equal {info.unequal_literal} exactly, since no binary number does. To compare "
                f"to the digits shown, write agrees(y, {info.unequal_literal}), with your output for y.",
                *key_path,
            )
        if not info.depends_on_target:
            raise self._make_error(
                "this condition does not depend on the target, so it cannot fail. Use an output, such as forward(x).",
                *key_path,
            )
        return expression
