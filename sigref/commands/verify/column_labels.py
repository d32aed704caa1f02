"""Classifies the label of a log's column by its words, as in `dut_out`, `expected output` or `error (ulp)`."""

import re
from enum import Enum, auto

from sigref.functions.operation import Operation


def _split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DEVICE_WORDS = _split_words("got actual dut uut hw rtl observed measured")
OUTPUT_WORDS = DEVICE_WORDS | _split_words("result results res output outputs out dout y value val act grad loss")
REFERENCE_WORDS = _split_words("expected expect exp want wanted ref reference golden gold exact true truth oracle")
INPUT_WORDS = _split_words("input inputs x in din arg")
# As a label's last word, these make it a figure about the output, as in `out_valid` or `y_error`.
MEASUREMENT_WORDS = _split_words(
    "error err ulp ulps diff delta tol tolerance atol rtol time timestamp cycle cycles ticks latency ns us ms "
    "valid ready ok pass passed match status flags crc checksum"
)
# These label either the number of a processing unit, as in `core=1`, or its output.
PROCESSOR_WORDS = _split_words("lane core cpu thread channel")
# These give way to an output word, as in `out_lane0` or `y_signed`.
METADATA_WORDS = MEASUREMENT_WORDS | PROCESSOR_WORDS
METADATA_WORDS |= _split_words(
    "t clock clk low high min max also signed zero pid tid addr address line seq count batch"
)
KNOWN_WORDS = OUTPUT_WORDS | REFERENCE_WORDS | INPUT_WORDS | METADATA_WORDS
_MODIFIER_WORDS = _split_words("abs absolute rel relative hex dec bits float raw code data model")
# These count only in a label with no unknown word: `exp_out` is a reference, but `fast_exp` may be the target.
_AMBIGUOUS_WORDS = INPUT_WORDS | _split_words("exp exact true ok pass match t low high min max signed zero line")
_JOINED_REFERENCE = re.compile(r"^(expected|reference|golden)(?=[a-z])")  # camel case, after conversion to lower case


class LabelKind(Enum):
    """What a column holds, according to its label."""

    DEVICE = auto()  # the target's output, as opposed to a model's
    OUTPUT = auto()  # an output, of the target or of a model
    REFERENCE = auto()
    INPUT = auto()
    METADATA = auto()
    UNKNOWN = auto()


def split_label(label: str) -> list[str]:
    """Return the words of the lower-case `label`, without their trailing digits."""
    return [word.rstrip("0123456789") for word in re.findall(r"[^\W_]+", _JOINED_REFERENCE.sub(r"\1 ", label))]


def classify_label(label: str, operation: Operation) -> LabelKind:
    """Return what a column with `label` holds, in a log of `operation`."""
    words = split_label(label) or [""]
    function_words = set(split_label(operation.function.bare_name.lower()))
    other_words = set(words) - function_words  # `exp` is no abbreviation in a log of exp
    if other_words - KNOWN_WORDS - _MODIFIER_WORDS - {""}:
        other_words -= _AMBIGUOUS_WORDS
    if words[-1] in MEASUREMENT_WORDS & other_words:
        return LabelKind.METADATA
    if other_words & REFERENCE_WORDS:
        return LabelKind.OUTPUT if words[-1] in DEVICE_WORDS else LabelKind.REFERENCE
    if other_words & INPUT_WORDS and not other_words & (OUTPUT_WORDS - DEVICE_WORDS - {"value", "val"}):
        is_input = words[-1] not in DEVICE_WORDS and not function_words & set(words)
        return LabelKind.INPUT if is_input else LabelKind.OUTPUT
    if other_words & DEVICE_WORDS:
        return LabelKind.DEVICE
    if other_words & OUTPUT_WORDS or words[-1] in function_words:
        return LabelKind.OUTPUT
    is_metadata = words[-1] in METADATA_WORDS & other_words or (
        "_" in label and words[0] in MEASUREMENT_WORDS & other_words
    )
    return LabelKind.METADATA if is_metadata else LabelKind.UNKNOWN
