# Inputs that expose faults which public implementations have shipped. docs/faults.md says where.
sigref: 1
feature: Faults that have shipped stay fixed
tags: known_fault
scenarios:
  - name: sigmoid_survives_where_exp_overflows
    for_each:
      x: [11.1, -11.1, 89, -89, -90, 710, -710]
    <<: &sigmoid
      when:
        y: sigmoid(x)
      then: conforms(y)

  - name: sigmoid_keeps_its_tails
    for_each:
      x: [-18.25, -16.740633, -15.787318, -7.8477, 5.75, 17.482065, 17.851563, 19.5, 34]
    <<: *sigmoid

  - name: softplus_keeps_its_tails
    for_each:
      x: [-1e7, -12.3392, 20.1]
    when:
      y: softplus(x)
    then: conforms(y)

  - name: logistic_loss_is_not_the_log_of_a_rounded_sigmoid
    for_each:
      gap: [-90, -110, 20]
    when:
      y: logistic_loss(gap)
    then: conforms(y)

  - name: logit_keeps_its_digits_near_one_half
    for_each:
      p: [0.499999999, 0.4999, 0.501]
    when:
      y: logit(p)
    then: conforms(y)

  - name: is_not_taken_from_the_rounded_output
    functions: [sigmoid_grad, silu_grad]
    for_each:
      x: [16.62, 16.64, 40, -201.7]
    when:
      y: f(x)
    then: conforms(y)

  - name: bce_with_logits_keeps_small_losses
    when:
      y: bce_with_logits(-14.56, 0)
    then: conforms(y)

  - name: bce_with_logits_grad_has_no_kink_at_zero
    why: Autodiff of max(x, 0) and abs(x) picks subgradients at 0 whose sum is not the derivative.
    for_each:
      label: [0, 1]
    when:
      y: bce_with_logits_grad(0, label)
    then: conforms(y)
