# TOSA 1.0.2, chapters/activation_funcs.adoc and ewise_unary.adoc. With m = max(|t|, N), and b = 3 in float32, else 1:
#   sigmoid  eps · m · 2 (1 + |x|)
#   tanh     eps · max(4 (b + 2 |x|) · m, 0.5)
#   exp      eps · m · (b + 2 |x|)
#   erf      5 ULP
# The comparison is tosa_reference_check_fp_bnd in pseudocode/library, in which t and both bounds are float64 values.
sigref: 1
about: The TOSA 1.0.2 bounds for SIGMOID, TANH, EXP and ERF
rules:
  - functions: [sigmoid, tanh, exp, erf]
    dtypes: [float32, 16_bit]
    float64_reference: true
    subnormal_inputs_as_zero: true
    flush_to_zero: true
    exact_at_zero: true
  - {functions: [sigmoid, tanh, exp], dtypes: [float32, 16_bit], exact_limits: true, limit_keeps_sign: true}
  - {functions: tanh, dtypes: [float32, 16_bit], zero_keeps_sign: true}
  - {functions: exp, dtypes: [float32, 16_bit], overflow_within_tolerance: true}

  - {functions: sigmoid, dtypes: float32, normal_relative: 0x2p-23, normal_relative_per_x: 0x2p-23}
  - {functions: sigmoid, dtypes: float16, normal_relative: 0x2p-10, normal_relative_per_x: 0x2p-10}
  - {functions: sigmoid, dtypes: bfloat16, normal_relative: 0x2p-7, normal_relative_per_x: 0x2p-7}

  - {functions: tanh, dtypes: float32, normal_relative: 0xcp-23, normal_relative_per_x: 0x8p-23, or_absolute: 0x1p-24}
  - {functions: tanh, dtypes: float16, normal_relative: 0x4p-10, normal_relative_per_x: 0x8p-10, or_absolute: 0x1p-11}
  - {functions: tanh, dtypes: bfloat16, normal_relative: 0x4p-7, normal_relative_per_x: 0x8p-7, or_absolute: 0x1p-8}

  - {functions: exp, dtypes: float32, normal_relative: 0x3p-23, normal_relative_per_x: 0x2p-23}
  - {functions: exp, dtypes: float16, normal_relative: 0x1p-10, normal_relative_per_x: 0x2p-10}
  - {functions: exp, dtypes: bfloat16, normal_relative: 0x1p-7, normal_relative_per_x: 0x2p-7}

  # Above these inputs the bound overflows float64, and TOSA accepts any result.
  - {functions: exp, dtypes: float32, finite_inputs_to: 709.782712}
  - {functions: exp, dtypes: float16, finite_inputs_to: 709}
  - {functions: exp, dtypes: bfloat16, finite_inputs_to: 704}

  - {functions: erf, dtypes: [float32, 16_bit], ulp: 5}
