"""Describes the tolerance in force, the exemptions that were used, and the looser options that a target would pass."""

import math
from collections.abc import Iterator
from decimal import ROUND_CEILING, Context

from sigref.accuracy.explanations import Exemption, Requirement
from sigref.errors import FailureKind
from sigref.formats.quantities import append_unit
from sigref.functions.operation import Operation
from sigref.profiles.loader import load_builtin_profile
from sigref.report.failure_blocks import SYMPTOM_DESCRIPTIONS, format_input_count
from sigref.report.text_layout import format_first_names
from sigref.results.failure_groups import FailureGroup, Symptom, group_failures
from sigref.results.operation_result import ACCURACY_TIERS, Failure, OperationResult
from sigref.results.run_report import Report

OUTLIER_SYMPTOMS = (Symptom.NAN, Symptom.INFINITE, Symptom.OUT_OF_RANGE)  # these fail every accuracy tier
ULP_TIERS = ACCURACY_TIERS[:3]
ABSOLUTE_ERROR_TIERS = ACCURACY_TIERS[3:]
MAX_DESCRIBED_RESULTS = 6  # a report with more results states the tolerance only of those that fail
MAX_SUGGESTED_ULP = 2**16  # a larger --max-ulp would accept almost any output
EXEMPTION_DESCRIPTIONS: dict[str, str] = {
    Exemption.FLUSH_TO_ZERO: "a subnormal result is flushed to zero (FTZ)",
    Exemption.FLUSH_TO_SUBNORMAL: "a subnormal result is inaccurate",
    Exemption.FLUSH_TIMES_X: "an intermediate factor underflows before it is multiplied by x",
    Exemption.FLUSH_TIMES_CONSTANT: "an intermediate factor underflows before it is multiplied by a constant",
    Exemption.NAN_TAKES_A_STEP: "a piecewise constant derivative returns one of its constants for NaN",
    Exemption.SUBNORMAL_INPUTS_AS_ZERO: "a subnormal input is treated as zero (DAZ)",
    Exemption.SUBNORMAL_INPUTS_AS_NORMAL: "a subnormal input is treated as the smallest normal number",
    Exemption.NAN_AT_INFINITY: "an infinite argument gives NaN",
    Exemption.SATURATE: "an overflow saturates to the maximum finite value",
    Exemption.BESIDE_JOINTS: "an input next to a breakpoint takes the branch on its other side",
    Exemption.KINK: "the derivative at a kink lies between the one-sided derivatives",
}
# Templates by profile parameter. Its value is given plain, with the output's error unit, and as a multiple of eps.
ADDITIVE_TERM_TEMPLATES = {
    "ulp": "{with_unit}",
    "ulp_per_x": "{with_unit} * |x|",
    "absolute": "{plain} (atol)",
    "relative": "{plain} * |exact value| (rtol)",
    "normal_relative": "{plain} * |exact value| (rtol)",
    "normal_relative_per_x": "{plain} * |exact value| * |x|",
    "input_error": "a backward error of {in_eps}",
    "cancellation": "{in_eps} * the magnitude lost to cancellation",
    "slope_error": "{in_eps} * |x| * the magnitude of the derivative's terms",
}
ALTERNATIVE_TERM_TEMPLATES = {
    "or_absolute": "atol = {plain}",
    "or_relative": "rtol = {plain}",
    "or_steps": "{with_unit} from the correctly rounded value",
    "or_range_fraction": "{plain} of the function's range",
}
QUANTIZED_PARAMETERS = ("ulp", "or_steps", "or_range_fraction")  # no other applies to a quantized output


def describe_alternatives(report: Report, result: OperationResult) -> str | None:
    """Return a sentence on the looser --profile or --max-ulp that a failing `result` passes, or None if there is none.

    If NaN, infinite or out-of-range outputs fail every such option, name the profile that the other outputs pass.
    """
    groups = [subgroup for group in group_failures(result) for subgroup in group.symptom_groups]
    if not groups:
        return None
    alternatives = []
    if result.best_profile and result.best_profile != report.profile:
        alternatives.append(f"passes {result.best_profile} (--profile {result.best_profile})")
    if _violates_only_tolerance(result, groups) and result.max_ulp < MAX_SUGGESTED_ULP:
        max_ulp = Context(prec=2, rounding=ROUND_CEILING).create_decimal(repr(result.max_ulp))
        number = "1" if max_ulp == 1 else f"{max_ulp:,f}"
        max_error = append_unit(number, result.operation.output_format.error_unit)
        alternatives.append(f"is within {max_error} on the tested inputs (--max-ulp {max_ulp:f})")
    if alternatives:
        return f"{result.operation} {' and '.join(alternatives)}."

    outlier_groups = [group for group in groups if group.symptom in OUTLIER_SYMPTOMS]
    other_groups = [group for group in groups if group.symptom not in OUTLIER_SYMPTOMS]
    if other_groups:
        profile = _find_passing_tier(report, result, other_groups)
    elif report.max_ulp is None:
        profile = report.profile
    else:
        profile = f"--max-ulp {report.max_ulp:g}"
    if outlier_groups and profile:
        outliers = " and ".join(map(_describe_outliers, outlier_groups))
        return f"{result.operation} passes {profile}, except for {outliers}."
    return None


def _violates_only_tolerance(result: OperationResult, groups: list[FailureGroup]) -> bool:
    """Return True if some --max-ulp would accept all of `groups`. None relaxes the exact outputs at ±0 and ±inf."""
    if any(group.symptom is not Symptom.INEXACT for group in groups):
        return False
    return all(
        failure.kind in (FailureKind.VALUE, FailureKind.ZERO)
        and failure.rule == Requirement.TOLERANCE
        and not any(math.isinf(x) or x == 0 for x in _decode_span(result, failure))
        for group in groups
        for failure in group.failures
    )


def _decode_span(result: OperationResult, failure: Failure) -> list[float]:
    """Return the minimum and maximum failing inputs of `failure`, or [] if it has no span."""
    return [result.operation.input_format.decode_scalar(int(code, 16)) for code in failure.span]


def _find_passing_tier(report: Report, result: OperationResult, groups: list[FailureGroup]) -> str | None:
    """Return the first of `ABSOLUTE_ERROR_TIERS` that the maximum errors of `result` satisfy, or None.

    Require a floating-point output, a ULP tier as the profile of `report`, and `groups` that are only inexact, at
    finite inputs.
    """
    float_format = result.operation.output_format.as_float
    if not float_format or report.profile not in ULP_TIERS:
        return None
    if any(group.symptom is not Symptom.INEXACT for group in groups):
        return None
    if any(math.isinf(x) for group in groups for failure in group.failures for x in _decode_span(result, failure)):
        return None
    max_relative_error = result.max_ulp * float_format.eps
    for tier in ABSOLUTE_ERROR_TIERS:
        parameters = load_builtin_profile(tier).resolve_parameters(result.operation)
        if result.max_absolute_error <= parameters["or_absolute"] or max_relative_error <= parameters["or_relative"]:
            return tier
    return None


def _describe_outliers(group: FailureGroup) -> str:
    """Return the input count and the symptom of `group`, like "4 inputs with a result above 1"."""
    operation = group.operation
    description = SYMPTOM_DESCRIPTIONS[group.symptom]
    outputs = [operation.output_format.decode_scalar(int(failure.got or "0", 16)) for failure in group.failures]
    if group.symptom is Symptom.OUT_OF_RANGE:
        low, high = operation.function.range
        violated_bounds = []
        if any(y > high for y in outputs):
            violated_bounds.append(f"above {high:g}")
        if any(y < low for y in outputs):
            violated_bounds.append(f"below {low:g}")
        if violated_bounds:
            description = f"a result {' or '.join(violated_bounds)}"
    elif group.symptom is Symptom.NAN:
        if all(map(math.isnan, outputs)):
            description = "NaN"
        elif not any(map(math.isnan, outputs)):
            description = "a number in place of NaN"
    return f"{format_input_count(group)} with {description}"


def list_exemptions(result: OperationResult) -> Iterator[tuple[str, str]]:
    """Yield the description of each exemption that `result` used, and a call whose output needed it."""
    operation = result.operation
    for name, sample in sorted(result.allowances.items()):
        output = operation.output_format.format_value(int(sample.got, 16))
        example = f"{result.function}({operation.format_inputs(sample.input)}) = {output} in {result.dtype}"
        yield EXEMPTION_DESCRIPTIONS.get(name, name.replace("_", " ")), example


def describe_tolerance(result: OperationResult) -> str | None:
    """Return the tolerance of `result` with every term that its profile inherits, or None if it records none."""
    operation = result.operation
    parameters = dict(result.terms)
    if not parameters:
        return None
    if operation.output_format.as_quantized:
        parameters = {name: parameters[name] for name in QUANTIZED_PARAMETERS if name in parameters}
    else:
        parameters.pop("or_range_fraction", None)
    if not (operation.function.gate or operation.function).terms:
        parameters.pop("cancellation", None)
    tolerances = _format_terms(ALTERNATIVE_TERM_TEMPLATES, parameters, operation)
    if additive_terms := _format_terms(ADDITIVE_TERM_TEMPLATES, parameters, operation):
        tolerances.insert(0, " + ".join(additive_terms))
    text = "; or ".join(tolerances) or "correct rounding"
    if parameters.get("rounded_reference") and operation.output_format.as_float:
        text += f", measured from the exact value rounded to {operation.output_format.name}"
    return text


def _format_terms(templates: dict[str, str], parameters: dict[str, float], operation: Operation) -> list[str]:
    """Fill in each of `templates` that has a value in `parameters`. The units are those of the output format."""
    output_format = operation.output_format
    terms = []
    for name, template in templates.items():
        if name in parameters:
            plain = f"{parameters[name]:.3g}"
            fields = {"plain": plain, "with_unit": append_unit(plain, output_format.error_unit)}
            if float_format := output_format.as_float:
                fields["in_eps"] = f"{parameters[name] / float_format.eps:.3g} eps"
            terms.append(template.format_map(fields))
    return terms


def list_tolerance_lines(report: Report) -> Iterator[str]:
    """Yield the lines of `report` on the options that it would pass, the exemptions used, and the tolerances."""
    yield from filter(None, (describe_alternatives(report, result) for result in report.results))
    if report.command in ("check", "sweep") and any(map(group_failures, report.results)):
        flags = "--write-known-failures and --known-failures" if report.command == "check" else "--json and --baseline"
        yield f"To accept the current failures and fail only on new ones, use {flags}."

    examples_by_exemption: dict[str, list[str]] = {}
    for result in report.results:
        for description, example in list_exemptions(result):
            examples_by_exemption.setdefault(description, []).append(example)
    for description, (example, *other_examples) in examples_by_exemption.items():
        suffix = f" and {len(other_examples)} more" if other_examples else ""
        yield f"Allowed by the profile: {description}, as in {example}{suffix}."

    described_results = report.results
    if len(described_results) > MAX_DESCRIBED_RESULTS:
        described_results = [result for result in described_results if not result.conforms]
    operations_by_tolerance: dict[str, list[str]] = {}
    for result in described_results:
        if tolerance := describe_tolerance(result):
            operations_by_tolerance.setdefault(tolerance, []).append(str(result.operation))
    for tolerance, operations in operations_by_tolerance.items():
        scope = f" for {format_first_names(operations)}" if len(report.results) > 1 else ""
        yield f"Tolerance{scope}: {tolerance}."
