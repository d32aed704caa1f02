# web-platform-tests/wpt, webnn/resources/utils.js: the distance in bit patterns from the rounded reference.
# The figures are those of commit 05f2b6ba34, but gelu, tanh and the float16 sigmoid are from a later, undated copy.
sigref: 1
about: The tolerances of WebNN's conformance tests (commit 05f2b6ba34, with later changes)
rules:
  - {functions: sigmoid, dtypes: float32, or_steps: 34}
  - {functions: sigmoid, dtypes: float16, or_steps: 10}
  - {functions: [softplus, elu, gelu], dtypes: [float32, float16], or_steps: 18}
  - {functions: tanh, dtypes: [float32, float16], or_steps: 16}
  - {functions: hard_sigmoid, dtypes: [float32, float16], or_steps: 2}
  - {functions: hard_swish, dtypes: [float32, float16], or_steps: 4}
  - {functions: softsign, dtypes: [float32, float16], or_steps: 3}
  - {functions: exp, dtypes: float32, or_steps: 32}
  - {functions: exp, dtypes: float16, or_steps: 1}
  - {functions: erf, dtypes: float32, or_absolute: 0x1p-10}
  - {functions: erf, dtypes: float16, or_absolute: 0x1p-9}
