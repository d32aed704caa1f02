"""The file format of known failures."""

import math
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, StringConstraints, model_validator

from sigref.errors import FailureKind, UsageError, make_unknown_name_error
from sigref.formats import literals
from sigref.formats.registry import normalize_dtype_name
from sigref.functions.operation import Inputs, Operation
from sigref.results import acceptance
from sigref.results.acceptance import INFINITE, FailureBounds, Interval, ObservedFailures, Regression
from sigref.results.failure_groups import WRONG_OUTPUT_KINDS
from sigref.results.observations import get_failure_kind
from sigref.results.operation_result import Failure
from sigref.storage.documents import Model, Names, OneOrMany, Real, Scalar, Version

ENTRY_KINDS = (*map(str, FailureKind), INFINITE)
Bound = Annotated[Real, Field(ge=0)]


@cache
def parse_interval(text: str) -> Interval:
    """Return the endpoints of `text`, which is an interval such as `-104 to -1.5`, one number, or `nan`."""
    low_text, _, high_text = text.partition(" to ")
    low = literals.to_float(literals.parse_exact(low_text))
    high = literals.to_float(literals.parse_exact(high_text or low_text))
    if low > high:
        raise UsageError(f"the endpoints of {text!r} run backwards. Put the lower one first.")
    if high_text and (math.isnan(low) or math.isnan(high)):
        raise UsageError(f"the interval {text!r} has NaN as an endpoint. List `nan` by itself.")
    return low, high


def _validate_interval(text: str) -> str:
    parse_interval(text)
    return text


def _validate_kinds(names: list[str]) -> list[str]:
    for name in set(names) - set(ENTRY_KINDS):
        raise make_unknown_name_error("kind", name, ENTRY_KINDS)
    return names


IntervalText = Annotated[Scalar, AfterValidator(_validate_interval)]


class Entry(Model):
    """One known failure. It names a function, a type and kinds of failure, or else a scenario."""

    target: str | None = None
    """The target, as the report names it. Default: every target."""
    function: str | None = None
    """With a scenario, the default is every function that it calls."""
    dtype: Annotated[str, AfterValidator(normalize_dtype_name)] | None = None
    """With a scenario, the default is every type."""
    scenario: str | None = None
    """Only failures of this scenario are known."""
    kinds: Annotated[Names, AfterValidator(_validate_kinds)] = []
    """The kinds of failure that are known: those of --json, and `infinite`. With a scenario, the default is all."""
    exceptions: Names = []
    """The class names of the exceptions that are known, such as `ValueError`. Default: any."""
    inputs: OneOrMany[IntervalText] = []
    """Where the first argument lies: `-104 to -1.5`, one number, or `nan`. Default: anywhere."""
    ranges: dict[str, OneOrMany[IntervalText]] = {}
    """Where each other argument lies, by name. For softmax2, `a - b` is a name too."""
    max_ulp: Bound | None = None
    """The maximum error of a finite output, in ULP, or in LSB for a quantized type."""
    max_absolute_error: Bound | None = None
    """The maximum absolute error of a finite output."""
    errors: dict[str, dict[IntervalText, IntervalText]] = {}
    """For each argument name: intervals of that argument, each with the limits of the signed error in ULP or LSB."""
    outputs: OneOrMany[IntervalText] | None = None
    """The outputs accepted where the output or the exact value is infinite or NaN. `[]` accepts none. Default: any."""
    layouts: Names = []
    """Only failures in these layouts are known."""
    length: int | None = None
    """Only failures in a batch of this length are known."""
    lengths: OneOrMany[IntervalText] = []
    """Only failures in batches of these lengths are known: `8 to inf`, or one number."""
    vector_width: Annotated[int, Field(ge=1, le=1 << 31)] = 1
    """The number of elements in a vector, for `lanes` and `remainder_only`."""
    lanes: OneOrMany[Annotated[int, Field(ge=0)]] = []
    """Only failures at these indices modulo `vector_width` are known."""
    remainder_only: bool = False
    """Only failures after the last full vector of a batch are known."""
    conditions: OneOrMany[str] = []
    """Only these conditions of the scenario's `then` are known to be false."""
    in_some_batches: bool = False
    """Only inputs that are correct in some other batch, or in another lane, are known to fail."""
    example: Scalar | None = None
    """An input that fails, with a space between two arguments. Once it passes, the entry is stale."""
    profile: str = "standard"
    """The profile under which the example fails."""
    reason: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if not self.scenario and not (self.function and self.dtype and self.kinds):
            raise UsageError("a known failure needs `function`, `dtype` and `kinds`, or else a `scenario`.")
        if (self.lanes or self.remainder_only) and self.vector_width == 1:
            raise UsageError("`lanes` and `remainder_only` need a `vector_width` of at least 2.")
        if self.lanes and max(self.lanes) >= self.vector_width:
            raise UsageError(f"lane {max(self.lanes)} is not below the `vector_width` of {self.vector_width}.")
        if (self.ranges or self.errors) and not self.function:
            raise UsageError("`ranges` and `errors` need a `function`, whose arguments they name.")
        return self

    @property
    def is_legacy(self) -> bool:
        """True if it accepts wrong outputs without `outputs`, or false conditions without `conditions`, as in 0.2."""
        if not self.kinds or FailureKind.CONDITION in self.kinds:
            return not self.conditions
        return self.outputs is None and not {*WRONG_OUTPUT_KINDS, INFINITE}.isdisjoint(self.kinds)

    def matches_operation(self, operation: Operation) -> bool:
        """Return True if the entry's function and type, where it names them, are those of `operation`."""
        return self.function in (None, operation.function.name) and self.dtype in (None, operation.input_format.name)

    def parse_example(self, operation: Operation) -> Inputs:
        """Return `example`, which must be set, as one row of inputs of `operation`."""
        assert self.example
        input_format = operation.input_format
        return tuple(input_format.make_codes(input_format.parse_code(text)) for text in self.example.split())

    def contains_input(self, x: float) -> bool:
        """Return True if `inputs` is empty or contains `x`. NaN is contained only where `nan` is listed."""
        intervals = list(map(parse_interval, self.inputs))
        return not intervals or bool(acceptance.contains_values(intervals, np.array([x]))[0])

    def matches_failure(self, failure: Failure, operation: Operation) -> bool:
        """Return True if the entry accepts the kind, layout and length of `failure`, whatever its input and error."""
        if not self.matches_operation(operation) or not self.matches_condition(failure):
            return False
        bounds = replace(self.get_bounds(operation), lanes=(), remainder_only=False)
        observed = ObservedFailures(
            kind=get_failure_kind(failure, operation),
            row_count=1,
            exception_type=failure.exception_type,
            layout=failure.layout or "plain",
            lengths=np.array([math.inf if failure.length is None else failure.length]),
        )
        return not {Regression.KIND, Regression.BATCH} & set(acceptance.find_regressions(observed, bounds))

    def matches_condition(self, failure: Failure) -> bool:
        """Return False if `failure` is a false condition other than those in `conditions`."""
        return failure.kind != FailureKind.CONDITION or not self.conditions or failure.then in self.conditions

    def get_bounds(self, operation: Operation) -> FailureBounds:
        """Return the failures of `operation` that this entry accepts."""
        kinds = set(self.kinds)
        if FailureKind.VALUE in kinds:
            kinds.add(FailureKind.ZERO)  # a known error may turn a small output into 0
            if self.scenario:  # version 0.1 had no other kind for it
                kinds.add(INFINITE)
        arguments = {operation.function.arguments[0]: self.inputs, **self.ranges}
        max_ulp = math.inf if self.max_ulp is None else self.max_ulp
        lengths = list(map(parse_interval, self.lengths))
        if self.length is not None:
            lengths.append((self.length, self.length))
        return FailureBounds(
            kinds=kinds,
            exception_types=self.exceptions,
            arguments={name: list(map(parse_interval, texts)) for name, texts in arguments.items()},
            error=(-max_ulp, max_ulp),
            local_errors={
                name: [(parse_interval(interval), parse_interval(limits)) for interval, limits in rows.items()]
                for name, rows in self.errors.items()
            },
            max_absolute_error=math.inf if self.max_absolute_error is None else self.max_absolute_error,
            outputs=None if self.outputs is None else list(map(parse_interval, self.outputs)),
            layouts=self.layouts,
            lengths=lengths,
            vector_width=self.vector_width,
            lanes=self.lanes,
            remainder_only=self.remainder_only,
        )


class KnownFailuresFile(Model):
    """Failures that do not fail a sigref run."""

    sigref: Version = "1"
    known_failures: OneOrMany[Entry]


def is_from_version_1(scenario: str) -> bool:
    """Return True if version 1, which wrote an entry for each scenario, had `scenario` with fixed inputs."""
    return any(scenario == name or scenario.endswith(f"_{name}") for name in _read_version_1_scenarios())


@cache
def _read_version_1_scenarios() -> list[str]:
    return Path(__file__).with_name("version-1-scenarios.txt").read_text("utf-8").split()
