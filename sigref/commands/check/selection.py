"""Selects the scenarios of a run, and the types in which each runs."""

import ast
import re
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field

from sigref.discovery.capabilities import TargetCapabilities
from sigref.errors import UsageError
from sigref.functions.operation import Operation
from sigref.profiles.model import Profile
from sigref.results.run_report import ScenarioOutcome
from sigref.spec.scenario import Case, Scenario


@dataclass
class Selection:
    """The `cases` to run, and the outcomes of the scenarios that need a function which the target lacks."""

    cases: list[Case] = field(default_factory=list)
    unsupported: list[ScenarioOutcome] = field(default_factory=list)


def make_planned_outcome(case: Case) -> ScenarioOutcome:
    """Return the outcome that a report gives for `case` until it has run."""
    return ScenarioOutcome(case.scenario.name, case.scenario.functions[0], case.dtype, "not run")


def select_cases(
    scenarios: Sequence[Scenario], capabilities: TargetCapabilities, profile: Profile, keyword: str | None
) -> Selection:
    """Pair each of `scenarios` that applies to `profile` with each input type of the target, filtered by `keyword`."""
    operations_by_dtype: dict[str, dict[str, Operation]] = {}
    for operation in capabilities.operations:
        operations_by_dtype.setdefault(operation.input_format.name, {})[operation.function.name] = operation
    matches_keyword = compile_keyword_matcher(keyword, {scenario.name for scenario in scenarios})
    selection = Selection()
    for scenario in scenarios:
        if not scenario.applies_to_profile(profile):
            continue
        functions = scenario.functions
        for dtype, supported in operations_by_dtype.items():
            operations = tuple(supported[name] for name in functions if name in supported)
            if operations:
                is_applicable = all(map(scenario.applies_to, operations))
            elif scenario.is_generic or scenario.is_built_in:
                continue  # it is about other functions, so it is not listed as unsupported
            else:
                is_applicable = any(map(scenario.applies_to, supported.values()))
            if not (is_applicable and matches_keyword(scenario, dtype)):
                continue
            if missing := [name for name in functions if name not in supported]:
                reason = f"it needs {' and '.join(missing)}"
                outcome = ScenarioOutcome(scenario.name, functions[0], dtype, "not covered", reason, missing)
                selection.unsupported.append(outcome)
            else:
                selection.cases.append(Case(scenario, operations))
    return selection


def is_opted_in(scenario: Scenario, keyword: str | None) -> bool:
    """Return True if the expression `keyword` has the full name of `scenario`, or `opt_in`, as a token."""
    names = (name for name in (scenario.name, "opt_in") if name in (keyword or ""))
    return any(re.search(rf"(?<![^\s(]){re.escape(name)}(?![^\s)\[])", keyword or "") for name in names)


def compile_keyword_matcher(keyword: str | None, scenario_names: Container[str]) -> Callable[[Scenario, str], bool]:
    """Return a predicate on a scenario and a dtype for the -k expression `keyword`.

    As in pytest, it combines case-insensitive substrings of `name[dtype]` or of tags with and, or, not and parentheses.
    One of `scenario_names` that would parse as an expression, such as `not negative`, selects that scenario.
    """
    tokens: list[str] = []

    def replace_token(match: re.Match[str]) -> str:
        """Replace an operand by its index in `tokens`, so that Python can parse the expression."""
        tokens.append(match[0].lower())
        return match[0] if match[0] in ("and", "or", "not") else str(len(tokens) - 1)

    def evaluate_node(node: ast.AST, text: str) -> bool:
        match node:
            case ast.BoolOp(operator, operands):
                values = [evaluate_node(operand, text) for operand in operands]  # all, to detect syntax errors
                return all(values) if isinstance(operator, ast.And) else any(values)
            case ast.UnaryOp(_, operand):
                return not evaluate_node(operand, text)
            case ast.Constant(int(index)):
                return tokens[index] in text
        raise SyntaxError

    if not keyword or not keyword.strip():
        return lambda *_: True
    if keyword in scenario_names and re.search(r"[\s()]|^(and|or|not)$", keyword):
        return lambda scenario, _: scenario.name == keyword
    try:
        tree = ast.parse(re.sub(r"[^\s()]+", replace_token, keyword).strip(), mode="eval").body
        evaluate_node(tree, "")
    except (SyntaxError, RecursionError):
        if re.search(r"\b(and|or|not)\s*$", keyword) or keyword.count("(") != keyword.count(")"):
            raise UsageError(f"cannot parse -k {keyword!r}. Write it like 'sigmoid and not batch'.") from None
        tokens = [keyword.lower()]  # a name that contains spaces
        tree = ast.Constant(0)
    return lambda scenario, dtype: evaluate_node(tree, "\n".join([f"{scenario.name}[{dtype}]", *scenario.tags]).lower())
