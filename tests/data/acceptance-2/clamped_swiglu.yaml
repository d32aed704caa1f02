sigref: 1
known_failures:
- function: swiglu
  dtype: float32
  kinds: [nan, value, zero]
  inputs: [-inf to inf]
  max_ulp: 26000000.0
  max_absolute_error: 4.3e+38
  example: -0.0 -inf
  reason: 'a clamp: the results stay as they are beyond u = -7. Remove the clamp on u.'
