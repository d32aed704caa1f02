"""Causes in how a kernel dequantizes its inputs and quantizes its outputs."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from sigref.diagnosis.curve_fit import INITIAL_FACTORS, CurveFitter, FaultModel
from sigref.diagnosis.sampled_curve import SampledCurve
from sigref.formats.registry import Floats, QuantizedFormat
from sigref.results.causes import Cause, CauseKind

# Truncation has errors from 0 to 1 LSB, with a mean of 1/2.
MIN_BIAS_LSB = 0.3
MAX_BIAS_LSB = 0.7
MAX_BIAS_DEVIATION_LSB = 0.55  # of one error from that mean
MIN_BIASED_FRACTION = 0.98


def generate_quantization_models(fitter: CurveFitter) -> Iterator[FaultModel]:
    """Yield models of a wrong scale, zero point or signedness of each quantized type, fitted by `fitter`."""
    operation = fitter.curve.operation
    if input_format := operation.input_format.as_quantized:
        yield from _generate_input_models(fitter, input_format)
    if output_format := operation.output_format.as_quantized:
        yield from _generate_output_models(fitter, output_format)


def generate_wrapped_argument_models(curve: SampledCurve) -> Iterator[FaultModel]:
    """Yield models in which a quantized x is converted to a fixed-point type with too few integer bits."""
    if not curve.operation.input_format.as_quantized:
        return

    def evaluate_wrapped(limit: int, x: Floats) -> Floats:
        return curve.evaluate_formula((x + limit) % (2 * limit) - limit)

    for integer_bits in range(8):
        limit = 2**integer_bits
        cause = Cause(CauseKind.WRAPAROUND, f"an x beyond ±{limit} wraps around", "Saturate it.")
        yield FaultModel(cause, partial(evaluate_wrapped, limit), is_flexible=True)


def detect_output_wraparound(curve: SampledCurve) -> Cause | None:
    """Detect wrong outputs that equal the unsaturated exact value without its high bits."""
    output_format = curve.operation.output_format.as_quantized
    wrong = curve.select_samples(curve.is_wrong)
    if not output_format or not len(wrong):
        return None
    modulus = 2**output_format.bits
    wrap_counts = (curve.evaluate_formula(wrong.x) - wrong.actual) / output_format.scale / modulus
    integers = np.rint(wrap_counts)
    if np.all((integers != 0) & (abs(wrap_counts - integers) <= 2 / modulus)):
        evidence = f"outputs beyond the range of {output_format.name}, as at x = {wrong.x[0]:.6g}, wrap around"
        return Cause(CauseKind.WRAPAROUND, evidence, "Saturate before narrowing.")
    return None


def detect_rounding_bias(curve: SampledCurve) -> Cause | None:
    """Detect quantized outputs that are the exact values rounded in one direction, instead of to nearest."""
    output_format = curve.operation.output_format.as_quantized
    unsaturated = curve.select_samples(
        (curve.expected > curve.expected.min()) & (curve.expected < curve.expected.max())
    )
    if not output_format or len(unsaturated) <= 16:
        return None
    exact_values = unsaturated.evaluate_formula(unsaturated.x)
    for sign, directions in ((1, ("down", "up")), (np.sign(exact_values), ("towards zero", "away from zero"))):
        lsb_errors = (unsaturated.actual - exact_values) / output_format.scale * sign
        bias = lsb_errors.mean()
        is_biased = abs(lsb_errors - np.sign(bias) / 2) < MAX_BIAS_DEVIATION_LSB
        if MIN_BIAS_LSB < abs(bias) < MAX_BIAS_LSB and np.mean(is_biased) > MIN_BIASED_FRACTION:
            evidence = f"every output is rounded {directions[int(bias > 0)]}, by {abs(bias):.2f} LSB on average"
            return Cause(CauseKind.BIAS, evidence, "Round to nearest instead of truncating.")
    return None


def _generate_input_models(fitter: CurveFitter, input_format: QuantizedFormat) -> Iterator[FaultModel]:
    f = fitter.curve.evaluate_formula
    scale = input_format.scale
    zero_point = input_format.zero_point
    low = input_format.value_limits[0]
    span = scale * 2**input_format.bits

    half_range = 1 << (input_format.bits - 1)
    initial_shifts = [0, zero_point, -zero_point, *np.linspace(-half_range, half_range, 33)]
    shift = round(fitter.fit_unknown(lambda lsb_count, x: f(x + lsb_count * scale), initial_shifts))
    if abs(shift) == 1 and shift != zero_point:
        evidence = f"each output belongs to the {'next' if shift > 0 else 'previous'} input"
        cause = Cause(CauseKind.TABLE_INDEX, evidence, "Check the index and the zero point.")
    else:
        evidence = f"the outputs are those for an input zero point of {zero_point - shift}, not {zero_point}"
        cause = Cause(CauseKind.ZERO_POINT, evidence, "Check the kernel's zero point, and --input-zero-point.")
    yield FaultModel(cause, lambda x: f(x + shift * scale))

    evidence = "the input is read with the opposite signedness, which shifts its zero point by half the range"
    cause = Cause(CauseKind.ZERO_POINT, evidence, "Check the table's index, --dtype and --input-zero-point.")
    yield FaultModel(cause, lambda x: f((x - low + span / 2) % span + low))

    cause = Cause(CauseKind.WRAPAROUND, "the input's top bit is read with the opposite sign", "Check the input's type.")
    sign = 1 if input_format.ordinal_limits[0] < 0 else -1
    yield FaultModel(cause, lambda x: f(x + sign * span * (sign * (x - low - span / 2 + scale / 2) < 0)))

    cause = Cause(CauseKind.WRAPAROUND, "codes below the zero point wrap around", "Subtract it in int.")
    yield FaultModel(cause, lambda x: f(x + span * (x < 0)))

    yield from generate_wrapped_argument_models(fitter.curve)

    factor = fitter.fit_unknown(lambda k, x: f(k * x), [*INITIAL_FACTORS, 1 / scale])
    evidence = f"the outputs are those for an input scale of {scale * factor:.4g}, not {scale:.4g}"
    cause = Cause(CauseKind.SCALE, evidence, "Check the kernel's scale, and --input-scale.")
    yield FaultModel(cause, lambda x: f(factor * x))

    gain, offset = fitter.fit_unknowns(lambda k, c, x: f(k * x + c), [(k, 0) for k in INITIAL_FACTORS])
    evidence = (
        f"the outputs are those for an input scale of {scale * gain:.3g} and a zero point of "
        f"{zero_point - offset / gain / scale:.0f}, not {scale:.3g} and {zero_point}"
    )
    cause = Cause(CauseKind.SCALE, evidence, "Check the kernel's values, --input-scale and --input-zero-point.")
    yield FaultModel(cause, lambda x: f(gain * x + offset), is_flexible=True)


def _generate_output_models(fitter: CurveFitter, output_format: QuantizedFormat) -> Iterator[FaultModel]:
    f = fitter.curve.evaluate_formula
    scale = output_format.scale
    zero_point = output_format.zero_point
    low = output_format.value_limits[0]
    span = scale * 2**output_format.bits

    shift = round(fitter.fit_unknown(lambda lsb_count, x: f(x) + lsb_count * scale, [0]))
    evidence = f"the outputs are those for an output zero point of {zero_point + shift}, not {zero_point}"
    cause = Cause(CauseKind.ZERO_POINT, evidence, "Check the kernel's zero point, and --output-zero-point.")
    yield FaultModel(cause, lambda x: f(x) + shift * scale)

    evidence = "the outputs have the opposite signedness, which shifts their zero point by half the range"
    cause = Cause(CauseKind.ZERO_POINT, evidence, "Check --output-dtype and --output-zero-point.")
    yield FaultModel(cause, lambda x: (output_format.decode(output_format.encode(f(x))) - low + span / 2) % span + low)

    factor = fitter.fit_unknown(lambda k, x: k * f(x), INITIAL_FACTORS)
    evidence = f"the outputs are those for an output scale of {np.divide(scale, factor):.4g}, not {scale:.4g}"
    cause = Cause(CauseKind.SCALE, evidence, "Check the kernel's scale, and --output-scale.")
    yield FaultModel(cause, lambda x: factor * f(x))

    gain, offset = fitter.fit_unknowns(lambda k, c, x: k * f(x) + c, [(1, 0)])
    evidence = (
        f"the outputs are those for an output scale of {scale / gain:.3g} and a zero point of "
        f"{zero_point + offset / scale:.0f}, not {scale:.3g} and {zero_point}"
    )
    cause = Cause(CauseKind.SCALE, evidence, "Check the kernel's values, --output-scale and --output-zero-point.")
    yield FaultModel(cause, lambda x: gain * f(x) + offset, is_flexible=True)
