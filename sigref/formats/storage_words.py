"""Converts between codes and the words that C and hardware store: full bytes, with signed integers sign-extended."""

import numpy as np

from sigref.errors import FailureKind, TargetCallError
from sigref.formats.registry import Codes, Format


def to_storage_words(number_format: Format, codes: Codes) -> Codes:
    """Return `codes` as unsigned storage words, sign-extended if `number_format` is a narrow signed integer."""
    return codes if number_format.fills_storage else number_format.to_native(codes).view(number_format.storage_dtype)


def from_storage_words(output_format: Format, words: Codes) -> Codes:
    """Return the codes of a target's output `words`. Raise `TargetCallError` if one does not fit `output_format`."""
    if output_format.fills_storage:
        return words
    codes: Codes = words & ((1 << output_format.bits) - 1)
    if not np.array_equal(to_storage_words(output_format, codes), words):
        raise TargetCallError(FailureKind.TYPE, f"it returned a value that is not a valid {output_format.name}")
    return codes
