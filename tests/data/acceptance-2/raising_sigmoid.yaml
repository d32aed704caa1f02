sigref: 1
known_failures:
- function: sigmoid
  dtype: float32
  kinds: [exception]
  inputs: [-inf to -666]
  example: '-1000.00006'
  reason: 'it raised ValueError:  (/project/kernels.py:28)'
