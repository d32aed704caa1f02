sigref: 1
about: Correctly rounded, sign of zero included
rules:
  - range: true
    exact_limits: true
    signed_zero: true
    same_bits: true
    monotone: true
  - traits: exact_at_zero
    exact_at_zero: true
