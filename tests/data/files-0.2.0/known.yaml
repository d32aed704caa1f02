sigref: 1
known_failures:
- function: sigmoid
  dtype: float16
  kinds: [nan]
  inputs: [10.9 to 12.2]
  example: '11.3203125'
  reason: 'overflow of exp: results break from x = 11.0938, where an exponential outgrows its type. Split on the
    sign of x, and take the exponential of −|x| only.'
