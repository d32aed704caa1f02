# WGSL, gpuweb/gpuweb at commit da251f90, wgsl/index.bs, "Floating Point Accuracy". A shader may assume that there is
# no NaN, infinity or overflow, so the inputs that produce one are not checked.
sigref: 1
about: The bounds of WGSL for exp and tanh (commit da251f90)
rules:
  - functions: [exp, tanh]
    dtypes: [float16, float32]
    nan_inputs: false
    subnormal_inputs_as_zero: true
    flush_to_zero: true

  - {functions: exp, dtypes: float32, ulp: 3, ulp_per_x: 2, inputs_from: -0x1.fffffep127, inputs_to: 88.72}
  - {functions: exp, dtypes: float16, ulp: 1, ulp_per_x: 2, inputs_from: -65504, inputs_to: 11.06}

  # The larger of 1e-5 and the error of sinh(x) / cosh(x), whose division has a bound while cosh(x) ≤ 1 / N.
  # In float32 the first is always the larger.
  - {functions: tanh, dtypes: float32, or_absolute: 1e-5, inputs_within: 88}
  # In float16 the second is: (1 + 2 |x|) eps sech²(x) from the exponentials, eps |t| from each of their sum and
  # difference, and 2.5 ULP from the division. Here the first sech² is taken as 1.
  - functions: tanh
    dtypes: float16
    absolute: 0x1p-10
    input_error: 0x2p-10
    input_error_cap: 1
    relative: 0x2p-10
    ulp: 2.5
    inputs_within: 10.39
