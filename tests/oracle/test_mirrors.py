"""Tests of tables that reuse the fit of a reflection of their formula."""

import numpy as np
import pytest

from sigref import oracle
from sigref.functions.catalog import BUILT_IN, Catalog
from sigref.functions.operation import Operation
from sigref.inputs import edge_cases, sampling
from sigref.oracle.tables.mirrors import find_canonical_reflection

# Together they have pieces that are zero, lines, multiples of x², series in 1 / x, and single inputs.
REFLECTION_SIGNS = {
    "hard_swish(-x)": (-1, 1),
    "-hard_swish(x)": (1, -1),
    "-hard_swish(-x)": (-1, -1),
    "-softsign(-x)": (-1, -1),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("formula", REFLECTION_SIGNS)
def test_reflected_table_agrees_with_mpmath(formula, dtype):
    operation = Operation.from_names(Catalog.from_sources((), [formula]).get_function(formula), dtype)
    assert find_canonical_reflection(operation.function.expression, 1)[1:] == REFLECTION_SIGNS[formula]
    input_format = operation.input_format
    rng = np.random.default_rng(0)
    near_breakpoints = edge_cases.add_neighbours(input_format, input_format.encode([-3, 3]), 2)
    x = [
        edge_cases.get_special_values(input_format),
        near_breakpoints,
        sampling.sample_stratified(input_format, 60, rng),
        sampling.sample_unsaturated_inputs(operation, 60, rng),
    ]
    inputs = (np.concatenate(x),)
    table_values = oracle.evaluate_values(operation, inputs)
    mp_values = oracle.evaluate_exact_inputs(operation, input_format.decode(inputs[0]).tolist())
    assert (
        oracle.get_rounded_codes(operation, table_values).tolist()
        == oracle.get_rounded_codes(operation, mp_values).tolist()
    )
    is_finite = np.isfinite(mp_values["rounded"])
    sensitivities = [abs(values["sensitivity"] / values["scale"])[is_finite] for values in (table_values, mp_values)]
    abs_tolerance = abs(mp_values["rounded"][is_finite]) * 2.0**-60 + 1e-45  # a table drops anything smaller
    assert np.isclose(*sensitivities, rtol=1e-6, atol=abs_tolerance).all()


def test_find_canonical_reflection_shares_softplus_and_tanh_fits():
    def collect_fits(*names):
        fits = set()
        for name in names:
            for sign in (1, -1):
                reflection = find_canonical_reflection(BUILT_IN.get_function(name).expression, sign)
                fits.add((reflection.formula, sign * reflection.x_sign))
        return fits

    assert len(collect_fits("softplus", "log_sigmoid", "logistic_loss")) == 2
    assert len(collect_fits("tanh")) == 1
