"""Records of the target calls whose outputs no accumulator receives. `discovery/call_audit.py` checks them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sigref.errors import TargetCallError
from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs, Operation
from sigref.inputs import sampling
from sigref.isolation.call_state import Call
from sigref.results.layout_names import Layout
from sigref.targets.base import FIRST_CALL_LENGTH

INPUT_PERIODS = (FIRST_CALL_LENGTH, sampling.ORDINARY_INPUT_PERIOD)  # of the long batches that sigref generates


@dataclass(frozen=True, eq=False)
class CallRecord:
    """One call and its outcome. A periodic array is stored as its first period."""

    operation: Operation
    entry: str
    layout: Layout
    length: int
    inputs: Inputs
    outcome: Codes | TargetCallError

    @classmethod
    def from_call(cls, call: Call, outcome: Codes | TargetCallError) -> Self:
        """Copy the inputs of `call` and its `outcome`, since the caller may reuse their buffers."""
        length = len(call.inputs[0])
        periods = (period for period in INPUT_PERIODS if all(_has_period(column, period) for column in call.inputs))
        period = next(periods, length)
        if isinstance(outcome, TargetCallError):  # a copy has no traceback, which would retain the call's buffers
            outcome = TargetCallError(outcome.kind, outcome.message, outcome.exit_status, outcome.exception_type)
        else:
            outcome = outcome[: period if _has_period(outcome, period) else length].copy()
        inputs = tuple(column[:period].copy() for column in call.inputs)
        return cls(call.operation, call.entry, call.layout, length, inputs, outcome)

    def expand_inputs(self, length: int) -> Inputs:
        """Return the first `length` values of each argument."""
        return tuple(np.resize(column, length) for column in self.inputs)


def _has_period(codes: Codes, period: int) -> bool:
    return len(codes) > period and bool(np.array_equal(codes[period:], codes[: len(codes) - period]))
