# The OpenCL C specification, KhronosGroup/OpenCL-Docs at commit 1fb076bc (after 3.1.1), OpenCL_C.txt:
# "Relative Error as ULPs" for the full profile, and "Edge Case Behavior", which includes C99's special values.
sigref: 1
about: The bounds of OpenCL C's full profile for tanh, exp and erf (commit 1fb076bc)
rules:
  - functions: [tanh, exp, erf]
    dtypes: [float16, float32, float64]
    exact_limits: true
    exact_at_zero: true
    zero_keeps_sign: true
  # Subnormal numbers are optional in these two types.
  - {functions: [tanh, exp, erf], dtypes: [float16, float32], subnormal_inputs_as_zero: true, flush_to_zero: true}

  - {functions: tanh, dtypes: [float32, float64], ulp: 5}
  - {functions: exp, dtypes: [float32, float64], ulp: 3}
  - {functions: erf, dtypes: [float32, float64], ulp: 16}
  - {functions: [tanh, exp], dtypes: float16, ulp: 2}
  - {functions: erf, dtypes: float16, ulp: 4}
