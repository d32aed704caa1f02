"""The result for one function in one type, as `--json` stores it. Values are bit patterns, as `0x…` text."""

import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from sigref.functions.catalog import Catalog
from sigref.functions.operation import Operation, Quantization
from sigref.results.causes import Cause
from sigref.results.layout_names import StoredLayout

ACCURACY_TIERS = ("exact", "strict", "standard", "absolute", "approx")  # each accepts all that the previous one does
MAX_WORST_SAMPLES = 10
# The fields of an `OperationResult` that add up when two are merged.
COUNT_FIELDS = ("inputs", "unjudged", "violations", "misrounded", "flushed", "range_breaks", "monotonicity_breaks")
FIRST_CALL = "first_call"  # the scenario name for failures of calls outside scenarios, such as discovery calls
MAX_LISTED_INPUTS = 100  # a failure lists its inputs if it has no more than this


@dataclass(order=True)
class ErrorSample:
    """One input, the target's output for it, and the error of that output."""

    input: list[str]
    got: str
    ulp: float  # signed; 0 where the output is not finite, or is an allowed flush
    excess: float = 0.0  # the error as a multiple of the tolerance at this input

    @property
    def severity_key(self) -> tuple[bool, float]:
        """A sort key: whether the error is infinite, and then its magnitude."""
        return self.excess == sys.float_info.max and not self.ulp, abs(self.ulp)


@dataclass
class Violations:
    """The failing outputs of one kind in one region."""

    count: int
    lowest: ErrorSample  # by x
    highest: ErrorSample
    worst: ErrorSample  # with the maximum error
    # The minimum and the maximum of the signed errors and 0. Empty in files of versions up to 0.2.
    error_range: list[float] = field(default_factory=list, compare=False)
    # Those with a finite error and those with an infinite one, if there are both.
    subtotals: list["Violations"] = field(default_factory=list)


@dataclass
class Region:
    """A quarter of a binade of x (of a − b for softmax2). See `sigref.results.regions`."""

    index: int
    inputs: int
    least_ulp: float  # the minimum of the signed errors and 0
    greatest_ulp: float  # their maximum
    violations: dict[str, Violations] = field(default_factory=dict)  # by kind
    limit_ulp: float | None = None  # the profile's tolerance in the middle of the region


@dataclass
class FailingOutputs:
    """Outputs of one call that fail in one way, as integer codes. Known failures are matched against them."""

    kind: str  # a FailureKind
    layout: StoredLayout
    length: int  # of the call
    indices: list[int]
    inputs: list[list[int]]  # one list for each argument
    outputs: list[int]


@dataclass
class Failure:
    """The failures of one kind in one scenario, on one side of zero, with one input and output as an example."""

    scenario: str
    kind: str  # a FailureKind
    message: str
    input: list[str] = field(default_factory=list)
    got: str | None = None  # the actual output
    expected: str | None = None  # the correctly rounded exact value
    count: int = 1  # of distinct inputs
    span: list[str] = field(default_factory=list)  # the minimum and the maximum failing x
    then: str | None = None  # the scenario's condition that is false
    why: str | None = None  # the scenario's rationale
    functions: list[str] = field(default_factory=list)  # all that the scenario calls
    where: str | None = None  # file and line
    values: dict[str, str] = field(default_factory=dict)  # the scenario's variables, formatted for display
    length: int | None = None  # of the batch, where that may matter
    position: int | None = None  # the index in that batch
    layout: StoredLayout | None = None  # unless plain
    stderr: str | None = None
    known: str | None = None  # the reason why this does not fail the run
    inputs: list[str] = field(default_factory=list)  # all that fail, if they are few; two arguments share a text
    rule: str | None = None  # the requirement of the profile that `got` violates
    error: float | None = None  # of `got`, in ULP or LSB, where it is finite
    tolerance: float | None = None  # at `input`, in the same unit
    excess: float = 0.0  # the error as a multiple of the tolerance
    in_some_batches: bool = False  # the same input was correct in another batch
    cause: Cause | None = None
    # These two are used only for known failures, and are never stored.
    exception_type: str | None = field(default=None, compare=False)  # the class name of what the target raised
    failing_outputs: list[FailingOutputs] = field(default_factory=list, repr=False, compare=False)

    def set_example(self, operation: Operation, input_codes: Iterable[int], actual_code: int) -> None:
        """Set `input` and `got` from the codes of the arguments and of the actual output of `operation`."""
        self.input = [operation.input_format.format_hex(code) for code in input_codes]
        self.got = operation.output_format.format_hex(actual_code)

    def decode_actual_and_expected(self, operation: Operation) -> list[float]:
        """Return the values of `got` and `expected` in the output format of `operation`. A missing one is code 0."""
        return [operation.output_format.decode_scalar(int(text or "0", 16)) for text in (self.got, self.expected)]


@dataclass
class OperationResult:
    """The error statistics and the failures of one function in one type."""

    function: str
    dtype: str
    conforms: bool = True
    best_profile: str | None = ACCURACY_TIERS[0]
    inputs: int = 0
    violations: int = 0
    misrounded: int = 0
    flushed: int = 0
    max_ulp: float = 0.0
    worst_input: list[str] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    cause: str | None = None  # those of the failures, as text
    max_absolute_error: float = 0.0
    range_breaks: int = 0
    monotonicity_breaks: int = 0
    mean_error: float | None = None  # in LSB, for a quantized type
    quantization: Quantization | None = None
    errors_beyond: dict[str, int] = field(default_factory=dict)  # how many errors exceed each number of ULP
    worst: list[ErrorSample] = field(default_factory=list)
    regions: list[Region] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    allowances: dict[str, ErrorSample] = field(default_factory=dict)  # an output that needed each exemption used
    failing_inputs: int = 0  # each counted once, where `violations` counts every output
    unjudged: int = 0  # those of `inputs` for which the profile accepts any output
    definitions: list[dict[str, Any]] = field(default_factory=list)  # those that the function needs, unless built in
    terms: dict[str, float | bool] = field(default_factory=dict)  # the profile's parameters for this operation
    # A sweep's monotonicity violations by region index, if the profile forbids them.
    monotonicity_counts: dict[str, int] = field(default_factory=dict)
    unattributed_cause: str | None = None  # a stored cause that names none of the failures

    @property
    def operation(self) -> Operation:
        """The operation, rebuilt from the stored names, quantization and definitions."""
        function = Catalog.from_stored_definitions(self.definitions).get_function(self.function)
        return Operation.from_names(function, self.dtype, self.quantization)

    @property
    def failed_tier_count(self) -> int:
        """The number of `ACCURACY_TIERS` that the outputs fail."""
        return ACCURACY_TIERS.index(self.best_profile) if self.best_profile else len(ACCURACY_TIERS)

    @property
    def is_all_known(self) -> bool:
        """True if there are failures, and every one is a known failure."""
        return bool(self.failures) and all(failure.known for failure in self.failures)

    def lower_best_tier(self, failed_tier_count: int) -> None:
        """Lower `best_profile`, if necessary, so that at least `failed_tier_count` tiers fail."""
        self.best_profile = (*ACCURACY_TIERS, None)[max(failed_tier_count, self.failed_tier_count)]

    def add_failures(self, failures: Iterable[Failure]) -> None:
        """Append `failures`, and update `conforms`."""
        self.failures += failures
        self.conforms = not self.failures and not self.violations

    def merge_result(self, other: "OperationResult") -> None:
        """Add `other`, another part of the same run. The figures do not depend on the order of the parts."""
        if other.mean_error is not None and other.inputs:
            total_error = round((self.mean_error or 0) * self.inputs) + round(other.mean_error * other.inputs)
            self.mean_error = total_error / (self.inputs + other.inputs)
        for name in COUNT_FIELDS:
            setattr(self, name, getattr(self, name) + getattr(other, name))
        for threshold, count in other.errors_beyond.items():
            self.errors_beyond[threshold] = self.errors_beyond.get(threshold, 0) + count
        for index, count in other.monotonicity_counts.items():
            self.monotonicity_counts[index] = self.monotonicity_counts.get(index, 0) + count
        self.max_absolute_error = max(self.max_absolute_error, other.max_absolute_error)
        self.merge_worst_samples(other.worst)
        self.lower_best_tier(other.failed_tier_count)
        self.add_failures(other.failures)
        self.cause = self.cause or other.cause
        self.terms = self.terms or other.terms
        self.unattributed_cause = self.unattributed_cause or other.unattributed_cause
        for name, sample in other.allowances.items():
            self.allowances[name] = min(sample, self.allowances.get(name, sample))
        self.notes += [note for note in other.notes if note not in self.notes]
        regions = {region.index: region for region in self.regions}
        for region in other.regions:
            existing = regions.get(region.index)
            regions[region.index] = self._merge_regions(existing, region) if existing else region
        self.regions = [regions[index] for index in sorted(regions)]

    def merge_worst_samples(self, samples: list[ErrorSample]) -> None:
        """Keep the largest errors of `worst` and `samples`, and update `max_ulp` and `worst_input`."""
        distinct = {(*sample.input, sample.got): sample for sample in [*samples, *self.worst]}.values()
        self.worst = sorted(distinct, key=lambda sample: (-abs(sample.ulp), sample.input))[:MAX_WORST_SAMPLES]
        if self.worst:
            self.max_ulp = abs(self.worst[0].ulp)
            self.worst_input = self.worst[0].input

    def get_axis_position(self, sample: ErrorSample) -> float:
        """Return where the input of `sample` lies on the x axis of a report."""
        return _get_axis_position(self.operation, sample)

    def _merge_regions(self, a: Region, b: Region) -> Region:
        violations = a.violations | b.violations
        for kind in a.violations.keys() & b.violations.keys():
            violations[kind] = self.merge_violations([a.violations[kind], b.violations[kind]])
        return Region(
            index=a.index,
            inputs=a.inputs + b.inputs,
            least_ulp=min(a.least_ulp, b.least_ulp),
            greatest_ulp=max(a.greatest_ulp, b.greatest_ulp),
            violations=violations,
            limit_ulp=a.limit_ulp,
        )

    def merge_violations(self, chunks: list[Violations]) -> Violations:
        """Return the total of `chunks`, with subtotals if they have both finite and infinite errors."""
        operation = self.operation
        total = _sum_violations(chunks, operation)
        leaves = [leaf for part in chunks for leaf in part.subtotals or [part]]
        finite = [leaf for leaf in leaves if not leaf.worst.severity_key[0]]
        infinite = [leaf for leaf in leaves if leaf.worst.severity_key[0]]
        if finite and infinite and total.error_range:
            total.subtotals = [_sum_violations(finite, operation), _sum_violations(infinite, operation)]
        return total


def _sum_violations(chunks: list[Violations], operation: Operation) -> Violations:
    """Return the total of `chunks`, without subtotals. Sorting breaks ties, so their order does not matter."""
    get_position = partial(_get_axis_position, operation)
    total = Violations(
        count=sum(part.count for part in chunks),
        lowest=min(sorted(part.lowest for part in chunks), key=get_position),
        highest=max(sorted(part.highest for part in chunks), key=get_position),
        worst=max(sorted(part.worst for part in chunks), key=lambda sample: sample.severity_key),
    )
    if all(part.error_range for part in chunks):
        total.error_range = [min(part.error_range[0] for part in chunks), max(part.error_range[1] for part in chunks)]
    return total


def _get_axis_position(operation: Operation, sample: ErrorSample) -> float:
    return float(operation.get_axis_positions(operation.parse_inputs(sample.input))[0])


def make_empty_result(operation: Operation) -> OperationResult:
    """Return a conforming result for `operation` with no inputs."""
    function = operation.function
    return OperationResult(
        function.name,
        operation.input_format.name,
        quantization=operation.quantization,
        definitions=function.definitions,
    )
