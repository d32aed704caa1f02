"""The compiled loops that Python calls. Each is named here, not imported, since that would import Numba."""

from sigref.jit.native import CompiledLoop

CLASSIFY_OUTPUTS = CompiledLoop("acceptance.classify_outputs")
COMPUTE_TOLERANCES = CompiledLoop("acceptance.compute_tolerances")
COUNT_MONOTONICITY_VIOLATIONS = CompiledLoop("acceptance.count_monotonicity_violations")
COUNT_OUTPUTS = CompiledLoop("counters.count_outputs")
CHECK_CODE_RANGE = CompiledLoop("code_ranges.check_code_range")
FILTER_PAIR_OUTPUTS = CompiledLoop("pair_prefilter.filter_pair_outputs")
FILTER_SORTED_OUTPUTS = CompiledLoop("sorted_prefilter.filter_sorted_outputs")
FILL_BUFFERS = CompiledLoop("tiles.fill_buffers")
LOOK_UP_NARROW_VALUES = CompiledLoop("table_lookup.look_up_narrow_values")
LOOK_UP_WIDE_VALUES = CompiledLoop("table_lookup.look_up_wide_values")
LOOK_UP_APPROXIMATE_VALUES = CompiledLoop("table_lookup.look_up_approximate_values")
LOOK_UP_PAIR_VALUES = CompiledLoop("pair_lookup.look_up_pair_values")
ROUND_VALUES = CompiledLoop("table_lookup.round_values")
ROUND_FLOAT32 = CompiledLoop("direct_rounding.round_float32")
ROUND_FLOAT64 = CompiledLoop("direct_rounding.round_float64")
COMPUTE_FLOAT32_ERRORS = CompiledLoop("direct_rounding.compute_float32_errors")
