"""The causes that a diagnosis can name."""

from dataclasses import dataclass
from enum import StrEnum


class CauseKind(StrEnum):
    """The id of a cause. Stored files and users' programs hold these values, so they never change."""

    # The whole curve is wrong.
    OTHER_FUNCTION = "another function"
    PARAMETER = "a dropped or wrong parameter"
    CONSTANT = "a wrong constant"
    FORMULA_MISMATCH = "a slip in the formula"
    EPSILON = "an added epsilon"
    LOW_INTERMEDIATE_PRECISION = "lower inner precision"
    COARSE_APPROXIMATION = "a coarse approximation"
    # One interval of x is wrong.
    EXP_OVERFLOW = "overflow of exp"
    OVERFLOW = "overflow on the way"
    UNDERFLOW = "underflow on the way"
    NEGATIVE_ARGUMENT = "a power or logarithm of a negative number"
    LOG_OF_UNDERFLOW = "the log of a sigmoid"
    CLAMP = "a clamp"
    MISSING_CLAMP = "a missing clamp"
    CANCELLATION = "cancellation"
    GRADIENT_FROM_OUTPUT = "a gradient from the rounded output"
    OVERSHOOT = "an approximation that is not clamped to the range"
    APPROXIMATION_OUT_OF_RANGE = "an approximation outside its range"
    RANGE_REDUCTION = "a failed range reduction"
    FLUSH = "flush to zero"
    # A few special inputs are wrong.
    BRANCH_GAP = "a gap between branches"
    ZERO_OVER_ZERO = "0/0"
    SIGN_OF_ZERO = "the sign of zero"
    SUBNORMAL_INPUTS = "subnormal inputs"
    INFINITIES = "infinities"
    LOST_NAN = "lost NaN"
    # Quantized values are decoded or encoded wrongly.
    ZERO_POINT = "a wrong zero point"
    SCALE = "a wrong scale"
    TABLE_INDEX = "a table off by one"
    BIAS = "biased rounding"
    WRAPAROUND = "integer wraparound"
    # The output depends on the batch, not only on the input.
    REMAINDER = "remainder lanes"
    LANE = "one lane"
    CROSS_TALK = "cross-talk between lanes"
    BATCH_SPLIT = "the split of long batches"
    STRIDES = "strides"
    ALIGNMENT = "alignment"
    ALIASING = "aliasing"
    INDEX_OVERFLOW = "a 32-bit index"
    EMPTY_BATCH = "the empty batch"
    STATE = "state"
    ROW_OFFSET = "results out of step"


# What reports print for each id. A label may be reworded.
CAUSE_LABELS = {
    CauseKind.OTHER_FUNCTION: "another function",
    CauseKind.PARAMETER: "a dropped or wrong parameter",
    CauseKind.CONSTANT: "a wrong constant",
    CauseKind.FORMULA_MISMATCH: "formula mismatch",
    CauseKind.EPSILON: "an added epsilon",
    CauseKind.LOW_INTERMEDIATE_PRECISION: "lower intermediate precision",
    CauseKind.COARSE_APPROXIMATION: "a coarse approximation",
    CauseKind.EXP_OVERFLOW: "overflow of exp",
    CauseKind.OVERFLOW: "intermediate overflow",
    CauseKind.UNDERFLOW: "intermediate underflow",
    CauseKind.NEGATIVE_ARGUMENT: "a power or logarithm of a negative number",
    CauseKind.LOG_OF_UNDERFLOW: "the log of a sigmoid",
    CauseKind.CLAMP: "a clamp",
    CauseKind.MISSING_CLAMP: "a missing clamp",
    CauseKind.CANCELLATION: "catastrophic cancellation",
    CauseKind.GRADIENT_FROM_OUTPUT: "a gradient from the rounded output",
    CauseKind.OVERSHOOT: "an approximation that is not clamped to the range",
    CauseKind.APPROXIMATION_OUT_OF_RANGE: "an approximation outside its range",
    CauseKind.RANGE_REDUCTION: "a failed range reduction",
    CauseKind.FLUSH: "flush to zero",
    CauseKind.BRANCH_GAP: "a gap between branches",
    CauseKind.ZERO_OVER_ZERO: "0/0",
    CauseKind.SIGN_OF_ZERO: "the sign of zero",
    CauseKind.SUBNORMAL_INPUTS: "subnormal inputs",
    CauseKind.INFINITIES: "infinities",
    CauseKind.LOST_NAN: "lost NaN",
    CauseKind.ZERO_POINT: "a wrong zero point",
    CauseKind.SCALE: "a wrong scale",
    CauseKind.TABLE_INDEX: "a table off by one",
    CauseKind.BIAS: "biased rounding",
    CauseKind.WRAPAROUND: "integer wraparound",
    CauseKind.REMAINDER: "remainder lanes",
    CauseKind.LANE: "one lane",
    CauseKind.CROSS_TALK: "cross-talk between lanes",
    CauseKind.BATCH_SPLIT: "the split of long batches",
    CauseKind.STRIDES: "strides",
    CauseKind.ALIGNMENT: "alignment",
    CauseKind.ALIASING: "aliasing",
    CauseKind.INDEX_OVERFLOW: "a 32-bit index",
    CauseKind.EMPTY_BATCH: "the empty batch",
    CauseKind.STATE: "state",
    CauseKind.ROW_OFFSET: "a row offset",
}


@dataclass(frozen=True)
class Cause:
    """A diagnosed cause of failures, with the evidence for it and a suggested fix."""

    kind: CauseKind
    evidence: str  # what the experiment showed, as a subordinate clause
    fix: str  # one or more sentences

    @property
    def label(self) -> str:
        """The name that reports print."""
        return CAUSE_LABELS[self.kind]

    def __str__(self) -> str:
        return f"{self.label}: {self.evidence}. {self.fix}"
