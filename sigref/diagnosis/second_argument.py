"""Checks a cause that was found for one value of the second argument against the curves for its other values.

One curve cannot distinguish a wrong constant from a wrong use of the second argument, which is constant along it.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sigref.diagnosis.curve_causes import CurveAnalyzer
from sigref.diagnosis.detectors.mutations import DERIVATION_FIX
from sigref.results.causes import Cause, CauseKind

PROPORTIONALITY_RTOL = 1 / 16


def confirm_across_labels(analyzers: Sequence[CurveAnalyzer], soft_label_analyzer: CurveAnalyzer) -> Cause | None:
    """Return the fitted cause of a loss, qualified by its label if it may not hold for the others, or else None.

    A label of 0 or 1 leaves one term of a loss, which many wrong formulas fit. A soft label has both terms.
    """
    analyzer = next((candidate for candidate in (soft_label_analyzer, *analyzers) if candidate.fitted_cause), None)
    if not analyzer or not (cause := analyzer.fitted_cause):
        return None
    is_constant = cause.kind is CauseKind.CONSTANT
    if analyzer is soft_label_analyzer and (not is_constant or all(other.fitted_cause for other in analyzers)):
        return cause
    function = analyzer.curve.operation.function
    evidence = f"with {function.arguments[1]} = {analyzer.curve.fixed_arguments[0]:g}, {cause.evidence}"
    if is_constant or (cause.kind is CauseKind.PARAMETER and not function.explicit_parameters):
        return Cause(CauseKind.FORMULA_MISMATCH, evidence, DERIVATION_FIX)
    return replace(cause, evidence=evidence)


def detect_nonlinear_factor(unit_analyzer: CurveAnalyzer, scaled_analyzer: CurveAnalyzer) -> Cause | None:
    """Detect outputs that are not proportional to the second argument, from its curves for 1 and for another value.

    The two curves must differ by that factor, whatever else is wrong with them.
    """
    unit = unit_analyzer.curve.select_central()
    scaled = scaled_analyzer.curve.select_central()
    _, unit_indices, scaled_indices = np.intersect1d(unit.x, scaled.x, return_indices=True)
    expected = unit.actual[unit_indices] * scaled.fixed_arguments[0]
    tolerance = abs(expected) * PROPORTIONALITY_RTOL + scaled.compute_spacing(expected)
    mismatch_count = np.count_nonzero(abs(scaled.actual[scaled_indices] - expected) > tolerance)
    if 2 * mismatch_count <= len(unit_indices):
        return None
    if (cause := scaled_analyzer.fitted_cause) and cause.kind is CauseKind.OTHER_FUNCTION:
        return cause
    evidence = f"the outputs are not proportional to {scaled.operation.function.arguments[1]}"
    return Cause(CauseKind.FORMULA_MISMATCH, evidence, "Multiply by it once, and last.")
