sigref: 1
extends: standard
rules:
  - ulp: 16
