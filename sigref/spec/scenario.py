"""A loaded scenario: plain data that can be sent to a worker."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from sigref.functions.catalog import ALIASES
from sigref.functions.operation import Operation
from sigref.profiles.model import Profile
from sigref.results.layout_names import Layout
from sigref.storage.files import SPECS_DIRECTORY

TEMPLATE = "f"  # stands for each of a scenario's `functions` in turn
MAX_REPEATS = 10_000


class Instruction(NamedTuple):
    """An operation that pops `operand_count` values from the stack, and pushes one.

    The meaning of `argument` depends on `action`:

    - number: an exact value, and the unit of its last digit if it is a decimal
    - bits: a bit pattern, in hex
    - name: the name of a variable
    - constant: a key of `BUILTIN_CONSTANTS`, or else a value to push
    - word: a key of `BUILTIN_FUNCTIONS`
    - target: the entry of the target to call; the last operand is the layout
    - exact: the `Function` to evaluate exactly, or `TEMPLATE`
    """

    action: Literal["number", "bits", "name", "constant", "word", "target", "exact"]
    argument: Any
    operand_count: int = 0


@dataclass(frozen=True, eq=False)  # hashed by identity, which is fast
class Expression:
    """A compiled expression, with its source text and line number."""

    text: str
    line: int
    instructions: tuple[Instruction, ...]  # in postfix order, so that nothing recurses

    def list_arguments(self, action: str) -> list[Any]:
        """Return the argument of each instruction with this `action`."""
        return [instruction.argument for instruction in self.instructions if instruction.action == action]


Bindings = dict[str, Expression]


@dataclass(frozen=True)
class Scenario:
    """A parsed scenario. Most fields are named after the keys of `schema.ScenarioText`."""

    name: str
    why: str
    path: Path
    line: int
    tags: tuple[str, ...]
    entries: tuple[str, ...]  # the target's functions that it calls, by the names that it uses
    template: str | None  # the one that it calls as f
    is_generic: bool  # it is declared for all functions, so this one was not requested explicitly
    dtypes: tuple[str, ...]
    output_dtypes: tuple[str, ...]
    profiles: tuple[str, ...] | None  # None means all
    opt_in: bool
    examples: tuple[Bindings, ...]
    for_each: dict[str, tuple[Expression, ...]]
    for_all: Bindings
    given: Bindings
    times: Expression | None
    repeat: Bindings
    when: Bindings
    then: tuple[Expression, ...]

    @property
    def functions(self) -> list[str]:
        """The canonical names of the functions that it calls. Input sets are made for the first."""
        return list(dict.fromkeys(ALIASES.get(entry, entry) for entry in self.entries))

    @property
    def is_built_in(self) -> bool:
        """Whether the scenario is from one of sigref's own spec files."""
        return self.path.parent == SPECS_DIRECTORY

    def uses_input_set(self, input_set: str) -> bool:
        """Return True if `for_each` uses the built-in set named `input_set`."""
        return any(
            input_set in expression.list_arguments("constant")
            for expressions in self.for_each.values()
            for expression in expressions
        )

    def applies_to(self, operation: Operation) -> bool:
        """Return True if the scenario covers the input and output types of `operation`."""
        return operation.input_format.matches_dtype_names(self.dtypes) and operation.output_format.matches_dtype_names(
            self.output_dtypes
        )

    def applies_to_profile(self, profile: Profile) -> bool:
        """Return True if the scenario runs under `profile`."""
        return self.profiles is None or profile.scenario_profile_name in self.profiles or profile.name in self.profiles


@dataclass(frozen=True)
class Case:
    """A scenario for one input type."""

    scenario: Scenario
    operations: tuple[Operation, ...]  # one for each of its functions
    # For a rerun after a call that is known to fail:
    narrowing_count: int = 0  # how many times its operations' bounds were narrowed
    skipped_calls: tuple[tuple[Layout, int], ...] = ()  # the layout and length of each call to skip

    @property
    def dtype(self) -> str:
        """The name of the input type."""
        return self.operations[0].input_format.name

    @property
    def name(self) -> str:
        """The test id, `scenario[dtype]`."""
        return f"{self.scenario.name}[{self.dtype}]"
