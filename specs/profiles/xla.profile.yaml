# openxla/xla at commit 80c095fc2f, xla/tests/exhaustive/exhaustive_unary_test_functions.cc, with the defaults of
# exhaustive_op_test_utils.h: an absolute error up to 2 N, or a relative one up to k eps. In float8, no error.
sigref: 1
about: The bounds of XLA's exhaustive tests (commit 80c095fc2f)
rules:
  - functions: &tested [sigmoid, tanh, exp, erf]
    dtypes: &types [16_bit, float32, float64, float8_e4m3fn, float8_e5m2]
    subnormal_inputs_as_zero: true
    subnormal_inputs_as_normal: true
  - {functions: exp, dtypes: [16_bit, float32, float64], overflow_within_tolerance: true}
  # XLA requires only that |y| ≤ 1, so a sigmoid may be slightly negative.
  - {functions: [sigmoid, tanh], dtypes: *types, magnitude: true}

  - {functions: *tested, dtypes: bfloat16, or_absolute: 0x2p-126, or_relative: 0x2p-7}
  - {functions: *tested, dtypes: float16, or_absolute: 0x2p-14, or_relative: 0x5p-10}
  - {functions: *tested, dtypes: float32, or_absolute: 0x2p-126, or_relative: 0x14p-23}
  - {functions: *tested, dtypes: float64, or_absolute: 0x2p-1022, or_relative: 0x14p-52}

  - {functions: *tested, dtypes: [float8_e4m3fn, float8_e5m2], signed_zero: true}
  - {functions: sigmoid, dtypes: float8_e4m3fn, or_steps: 1, signed_zero: false}
  - {functions: exp, dtypes: float8_e5m2, or_steps: 1, signed_zero: false}
