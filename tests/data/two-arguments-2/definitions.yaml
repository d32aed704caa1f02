sigref: 1
functions:
  - name: scaled
    arguments: [gate, up]
    formula: max(gate, 0) * up
  - name: hinge
    arguments: [score, target]
    formula: target * max(-score, 0) + (1 - target) * max(score, 0)
