"""Faults rebuilt in NumPy from public bug reports, each with its source on GitHub, in a module for each kind of cause.

The causes are model-labelled. They were written down before the diagnosis saw the fault, and a few were corrected
after it was scored. `causes` are those of the reported fault, and `secondary_causes` those of any other.
One report is left out, since either derivative passes at a kink: BobMcDear/attorch#16, a hard swish whose derivative
at ±3 is that of the other side. CORPUS=all adds the repetitive faults, as CI does.
"""

import os

from tests.corpus.reported import (  # noqa: F401  (they register their kernels)
    approximation,
    batches,
    cancellation,
    constants,
    formula_mismatch,
    overflow,
    quantization,
    special_values,
)
from tests.corpus.reported.common import REPETITIVE, REPORTED

if os.environ.get("CORPUS") == "all":
    REPORTED += REPETITIVE
