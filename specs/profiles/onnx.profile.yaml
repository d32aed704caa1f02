# ONNX 1.24, onnx/backend/test: the default rtol and atol, and the wider rtol for bfloat16.
sigref: 1
about: The tolerances of ONNX 1.24's backend tests
rules:
  - functions: &operators
      [sigmoid, softplus, tanh, silu, gelu, gelu_tanh, mish, softsign, hard_sigmoid, hard_swish, elu, erf, exp,
       swiglu, silu_gated]
    dtypes: [16_bit, float32, float64]
    absolute: 1e-7
    relative: 1e-3
  - {functions: *operators, dtypes: bfloat16, relative: 0x1p-6}
