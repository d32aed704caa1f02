sigref: 1
feature: The sigmoid turns a score into a probability
scenarios:

  # The core seven

  - name: forward_at_zero_is_one_half
    <<: &core
      tags: core
      dtypes: [float32, float64]
      output_dtypes: [float32, float64]
      down_to: standard
    when:
      y: forward(0)
    then: abs(y - 0.5) < 1e-6

  - name: forward_confined_to_unit_interval
    <<: *core
    when:
      high: forward(10)
      low: forward(-10)
    then:
      - 0 < high < 1
      - 0 < low < 1

  - name: derivative_at_zero_is_maximum
    <<: *core
    given:
      y: forward(0)
    when:
      dy: derivative(y)
    then: abs(dy - 0.25) < 1e-6

  - name: forward_batch_preserves_length
    <<: *core
    given:
      xs: [0, 1, -1, 2, -2]
    when:
      ys: forward_batch(xs)
    then: len(ys) == len(xs)

  - name: forward_is_symmetric_about_one_half
    <<: *core
    given:
      up: forward(2)
    when:
      down: forward(-2)
    then:
      - abs(up + down - 1) < 1e-6
      - abs(up - 0.8807971) < 1e-6

  - name: forward_far_left_is_zero_not_nan
    <<: *core
    when:
      y: forward(-100)
    then: 0 <= y < 1e-6

  - name: sigmoid_has_no_tunable_parameter
    why: The result depends on x alone, with no setting and no state.
    <<: *core
    given:
      before: forward(0.7)
      others: forward([-30, 5, inf, nan, -0.7, 100])
    when:
      after: forward(0.7)
    then: identical(before, after)

  # The same for types of at most 16 bits, where forward(10) correctly rounds to 1

  - name: narrow_forward_at_zero_is_one_half
    <<: &narrow
      tags: core
      dtypes: [16_bit, 8_bit]
      down_to: standard
    when:
      y: forward(0)
    then: y == 0.5

  - name: narrow_forward_confined_to_unit_interval
    <<: *narrow
    # In the other types, forward(-2) is subnormal, and may be flushed.
    output_dtypes: [16_bit, float32, float64, float8_e5m2, float8_e5m2fnuz, float8_e4m3, float8_e4m3fn, float8_e4m3fnuz]
    when:
      high: forward(0.25)
      low: forward(-2)
      ends: forward([-10, 10])
    then:
      - 0 < high < 1
      - 0 < low < 1
      - 0 <= ends <= 1

  - name: narrow_derivative_at_zero_is_maximum
    <<: *narrow
    when:
      dy: derivative(forward(0))
    then: 0.25 - tolerance(dy) <= dy <= 0.25

  - name: narrow_forward_batch_preserves_length
    <<: *narrow
    when:
      ys: forward_batch([0, 1, -1, 2, -2])
    then: len(ys) == 5

  - name: narrow_forward_is_symmetric_about_one_half
    <<: *narrow
    when:
      up: forward(2)
      down: forward(-2)
    then:
      - abs(up + down - 1) <= tolerance(up) + tolerance(down)
      - abs(up - 0.8807971) <= tolerance(up) + 1e-7

  - name: narrow_forward_far_left_is_zero_not_nan
    <<: *narrow
    when:
      y: forward(-100)
    then: 0 <= y < smallest_normal

  - name: narrow_sigmoid_has_no_tunable_parameter
    <<: *narrow
    given:
      before: forward(0.7)
      others: forward([-30, 5, inf, nan, -0.7, 100])
    when:
      after: forward(0.7)
    then: identical(before, after)

  # Their general forms

  - name: forward_is_one_half_at_both_zeros
    down_to: standard
    for_each:
      x: [0, -0]
    when:
      y: forward(x)
    then: y == 0.5

  - name: forward_never_leaves_the_unit_interval
    down_to: approx
    for_all:
      x: finite
    when:
      y: forward(x)
    then: 0 <= y <= 1

  - name: forward_is_symmetric_everywhere
    down_to: approx
    for_each:
      x: some_of_each_binade
    when:
      up: forward(x)
      down: forward(-x)
    then: is_nan(x) or abs(up + down - 1) <= tolerance(up) + tolerance(down)

  - name: derivative_never_exceeds_one_quarter
    down_to: approx
    for_each:
      x: some_of_each_binade
    when:
      dy: derivative(forward(x))
    then: is_nan(x) or 0 <= dy <= 0.25

  - name: forward_is_never_nan_for_a_number
    down_to: approx
    for_each:
      x: [specials, some_of_each_binade]
    when:
      y: forward(x)
    then: is_nan(x) or not is_nan(y)

  - name: forward_batch_preserves_every_length
    tags: batch
    for_all:
      xs: batches(any, 0, 40)
    when:
      ys: forward_batch(xs)
    then: len(ys) == len(xs)

  # Values and derivative

  - name: sigmoid_has_its_textbook_values
    <<: &figures
      dtypes: [float32, float64]
      output_dtypes: [float32, float64]
      down_to: standard
    examples:
      - {x: 2, p: 0.8808}
      - {x: -4, p: 0.018}
    when:
      y: sigmoid(x)
    then: agrees(y, p)

  - name: sigmoid_rises
    <<: *figures
    when:
      y: sigmoid(linspace(-12, 12, 49))
    then: y[1:] > y[:-1]

  - name: a_step_in_x_moves_the_sigmoid_most_at_zero
    <<: *figures
    for_each:
      x: [-8, -3, -1, -0.5, 0.5, 1, 3, 8]
    when:
      at_zero: sigmoid(0.25) - sigmoid(-0.25)
      elsewhere: sigmoid(x + 0.25) - sigmoid(x - 0.25)
    then: at_zero > elsewhere

  - name: the_slope_is_s_times_one_minus_s
    <<: *figures
    for_each:
      x: linspace(-8, 8, 65)
    when:
      s: sigmoid(x)
      slope: sigmoid_grad(x)
    then: abs(slope - s * (1 - s)) <= tolerance(slope) + 2 * tolerance(s)

  - name: the_slope_is_even
    down_to: approx
    for_each:
      x: some_of_each_binade
    when:
      right: sigmoid_grad(x)
      left: sigmoid_grad(-x)
    then: is_nan(x) or abs(right - left) <= tolerance(right) + tolerance(left)

  - name: the_slope_has_all_but_vanished_at_eight
    <<: *figures
    when:
      slope: sigmoid_grad(8)
    then: agrees(slope, 0.000335)

  - name: a_gradient_shrinks_fourfold_in_each_sigmoid
    why: This is why gradients vanish in a deep stack of sigmoids.
    <<: *figures
    examples: [n: 1, n: 4, n: 10]
    given:
      signal: [-3, 0, 0.5, 2]
      gradient: 1
    repeat:
      times: n
      steps:
        signal: forward(signal)
        gradient: gradient * derivative(signal)
    then: 0 < gradient <= 1 / 4 ** n
