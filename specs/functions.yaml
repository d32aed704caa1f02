# The built-in functions, in the format of `--define`. docs/functions.md explains each key.
sigref: 1
functions:
  - name: sigmoid
    formula: 1 / (1 + exp(-x))
    range: [0, 1]
    monotone: rising
    traits: [signed_zero, exact_at_zero]
    other_names: [expit, logistic]

  - name: derivative
    about: The sigmoid's derivative, from its output
    arguments: s
    formula: s * (1 - s)
    domain: [0, 1]
    range: [0, 1/4]
    traits: [probability, unjudged_outside]

  - name: sigmoid_grad
    traits: signed_zero

  - name: logit
    arguments: p
    formula: >-
      log(min(max(p, eps), 1 - eps) / (1 - min(max(p, eps), 1 - eps))) if eps > 0 else log(p / (1 - p))
    parameters: {eps: 0}
    monotone: rising
    terms:
      - log(min(max(p, eps), 1 - eps) if eps > 0 else p)
      - -log(1 - (min(max(p, eps), 1 - eps) if eps > 0 else p))
    traits: [probability, signed_zero]

  - name: log_sigmoid
    formula: -softplus(-x)
    range: [-inf, 0]
    monotone: rising
    traits: signed_zero
    other_names: log_expit

  - name: softplus
    formula: x if beta * x > threshold else log(1 + exp(beta * x)) / beta
    parameters: {beta: 1, threshold: inf}
    range: [0, inf]
    monotone: rising
    traits: signed_zero

  - name: logistic_loss
    arguments: gap
    formula: softplus(-beta * gap)
    parameters: {beta: 1}
    range: [0, inf]
    monotone: falling
    traits: signed_zero

  - name: logistic_loss_grad
    range: [-beta, 0]
    monotone: rising
    traits: signed_zero

  - name: bce_with_logits
    arguments: [x, y]
    formula: pos_weight * y * softplus(-x) + (1 - y) * softplus(x)
    parameters: {pos_weight: 1}
    range: [0, inf]
    soft_terms:
      - max(x, 0)
      - -y * (x if x > 0 else pos_weight * x)
      - (1 - y + pos_weight * y) * softplus(-abs(x))
    traits: [signed_zero, meets_infinity]

  - name: bce_with_logits_grad
    range: [-pos_weight, 1]
    terms:
      - (1 - y + pos_weight * y) * sigmoid(x)
      - -pos_weight * y
    traits: signed_zero

  - name: softmax2
    about: The first component of a two-class softmax
    arguments: [a, b]
    formula: sigmoid(a - b)
    range: [0, 1]
    traits: [signed_zero, meets_infinity]

  - name: elo
    about: The win probability, from a rating difference
    arguments: gap
    formula: 1 / (1 + 10**(-gap / 400))
    range: [0, 1]
    monotone: rising
    stretch: 400 / log(10)
    traits: signed_zero

  - name: double_sigmoid
    formula: (1 if x >= 1 else -1) * (1 - exp(-(x - 1)**2))
    range: [-1, 1]
    monotone: rising
    traits: signed_zero

  - name: tanh
    formula: tanh(x)
    range: [-1, 1]
    monotone: rising
    traits: signed_zero

  - name: silu
    formula: x * sigmoid(beta * x)
    parameters: {beta: 1}
    other_names: swish

  - name: silu_grad
    traits: signed_zero

  - name: gelu
    formula: x * erfc(-x / sqrt(2)) / 2
    other_names: gelu_erf

  - name: gelu_tanh
    formula: x * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 * x**3))) / 2
    other_names: [gelu_new, gelu_approximate, approx_gelu]

  - name: quick_gelu
    formula: silu(x, beta=1.702)
    other_names: gelu_quick

  - name: mish
    formula: x * tanh(softplus(x))

  - name: softsign
    formula: x / (1 + abs(x))
    range: [-1, 1]
    monotone: rising

  - name: softcap
    formula: cap * tanh(x / cap)
    parameters: {cap: 1}
    range: [-cap, cap]
    monotone: rising

  - name: hard_sigmoid
    formula: min(max(alpha * x + beta, 0), 1)
    parameters: {alpha: 1/6, beta: 1/2}
    range: [0, 1]
    monotone: rising

  - name: hard_swish
    formula: x * hard_sigmoid(x)
    other_names: [hard_silu, hswish]

  - name: elu
    formula: x if x > 0 else alpha * expm1(x)
    parameters: {alpha: 1}
    range: [-alpha, inf]
    monotone: rising

  - name: erf
    formula: erf(x)
    range: [-1, 1]
    monotone: rising
    traits: signed_zero

  - name: exp
    formula: exp(x)
    range: [0, inf]
    monotone: rising
    traits: signed_zero

  - name: sigmoid_gated
    other_names: glu

  - name: silu_gated
    other_names: swiglu

  - name: gelu_gated
    other_names: geglu
