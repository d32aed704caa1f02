"""The request to read an output log, and the log's parsed contents."""

from dataclasses import dataclass, field
from pathlib import Path

from sigref.errors import UsageError
from sigref.formats.registry import Codes, Format
from sigref.functions.operation import Inputs, Operation
from sigref.loops.records import Array

RADIXES = {"hex": 16, "decimal": 10}


@dataclass(frozen=True)
class LogRequest:
    """The log at `path`, which must have an output for each of `inputs`, and the options for reading it."""

    path: Path
    operation: Operation
    inputs: Inputs
    results_format: str | None = None
    match: str | None = None

    @property
    def count(self) -> int:
        """The number of vectors."""
        return len(self.inputs[0])

    @property
    def output_format(self) -> Format:
        """The number format of the outputs."""
        return self.operation.output_format

    @property
    def radix(self) -> int | None:
        """The radix that --results-format selects, if any."""
        return RADIXES.get(self.results_format or "")

    @property
    def is_binary(self) -> bool:
        """Whether --results-format selects raw binary."""
        return self.results_format == "binary"

    def make_error(self, line: int, message: str) -> UsageError:
        """Return a UsageError with `message`, located at `line` of the log."""
        return UsageError(f"{self.path}:{line}: {message}")


@dataclass
class OutputLog:
    """The outputs that were read from a log, each paired with its input."""

    inputs: Inputs  # of each output. Logged inputs are in the log's order, and may repeat
    codes: Codes
    lines: Array | None = None  # the line number of each output, in a text log
    decimals: str | None = None  # the text of the first outputs, one to a line, if they are decimals
    notes: list[str] = field(default_factory=list)
    has_logged_inputs: bool = False  # if False, the outputs were paired with the vectors by position
