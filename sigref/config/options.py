"""The table of options, from which the command line, pytest's flags and ini keys, and the Python API are generated.

pytest loads this module in every run, so it is plain data and imports only light standard modules.
"""

from dataclasses import dataclass, field, fields
from enum import Enum, auto
from typing import Any, Literal, NamedTuple

Command = Literal["check", "sweep", "compare", "export", "verify", "report", "truth", "list"]  # that have options

SPEC_SUFFIXES = (".sigref.yaml", ".sigref.yml")  # of the spec files that are discovered in a directory
TARGET_COMMANDS: tuple[Command, ...] = ("check", "sweep", "compare")  # the commands that call a target
SELECTING_COMMANDS: tuple[Command, ...] = (*TARGET_COMMANDS, "export")  # they select functions and inputs
QUANTIZING_COMMANDS: tuple[Command, ...] = (*SELECTING_COMMANDS, "truth")
REPORTING_COMMANDS: tuple[Command, ...] = ("check", "sweep", "verify", "report")


class ValueKind(Enum):
    """How an option's value is parsed."""

    FLAG = auto()
    TEXT = auto()
    TEXTS = auto()  # the option is repeatable
    INTEGER = auto()  # an integer
    REAL = auto()  # a decimal, a hex float or a ratio


class Option(NamedTuple):
    """The declaration of one option."""

    commands: tuple[Command, ...]  # that accept it
    value_kind: ValueKind
    metavar: str
    help: str
    custom_flag: str | None = None  # where the flag is not derived from `name`
    name: str = ""  # the Python keyword
    default: Any = None
    in_rerun: bool = True  # whether the command that reproduces a failure repeats it

    @property
    def flag(self) -> str:
        """The command-line flag, such as `--max-ulp`."""
        return self.custom_flag or f"--{self.name.replace('_', '-')}"


def _declare_option(
    commands: tuple[Command, ...],
    value_kind: ValueKind,
    metavar: str,
    help: str,
    *,
    default: Any = None,
    flag: str | None = None,
    in_rerun: bool = True,
) -> Any:
    """Return a field of `Options` that has an `Option` in its metadata."""
    option = Option(commands, value_kind, metavar, help, custom_flag=flag, in_rerun=in_rerun)
    return field(default=default, metadata={"option": option})


FLAG, TEXT, TEXTS, INTEGER, REAL = ValueKind


@dataclass
class Options:
    """The value of each option. An option that the command does not accept keeps its default."""

    function: tuple[str, ...] = _declare_option(
        SELECTING_COMMANDS,
        TEXTS,
        "NAME|FORMULA",
        "Only this function, which may have parameters or be a formula. Repeatable.",
        default=(),
        in_rerun=False,
    )
    define: tuple[str, ...] = _declare_option(
        (*SELECTING_COMMANDS, "truth", "list"),
        TEXTS,
        "FILE",
        "Define more functions: a definition file, or NAME = FORMULA. Repeatable.",
        default=(),
    )
    dtype: tuple[str, ...] = _declare_option(
        QUANTIZING_COMMANDS, TEXTS, "TYPE", "Only this input type. Repeatable.", default=(), in_rerun=False
    )
    profile: str = _declare_option(
        (*SELECTING_COMMANDS, "verify"),
        TEXT,
        "NAME|FILE",
        "The accuracy profile. Default: standard, or the vector file's.",
        default="standard",
    )
    max_ulp: float | None = _declare_option(
        (*SELECTING_COMMANDS, "verify"), REAL, "X", "Override the profile's tolerance with X ULP (LSB, if quantized)."
    )
    low: str | None = _declare_option(SELECTING_COMMANDS, TEXT, "X", "The minimum input.", flag="--from")
    high: str | None = _declare_option(SELECTING_COMMANDS, TEXT, "Y", "The maximum input.", flag="--to")
    seed: int = _declare_option(SELECTING_COMMANDS, INTEGER, "N", "The seed for sampled inputs. Default: 0.", default=0)

    calls: str | None = _declare_option(
        TARGET_COMMANDS,
        TEXT,
        "HOW",
        "The target's argument type: numpy, torch, jax, scalar or list; native for C's 16-bit floats.",
    )
    signature: str | None = _declare_option(TARGET_COMMANDS, TEXT, "x,y,n", "The parameters of a C target.")
    device: str | None = _declare_option(TARGET_COMMANDS, TEXT, "DEVICE", "The device of a torch, JAX or ONNX target.")
    grad: bool = _declare_option(
        TARGET_COMMANDS, FLAG, "", "Also check a torch or JAX target's gradient.", default=False
    )
    timeout: float = _declare_option(
        TARGET_COMMANDS, REAL, "SECONDS", "The timeout for one call of the target. Default: 30.", default=30.0
    )
    jobs: int = _declare_option(
        TARGET_COMMANDS, INTEGER, "N", "The number of worker processes. Default: one per available CPU.", default=0
    )

    input_scale: float | None = _declare_option(
        QUANTIZING_COMMANDS, REAL, "X", "The scale of a quantized input: the real value of one LSB."
    )
    input_zero_point: int = _declare_option(
        QUANTIZING_COMMANDS, INTEGER, "N", "The zero point of a quantized input. Default: 0.", default=0
    )
    output_dtype: str | None = _declare_option(
        QUANTIZING_COMMANDS, TEXT, "TYPE", "The output type. Default: the input type."
    )
    output_scale: float | None = _declare_option(
        QUANTIZING_COMMANDS, REAL, "X", "The scale of a quantized output. Default: LiteRT's."
    )
    output_zero_point: int | None = _declare_option(
        QUANTIZING_COMMANDS, INTEGER, "N", "The zero point of a quantized output. Default: LiteRT's."
    )

    keyword: str | None = _declare_option(
        ("check",), TEXT, "EXPRESSION", "Only the scenarios that match, as in pytest.", flag="-k"
    )
    specs: tuple[str, ...] = _declare_option(
        ("check", "export", "list"), TEXTS, "PATH", "Specs to use instead of the built-in ones. Repeatable.", default=()
    )
    effort: str = _declare_option(
        ("check",), TEXT, "quick|normal|thorough", "How many inputs to test. Default: normal.", default="normal"
    )
    known_failures: str | None = _declare_option(
        ("check",), TEXT, "FILE", "Expected failures, which do not fail the run."
    )
    write_known_failures: str | None = _declare_option(
        ("check",), TEXT, "FILE", "Record this run's failures in FILE, keeping its existing reasons.", in_rerun=False
    )

    samples: int | Literal["all"] | None = _declare_option(
        ("sweep", "compare"), INTEGER, "N|all", "Test a seeded sample of N inputs, or all pairs of two arguments."
    )
    shard: str | None = _declare_option(
        ("sweep",), TEXT, "I/N", "Run shard I of N, for `sigref report` to merge.", in_rerun=False
    )
    scheduler: str | None = _declare_option(
        ("sweep",), TEXT, "ADDRESS", "Run on a dask.distributed cluster.", in_rerun=False
    )
    baseline: str | None = _declare_option(
        ("sweep",), TEXT, "RESULT.json", "Fail only on regressions from this result.", in_rerun=False
    )

    slack: float = _declare_option(
        ("compare",), REAL, "X", "The allowed increase in a region's error, in ULP. Default: 1.", default=1.0
    )
    same_bits: bool = _declare_option(("compare",), FLAG, "", "Fail if any output differs bitwise.", default=False)

    json: str | None = _declare_option(
        (*REPORTING_COMMANDS, "compare"), TEXT, "FILE", "Write the result as JSON.", in_rerun=False
    )
    junit: str | None = _declare_option(
        REPORTING_COMMANDS, TEXT, "FILE", "Write the result as JUnit XML.", in_rerun=False
    )
    html: str | None = _declare_option(
        REPORTING_COMMANDS, TEXT, "FILE", "Write the result as an HTML page with plots.", in_rerun=False
    )


OPTIONS: tuple[Option, ...] = tuple(
    option_field.metadata["option"]._replace(name=option_field.name, default=option_field.default)
    for option_field in fields(Options)
)


def list_command_options(command: Command) -> list[Option]:
    """Return the options that `command` accepts, in declaration order."""
    return [option for option in OPTIONS if command in option.commands]
