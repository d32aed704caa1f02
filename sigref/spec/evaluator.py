"""A stack machine that evaluates a scenario's expressions, including their calls of the target."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from sigref.errors import UsageError
from sigref.functions.catalog import ALIASES, Function
from sigref.spec import masked_values
from sigref.spec.builtins import accuracy, arithmetic
from sigref.spec.builtins.registry import BUILTIN_CONSTANTS, BUILTIN_FUNCTIONS
from sigref.spec.context import Context
from sigref.spec.input_product import Variables
from sigref.spec.scenario import TEMPLATE, Bindings, Expression, Instruction, Scenario
from sigref.spec.values import EncodedArray, ExactArray
from sigref.storage.files import shorten_path

# The value of these for an empty batch does not depend on the target.
REDUCTIONS = ("all", "any", "sum", "mean")
ALWAYS_EMPTY_MESSAGE = (
    "was only evaluated on empty batches, so it cannot fail. Check its slices and its inputs; to assert that a batch "
    "is empty, write len(y) == 0."
)
NO_EQUAL_INPUTS_MESSAGE = (
    "never compared two outputs of equal inputs, so it cannot fail. To require equal bits whatever the inputs are, "
    "write identical(y, z)."
)


class Evaluator:
    """Evaluates the expressions of one scenario, and detects those that are vacuous."""

    def __init__(self, scenario: Scenario, context: Context) -> None:
        self.scenario = scenario
        self.context = context
        self._handlers: dict[Expression, list[Any]] = {}  # one for each instruction
        # By expression and instruction index: the error message while it is vacuous, and None once it has had a value.
        self._vacuity_messages: dict[tuple[Expression, int | None], str | None] = {}

    def bind_variables(self, bindings: Bindings, variables: Variables) -> Variables:
        """Evaluate `bindings` in order, assign them in `variables`, and return `variables`."""
        for name, expression in bindings.items():
            variables[name] = self.evaluate_expression(expression, variables)
        return variables

    def evaluate_expression(self, expression: Expression, variables: Variables) -> Any:
        """Return the value of `expression`, which is a `MaskedValue` if it depends on an unchecked output."""
        stack: list[Any] = []
        try:
            handlers = self._handlers.get(expression) or self._compile_handlers(expression)
            for index, (action, argument, operand_count) in enumerate(expression.instructions):
                if action == "name":
                    stack.append(variables[argument])
                    continue
                handler = handlers[index]
                if not operand_count:
                    stack.append(handler())
                    continue
                operands = stack[-operand_count:]
                if masked_values.MaskedValue in map(type, operands):
                    name = argument if action == "word" else action
                    stack[-operand_count:] = [masked_values.call_with_masks(name, handler, operands)]
                else:
                    stack[-operand_count:] = [handler(*operands)]
                if action == "word" and argument in REDUCTIONS:
                    self.record_value_count(expression, masked_values.strip_mask(operands[0]).size, index)
                elif (
                    action == "word"
                    and argument == "same_bits"
                    and self._vacuity_messages.get((expression, index), True)
                ):
                    is_comparable = accuracy.have_equal_inputs(*map(masked_values.strip_mask, operands))
                    self.record_value_count(expression, int(is_comparable.sum()), index, NO_EQUAL_INPUTS_MESSAGE)
        except UsageError as error:
            raise self._make_error(expression, str(error)) from None
        return stack[0]

    @contextmanager
    def locate_errors(self, expression: Expression) -> Iterator[None]:
        """Prefix any UsageError from the block with the file and line of `expression`."""
        try:
            yield
        except UsageError as error:
            raise self._make_error(expression, str(error)) from None

    def record_value_count(
        self,
        expression: Expression,
        value_count: int,
        instruction_index: int | None = None,
        message: str = ALWAYS_EMPTY_MESSAGE,
    ) -> None:
        """Record that `expression`, or its instruction at `instruction_index`, operated on `value_count` values.

        If the count is 0 every time, `reject_vacuous_expressions` reports `message`.
        """
        key = expression, instruction_index
        self._vacuity_messages[key] = None if value_count else self._vacuity_messages.get(key, message)

    def reject_vacuous_expressions(self) -> None:
        """Raise UsageError if an expression passed to `record_value_count` never operated on a value."""
        for (expression, _), message in self._vacuity_messages.items():
            if message:
                raise self._make_error(expression, f"`{expression.text}` {message}")

    def _make_error(self, expression: Expression, message: str) -> UsageError:
        return UsageError(f"{shorten_path(self.scenario.path)}:{expression.line}: {message}")

    def _compile_handlers(self, expression: Expression) -> list[Any]:
        """Cache and return the handler of each instruction in `expression`: None for one that reads a variable."""
        self._handlers[expression] = [
            None if instruction.action == "name" else self._make_handler(instruction)
            for instruction in expression.instructions
        ]
        return self._handlers[expression]

    def _make_handler(self, instruction: Instruction) -> Callable[..., Any]:
        """Return the function that computes the value of `instruction` from its operands."""
        context = self.context
        argument = instruction.argument
        if instruction.action == "target":
            return partial(_call_target, context, self.scenario.entries[0] if argument == TEMPLATE else argument)
        if instruction.action == "exact":
            return partial(_call_oracle, context.primary_operation.function if argument == TEMPLATE else argument)
        if instruction.action in ("number", "bits"):
            argument = self._make_literal(instruction)
        elif builtin := (BUILTIN_FUNCTIONS if instruction.action == "word" else BUILTIN_CONSTANTS).get(argument):
            return partial(builtin.function, context) if builtin.takes_context else builtin.function
        return lambda: argument  # a literal, the comparison symbols of a chain, or None for an omitted slice bound

    def _make_literal(self, instruction: Instruction) -> ExactArray:
        if instruction.action == "bits":
            input_format = self.context.primary_operation.input_format
            code = input_format.parse_code(instruction.argument)
            return EncodedArray(input_format, input_format.make_codes(code).reshape(()))
        value, last_digit_unit = instruction.argument
        literal = ExactArray.from_exact([value])
        literal.last_digit_unit = last_digit_unit
        return literal


def _call_target(context: Context, entry: str, *operands: Any) -> Any:
    """Return the masked outputs of the target's `entry`. The last of `operands` is the layout."""
    *arguments, layout = operands
    return masked_values.apply_mask(*context.call_target(entry, ALIASES.get(entry, entry), arguments, layout))


def _call_oracle(function: Function, *arguments: ExactArray) -> ExactArray:
    if len(arguments) < function.arity:
        raise UsageError(f"exact.{TEMPLATE} needs both arguments of {function.name}.")
    return arithmetic.evaluate_function(function, *arguments)
