sigref: 1
known_failures:
- scenario: sigmoid_follows_strides
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  - value
  - zero
  reason: 'strides: it fails only where elements are not adjacent in memory. Follow
    the strides, or make the input contiguous first.'
- scenario: sigmoid_follows_negative_strides
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  - value
  reason: 'strides: it fails only where elements are not adjacent in memory. Follow
    the strides, or make the input contiguous first.'
- scenario: sigmoid_follows_a_transpose
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  - value
  - zero
  reason: 'strides: it fails only where elements are not adjacent in memory. Follow
    the strides, or make the input contiguous first.'
