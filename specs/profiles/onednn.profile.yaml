# uxlfoundation/oneDNN at commit 3f27bec21f, tests/benchdnn: get_eltwise_threshold and check_abs_err in
# eltwise/eltwise.cpp, and compare_p2p in utils/compare.cpp. One threshold bounds the relative error. It bounds the
# absolute error instead where |t| ≤ 1e-5, and where the usual formula cancels. With c = 2^-22 / threshold, that is
#   elu        where −c ≤ e^x − 1 ≤ 0       softplus  where |t| ≤ 10 c
#   gelu       where 1 + erf(x / √2) ≤ c    mish      where x < 0
#   gelu_tanh  where 1 + tanh(u) ≤ c
sigref: 1
about: The thresholds of oneDNN's benchdnn for forward eltwise operations (commit 3f27bec21f)
rules:
  - functions: &tested [sigmoid, tanh, silu, softplus, gelu, gelu_tanh, mish, elu, exp, hard_sigmoid, hard_swish]
    dtypes: [16_bit, float32]
    nan_inputs: false
    inputs_within: 100
    or_absolute_up_to_result: 1e-5
  # benchdnn rounds its float32 reference to the output type.
  - {functions: *tested, dtypes: 16_bit, rounded_reference: true}
  - {functions: *tested, dtypes: float16, or_relative: 0x1p-10, or_absolute: 0x1p-10}
  # It subtracts in float32, where a difference up to 2^-7 (1 + 2^-24) rounds to the threshold.
  - {functions: *tested, dtypes: bfloat16, or_relative: 0x1p-7, or_absolute: 0x1.000001p-7}
  - {functions: *tested, dtypes: float32, or_relative: 4e-6, or_absolute: 4e-6}
  - {functions: [tanh, silu, softplus, gelu_tanh, mish, elu], dtypes: float32, or_relative: 4e-5, or_absolute: 4e-5}

  - {functions: [mish, elu], dtypes: [16_bit, float32], or_absolute_up_to_input: 0}
  - {functions: elu, dtypes: float32, or_absolute_from_input: -0.0059783}
  - {functions: elu, dtypes: float16, or_absolute_from_input: -0x1p-12}
  - {functions: elu, dtypes: bfloat16, or_absolute_from_input: -0x1p-15}
  - {functions: softplus, dtypes: float32, or_absolute_up_to_result: 0.0596046}
  - {functions: softplus, dtypes: float16, or_absolute_up_to_result: 0xap-12}
  - {functions: softplus, dtypes: bfloat16, or_absolute_up_to_result: 0xap-15}
  - {functions: gelu, dtypes: float32, or_absolute_up_to_input: -1.88371}
  - {functions: gelu, dtypes: float16, or_absolute_up_to_input: -3.66833}
  - {functions: gelu, dtypes: bfloat16, or_absolute_up_to_input: -4.16957}
  - {functions: gelu_tanh, dtypes: float32, or_absolute_up_to_input: -2.73141}
  - {functions: gelu_tanh, dtypes: float16, or_absolute_up_to_input: -3.58552}
  - {functions: gelu_tanh, dtypes: bfloat16, or_absolute_up_to_input: -4.02786}
