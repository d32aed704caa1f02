sigref: 1
known_failures:
- function: sigmoid
  dtype: float32
  kinds: [value, zero]
  inputs: [-88.3 to -2.76]
  max_ulp: 26000000.0
  max_absolute_error: 2.3e-08
  example: '-18.021828'
  reason: 'cancellation: small results, such as at x = -18.02183, keep only the absolute accuracy of larger numbers
    on the way. Avoid the subtraction: use exp(−|x|), log1p, expm1 or erfc.'
