"""`sigref verify`: checks logged outputs with the same checker and report as those of a live target."""

import re
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from sigref import oracle
from sigref.accuracy.accumulator import ErrorAccumulator
from sigref.accuracy.checker import AccuracyChecker
from sigref.accuracy.region_tolerances import add_region_tolerances
from sigref.commands.verify import output_log, row_offsets
from sigref.commands.verify.log_model import LogRequest, OutputLog
from sigref.config.settings import Settings
from sigref.errors import UsageError
from sigref.loops.records import Array
from sigref.profiles.loader import load_profile_set
from sigref.profiles.model import ProfileSet
from sigref.results import regions
from sigref.results.causes import Cause, CauseKind
from sigref.results.operation_result import OperationResult
from sigref.results.provenance import Provenance
from sigref.results.run_report import PartialReport, Report, RunRequest
from sigref.storage.files import hash_file
from sigref.vectors.reader import read_vectors

MAX_DIAGNOSED_OUTPUTS = 1 << 17  # enough to find a cause
UNLIMITED_DIGITS = 99


def verify_outputs(
    settings: Settings, vectors: Path, results: Path, results_format: str | None, match: str | None
) -> Report:
    """Check the outputs logged in the file `results` against the JSON file `vectors`, and return the report.

    `results_format` and `match` are the values of --results-format and --match.
    """
    start_time = time.perf_counter()
    operation, stored_profile, inputs = read_vectors(vectors)
    if "profile" in settings.explicit_options:
        profile_set = settings.profile_set
    else:
        profile_set = replace(
            load_profile_set("exact", settings.max_ulp), profile=stored_profile.with_max_ulp(settings.max_ulp)
        )
    profile = profile_set.profile
    request = LogRequest(results, operation, inputs, results_format, match)
    if not profile.covers_operation(operation):
        raise UsageError(f"the profile {profile.name} has no rule for {operation}.")
    log = output_log.read_output_log(request)
    accumulator = ErrorAccumulator(operation, profile_set)
    failing_rows = np.flatnonzero(accumulator.check_outputs(log.inputs, log.codes))
    result = accumulator.build_result()
    result.notes += log.notes
    if len(failing_rows):
        _require_enough_digits(request, log, failing_rows)
        _reject_lookup_table(request, log, profile_set)
        result.add_failures(regions.build_failures(result, "verify"))
        _diagnose_failures(result, accumulator.checker, request, log, failing_rows)
    add_region_tolerances(PartialReport(results=[result]), profile)
    fingerprint = (
        {str(results.resolve()): hash_file(results)} if results.is_file() else {}
    )  # a pipe cannot be read again
    report = Report(
        target=str(results),
        profile=profile.name,
        command="verify",
        max_ulp=profile.max_ulp,
        results=[result],
        asked=RunRequest(low=operation.bounds.low, high=operation.bounds.high),
        provenance=Provenance(fingerprint).with_host_details(),
    )
    report.add_duration(f"verify_{result.function}", result.dtype, time.perf_counter() - start_time)
    return report.with_verdict()


def _diagnose_failures(
    result: OperationResult, checker: AccuracyChecker, request: LogRequest, log: OutputLog, failing_rows: Array
) -> None:
    """Add a cause to the failures of `result`. A row offset in `log` overrides any other cause."""
    from sigref import diagnosis  # imported lazily: a passing run does not need it

    rows = np.union1d(failing_rows[:MAX_DIAGNOSED_OUTPUTS], np.arange(min(len(log.codes), MAX_DIAGNOSED_OUTPUTS)))
    diagnosis.diagnose_output_log(result, checker, tuple(column[rows] for column in log.inputs), log.codes[rows])
    if offset_description := row_offsets.describe_offsets(replace(request, inputs=log.inputs), log.codes, log.lines):
        cause = Cause(
            CauseKind.ROW_OFFSET, offset_description, "Check the latency, and that no row is lost on the way."
        )
        for failure in result.failures:
            failure.cause = cause
        result.cause = str(cause)


def _reject_lookup_table(request: LogRequest, log: OutputLog, profile_set: ProfileSet) -> None:
    """Raise UsageError if `log` has an output for every input code, in a table's order and not the vectors'."""
    input_format = request.operation.input_format
    if log.has_logged_inputs or len(request.inputs) > 1 or request.count != 1 << input_format.bits:
        return
    codes = request.inputs[0]
    orders = {
        "address order (by the input's bit pattern)": np.sort(codes),
        "ascending order of the input's value": codes[np.argsort(input_format.decode(codes), kind="stable")],
    }
    gross_error_count = row_offsets.count_gross_errors(replace(request, inputs=log.inputs), log.codes)
    for description, table_inputs in orders.items():
        if row_offsets.count_gross_errors(replace(request, inputs=(table_inputs,)), log.codes) < gross_error_count / 8:
            failing_count = np.count_nonzero(
                ErrorAccumulator(request.operation, profile_set).check_outputs((table_inputs,), log.codes)
            )
            raise UsageError(
                f"{request.path} is a table in {description}, but the vectors are in another order. In the table's "
                f"order, {failing_count:,} of {request.count:,} results fail. Write each input beside its result, as "
                "in `x=0x05 got=0x0a`, or list the results in the vectors' order."
            )


def _require_enough_digits(request: LogRequest, log: OutputLog, failing_rows: Array) -> None:
    """Raise UsageError if rounding by a format such as %f or %g explains the failure of all `failing_rows`."""
    float_format = request.output_format.as_float
    if not log.decimals or not float_format:
        return
    numbers = re.findall(r"(?m)^[-+]?(?=[\d.])(\d*)\.?(\d*)(e.*)?$", log.decimals)
    significant_digits = max(
        (len((integer + fraction).lstrip("0")) for integer, fraction, _ in numbers), default=UNLIMITED_DIGITS
    )
    decimal_places = max(
        (UNLIMITED_DIGITS if exponent else len(fraction) for _, fraction, exponent in numbers), default=UNLIMITED_DIGITS
    )
    round_trip_digits = int(float_format.precision * 0.302) + 2  # log10(2) digits for each bit
    actual = float_format.decode(log.codes[failing_rows])
    failing_inputs = tuple(column[failing_rows] for column in log.inputs)
    expected = float_format.decode(oracle.round_correctly(request.operation, failing_inputs))
    with np.errstate(all="ignore"):
        significand_error = (
            abs(expected) * 10.0 ** (1 - significant_digits) * (significant_digits < round_trip_digits - 1)
        )
        fixed_point_error = 10.0**-decimal_places if decimal_places < UNLIMITED_DIGITS else 0.0
        printing_error = np.maximum(significand_error, fixed_point_error)
        if min(significant_digits, decimal_places) >= 3 and (abs(actual - expected) <= printing_error).all():
            raise UsageError(
                f"{request.path} has too few digits to check {float_format.name} by. "
                f"Print with %.{round_trip_digits}g, or as bit patterns."
            )
