sigref: 1
known_failures:
- function: sigmoid
  dtype: float32
  kinds: [infinite, nan, range, value, zero]
  in_some_batches: true
  reason: 'remainder lanes: whole vectors are right, but not the elements left over. Mask the last vector, or finish
    with a scalar loop.'
