sigref: 1
about: 4 ULP, subnormals included; monotone; the same bits in every layout
extends: exact
rules:
  - dtypes: float
    ulp: 4
    overflow_within_tolerance: true
  - dtypes: 8_bit
    ulp: 1
