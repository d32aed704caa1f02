# google/XNNPACK at commit 75db3c093b, test/unary-ops.h: the larger of an absolute and a relative error, over a
# stated range of x. Most figures are multiples of eps, which is 2^-23, 2^-10 and 2^-7 in the three float types.
sigref: 1
about: The tolerances of XNNPACK's unary operator tests (commit 75db3c093b)
rules:
  - {functions: [sigmoid, tanh, gelu, gelu_tanh, exp, hard_swish], dtypes: [16_bit, float32], nan_inputs: false}
  # UnaryReferenceImpl stores the float32 reference in the output type.
  - {functions: [sigmoid, tanh, gelu, gelu_tanh, exp, hard_swish], dtypes: 16_bit, rounded_reference: true}
  - {functions: elu, dtypes: float16, rounded_reference: true}
  - {functions: [sigmoid, tanh, gelu, gelu_tanh, exp, hard_swish, elu], dtypes: [int8, uint8], ulp: 1}

  - {functions: sigmoid, dtypes: float32, or_absolute: 0x1p-23, or_relative: 0x1p-23, inputs_within: 125}
  - {functions: sigmoid, dtypes: float16, or_absolute: 0x1p-10, or_relative: 0x1p-10, inputs_within: 25}
  - {functions: sigmoid, dtypes: bfloat16, or_absolute: 0x1p-7, or_relative: 0x1p-7, inputs_within: 125}

  - {functions: tanh, dtypes: float32, or_absolute: 0x1p-23, or_relative: 0x4p-23, inputs_within: 10}
  - {functions: tanh, dtypes: float16, or_absolute: 0x1p-10, or_relative: 0x4p-10, inputs_within: 5}
  - {functions: tanh, dtypes: bfloat16, or_absolute: 0x1p-7, or_relative: 0x4p-7, inputs_within: 10}

  - {functions: [gelu, gelu_tanh], dtypes: float32, or_absolute: 0xap-23, or_relative: 0x5p-23, inputs_within: 10}
  - {functions: [gelu, gelu_tanh], dtypes: float16, or_absolute: 9.77e-3, or_relative: 4.885e-3, inputs_within: 10}
  - {functions: [gelu, gelu_tanh], dtypes: bfloat16, or_absolute: 0xap-7, or_relative: 0x5p-7, inputs_within: 10}

  - {functions: exp, dtypes: float32, or_absolute: 0x2p-23, or_relative: 0x6p-23, inputs_within: 10}
  - {functions: exp, dtypes: float16, or_absolute: 0x2p-10, or_relative: 0x6p-10, inputs_within: 10}
  - {functions: exp, dtypes: bfloat16, or_absolute: 0x2p-7, or_relative: 0x6p-7, inputs_within: 10}

  - {functions: hard_swish, dtypes: float32, or_absolute: 5e-6, or_relative: 1e-5, inputs_within: 4}
  - {functions: hard_swish, dtypes: float16, or_absolute: 1e-3, or_relative: 1e-2, inputs_within: 4}
  # 1 + 5e-2 is rounded to float32.
  - {functions: hard_swish, dtypes: bfloat16, or_absolute: 1e-2, or_relative: 0.04999995, inputs_within: 4}

  - {functions: elu, dtypes: float32, or_absolute: 5e-6, or_relative: 1e-5, inputs_within: 20, nan_inputs: false}
  - {functions: elu, dtypes: float16, or_absolute: 1e-4, or_relative: 5e-3, inputs_within: 9, nan_inputs: false}
