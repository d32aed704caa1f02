"""Compiles an expression to postfix instructions over an allow-list, and type-checks it. Nothing is executed."""

import ast
import re
from collections.abc import Mapping, Sequence
from difflib import get_close_matches
from fractions import Fraction
from typing import NamedTuple

from sigref.errors import UsageError, make_unknown_name_error
from sigref.expressions.syntax import MAX_LENGTH, NUMBER_PATTERN, Syntax
from sigref.formats import literals
from sigref.functions.catalog import ALIASES, Catalog, Function
from sigref.spec.builtins.registry import BUILTIN_CONSTANTS, BUILTIN_FUNCTIONS, ValueType
from sigref.spec.scenario import TEMPLATE, Instruction
from sigref.storage.documents import COMMA_HINT

_OPERATORS: dict[type, str] = {
    ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.Pow: "**", ast.USub: "negate", ast.UAdd: "unary +",
    ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">=", ast.Eq: "==", ast.NotEq: "!=",
    ast.And: "and", ast.Or: "or", ast.Not: "not",
}  # fmt: skip
_CALLABLE_BUILTINS = [name for name, builtin in BUILTIN_FUNCTIONS.items() if not builtin.is_operator]
# For hints: the modules and the NumPy names that users write by habit.
_COMMON_MODULES = ("np", "numpy", "math", "torch", "jnp", "jax", "scipy", "special", "mpmath", "mp", "F")
_SYNONYMS = {"size": "len", "length": "len", "shape": "len", "maximum": "max", "minimum": "min", "arange": "range"}


class ExpressionInfo(NamedTuple):
    """What static analysis knows about an expression."""

    value_type: ValueType
    depends_on_target: bool = False
    inexact_literal: str | None = None  # the expression is this decimal, which no binary number equals
    unequal_literal: str | None = None  # the expression asserts that an output equals this inexact literal


def parse_expression(text: str, scope: Mapping[str, ExpressionInfo], catalog: Catalog) -> tuple[Instruction, ...]:
    """Return the instructions of `text`, which may use the variables in `scope` and the functions in `catalog`."""
    if len(text) > MAX_LENGTH:
        raise UsageError(f"the expression exceeds the limit of {MAX_LENGTH:,} characters. Name its parts in `given`.")
    if NUMBER_PATTERN.fullmatch(text):
        return (_parse_literal(text),)
    # `Syntax` reads only ASCII, so a name such as σ is replaced by a placeholder.
    placeholders = {name: f"_{index}_" for index, name in enumerate(scope) if not name.isascii()}
    original_names = {placeholder: name for name, placeholder in placeholders.items()}
    try:
        syntax = Syntax(re.sub(r"\w+", lambda match: placeholders.get(match[0], match[0]), text.partition("#")[0]))
    except UsageError:
        if text.count("(") != text.count(")") or text.count("[") != text.count("]"):
            hint = f"Its brackets do not match. {COMMA_HINT}"
        else:
            hint = "Write it as in Python, with == for equality."
        raise UsageError(f"cannot read the expression {text[:80]!r}. {hint}") from None
    instructions: list[Instruction] = []
    stack: list[ast.AST | Instruction] = [syntax.tree]
    while stack:
        node = stack.pop()
        if isinstance(node, Instruction):
            instructions.append(node)
        elif not isinstance(node, ast.Name):
            stack += reversed(_expand_operator(node) or _expand_call(node, syntax, catalog))
        elif syntax.is_number(node):
            instructions.append(_parse_literal(syntax.get_source(node)))
        else:
            instructions.append(_resolve_name(original_names.get(node.id, node.id), scope))
    return tuple(instructions)


def _parse_literal(text: str) -> Instruction:
    """Return the instruction for the bit pattern or number `text`. A decimal also has the unit of its last digit."""
    if literals.BIT_PATTERN.fullmatch(text):
        return Instruction("bits", text)
    value = literals.parse_exact(text)
    last_digit_unit = None
    if match := re.fullmatch(r"\d*\.?(\d*)(?:e([-+]?\d+))?", text.lower().replace("_", "")):
        fraction_digits, exponent = match.groups()
        last_digit_unit = Fraction(10) ** (int(exponent or 0) - len(fraction_digits))
    return Instruction("number", (value, last_digit_unit))


def _resolve_name(name: str, scope: Mapping[str, ExpressionInfo]) -> Instruction:
    """Return the instruction that reads `name`. A variable in `scope` shadows a built-in constant."""
    if name not in scope and name not in BUILTIN_CONSTANTS:
        raise make_unknown_name_error("name", name, [*scope, *BUILTIN_CONSTANTS])
    return Instruction("name" if name in scope else "constant", name)


def _make_operator_instruction(operator: ast.AST, operand_count: int) -> Instruction:
    if type(operator) not in _OPERATORS:
        raise UsageError(
            "the operators are + - * / ** < <= > >= == != and or not. Write ** for a power, and `and` and `or` for "
            "& and |."
        )
    return Instruction("word", _OPERATORS[type(operator)], operand_count)


def _expand_operator(node: ast.AST) -> list[ast.AST | Instruction]:
    """Return the operands of the operator `node`, then its instructions; an empty list for any other node."""
    match node:
        case ast.BinOp(left, operator, right):
            return [left, right, _make_operator_instruction(operator, 2)]
        case ast.UnaryOp(operator, operand):
            return [operand, _make_operator_instruction(operator, 1)]
        case ast.BoolOp(operator, operands):
            return [*operands, _make_operator_instruction(operator, len(operands))]
        case ast.Compare(left, [operator], [right]):
            return [left, right, _make_operator_instruction(operator, 2)]
        case ast.Compare(left, operators, others):
            symbols = tuple(_make_operator_instruction(operator, 2).argument for operator in operators)
            return [left, *others, Instruction("constant", symbols), Instruction("word", "chain", len(others) + 2)]
        case ast.IfExp(condition, if_true, if_false):
            return [condition, if_true, if_false, Instruction("word", "if", 3)]
        case ast.List(items):
            return [*items, Instruction("word", "[]", len(items))]
        case ast.Subscript(batch, ast.Slice(start, stop, step)):
            bounds = [Instruction("constant", None) if bound is None else bound for bound in (start, stop, step)]
            return [batch, *bounds, Instruction("word", "[:]", 4)]
        case ast.Subscript(batch, index):
            return [batch, index, Instruction("word", "[i]", 2)]
    return []


def _expand_call(node: ast.AST, syntax: Syntax, catalog: Catalog) -> list[ast.AST | Instruction]:
    """Return the arguments of the call `node`, then its instruction. A builtin shadows a function in `catalog`."""

    def resolve_function(name: str, keywords: list[ast.keyword]) -> Function:
        try:
            function = catalog.get_function(name)
        except UsageError:
            known_names = [*ALIASES, *catalog.list_names(), *_CALLABLE_BUILTINS]
            raise make_unknown_name_error("function", name, known_names) from None
        parameters = ", ".join(f"{keyword.arg}={syntax.get_source(keyword.value)}" for keyword in keywords)
        return catalog.get_function(f"{name}({parameters})") if keywords else function

    match node:
        case ast.Call(ast.Name(name), arguments, keywords) if name in _CALLABLE_BUILTINS:
            if keywords:
                raise UsageError(f"{name} is a builtin of the spec language, and takes no keyword.")
            return [*arguments, Instruction("word", name, len(arguments))]
        case ast.Call(ast.Name(name) | ast.Attribute(ast.Name("exact"), name), arguments, keywords):
            is_target_call = isinstance(node.func, ast.Name)
            layouts = [keyword.value for keyword in keywords if keyword.arg == "layout" and is_target_call]
            parameters = [keyword for keyword in keywords if keyword.value not in layouts]
            if name == TEMPLATE and parameters:
                raise UsageError(f"{TEMPLATE} takes no parameters. Give them under `functions`, as in silu(beta=2).")
            callee = TEMPLATE if name == TEMPLATE else resolve_function(name, parameters)
            if not is_target_call:
                return [*arguments, Instruction("exact", callee, len(arguments))]
            entry = name if isinstance(callee, str) or name in ALIASES else callee.name
            layout = layouts[0] if layouts else Instruction("constant", "plain")
            return [*arguments, layout, Instruction("target", entry, len(arguments) + 1)]
        case ast.Call(ast.Attribute(ast.Name(owner), name)) | ast.Attribute(ast.Name(owner), name):
            hint = _suggest_replacement(owner, name, catalog)
            raise UsageError(f"an expression has no modules, attributes or methods. {hint}")
    raise UsageError(
        "an expression may contain only numbers, names, lists, operators and calls of known functions. "
        f"Remove the {type(node).__name__.lower()} from it."
    )


def _suggest_replacement(owner: str, attribute: str, catalog: Catalog) -> str:
    """Return a hint on what to write instead of `owner.attribute`, such as `np.exp` or `y.size`."""
    known_names = [*_CALLABLE_BUILTINS, *BUILTIN_CONSTANTS, *catalog.list_names(), "inf", "nan"]
    matches = get_close_matches(_SYNONYMS.get(attribute, attribute), known_names, n=1, cutoff=0.75)
    if not matches:
        return f"Remove `{owner}.{attribute}`. The built-in functions are {', '.join(_CALLABLE_BUILTINS)}."
    if owner == "exact":
        return f"Write exact.{matches[0]}(x), with its arguments and nothing else."
    replacement = matches[0] if owner in _COMMON_MODULES else f"{matches[0]}({owner})"
    return f"Write {replacement} in place of {owner}.{attribute}."


def analyze_expression(
    instructions: tuple[Instruction, ...],
    scope: Mapping[str, ExpressionInfo],
    templates: Sequence[Function],
    catalog: Catalog,
) -> ExpressionInfo:
    """Type-check `instructions`, and return what is known of their value. `f` stands for each of `templates`."""
    stack: list[ExpressionInfo] = []
    for action, argument, operand_count in instructions:
        operands = [stack.pop() for _ in range(operand_count)][::-1]
        operand_types = [operand.value_type for operand in operands]
        depends_on_target = any(operand.depends_on_target for operand in operands)
        if action == "name":
            info = scope[argument]
        elif action == "constant":
            builtin = BUILTIN_CONSTANTS.get(argument)
            info = ExpressionInfo(builtin.return_type if builtin else ValueType.NUMBER)
        elif action == "word":
            literal = next((operand.inexact_literal for operand in operands if operand.inexact_literal), None)
            info = ExpressionInfo(
                BUILTIN_FUNCTIONS[argument].check_call(argument, operand_types),
                depends_on_target,
                inexact_literal=f"-{literal}" if argument == "negate" and literal else None,
                unequal_literal=literal if argument == "==" and ValueType.OUTPUT in operand_types else None,
            )
        elif action in ("target", "exact"):
            if action == "target":
                ValueType.LAYOUT.require_assignable("layout=", operand_types.pop())
                info = ExpressionInfo(ValueType.OUTPUT, depends_on_target=True)
            else:
                info = ExpressionInfo(ValueType.NUMBER, depends_on_target)
            name = argument if isinstance(argument, str) else argument.name
            _check_call(name, operand_types, templates if argument == TEMPLATE else [catalog.get_function(name)])
        elif action == "number" and isinstance(argument[0], Fraction) and argument[0].denominator % 5 == 0:
            info = ExpressionInfo(ValueType.NUMBER, inexact_literal=repr(literals.to_float(argument[0])))
        else:
            info = ExpressionInfo(ValueType.NUMBER)
        stack.append(info)
    return stack[0]


def _check_call(name: str, argument_types: list[ValueType], functions: Sequence[Function]) -> None:
    """Raise UsageError unless all `functions`, called as `name`, accept `argument_types`."""
    if not functions:
        raise UsageError(f"{TEMPLATE} stands for each of a scenario's `functions`. Add that key, or name a function.")
    if (name, len(argument_types)) != (TEMPLATE, 1):  # f(x) supplies a missing second argument
        for function in functions:
            function.require_argument_count(len(argument_types))
    for argument_type in argument_types:
        ValueType.NUMBER.require_assignable(name, argument_type)
