sigref: 1
known_failures:
- function: sigmoid
  dtype: float32
  kinds: [infinite, nan, range, value, zero]
  layouts: [gapped, permuted, reversed, strided, transposed]
  example: nan
  reason: 'strides: the same inputs are right where they are adjacent in memory. Follow the strides, or make the
    arrays contiguous first.'
