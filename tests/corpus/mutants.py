"""Each function's reference, with each of several mutations."""

import numpy as np
from ml_dtypes import bfloat16

from sigref import reference
from sigref.functions.catalog import FUNCTIONS, Trait
from sigref.results.causes import CauseKind
from tests.corpus import KernelCase, get_flat_indices, rounded_to

DETECTING_SCENARIOS = {
    "branch": "is_accurate_around_thresholds",
    "nan": "handles_special_values",
    "lanes": "is_right_at_every_length",
}
# For the logit, x times 0.9999 is the same function as 1e-4 added to 1 − p.
EQUIVALENT_CAUSES = {("logit", "constant"): (CauseKind.EPSILON,), ("derivative", "constant"): (CauseKind.EPSILON,)}


def list_mutations(name):
    """Return the name of each mutation, the mutant, and the causes that a diagnosis may give."""
    correct_kernel = getattr(reference, name)
    function = FUNCTIONS[name]
    has_unit_domain = Trait.PROBABILITY in function.traits
    clamp_limit = (
        0.9
        if has_unit_domain
        else {"elo": 1000, "double_sigmoid": 3}.get(name, 2.5 if name.startswith("hard") or name == "erf" else 4)
    )
    gap_input = 0.375 if has_unit_domain else 2.5
    return [
        ("sign", lambda x, *y: -correct_kernel(x, *y), CauseKind.OTHER_FUNCTION),
        ("constant", lambda x, *y: correct_kernel(x * np.float32(0.9999), *y), CauseKind.CONSTANT),
        (
            "threshold",
            lambda x, *y: correct_kernel(np.clip(x, -np.inf if has_unit_domain else -clamp_limit, clamp_limit), *y),
            CauseKind.CLAMP,
        ),
        ("branch", lambda x, *y: np.where(x == gap_input, 0, correct_kernel(x, *y)), CauseKind.BRANCH_GAP),
        ("precision", lambda x, *y: rounded_to(correct_kernel(x, *y), bfloat16), CauseKind.LOW_INTERMEDIATE_PRECISION),
        ("nan", lambda x, *y: correct_kernel(np.where(np.isnan(x), np.float32(0.25), x), *y), CauseKind.LOST_NAN),
        (
            "lanes",
            lambda x, *y: np.where(get_flat_indices(x) < x.size // 4 * 4, correct_kernel(x, *y), 0),
            CauseKind.REMAINDER,
        ),
    ]


MUTANTS = [
    KernelCase(
        f"{name}_{kind}",
        mutant,
        name,
        causes=(causes, *EQUIVALENT_CAUSES.get((name, kind), ())),
        caught_by=DETECTING_SCENARIOS.get(kind, "is_accurate_in_every_binade"),
        depends_on_batch=kind == "lanes",
        has_sparse_failures=kind == "branch",
    )
    for name in FUNCTIONS
    for kind, mutant, causes in list_mutations(name)
]
