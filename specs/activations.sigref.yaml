sigref: 1
feature: Each activation has its own shape, and is not taken for its neighbour
tags: activation
scenarios:

  # The three GELUs

  - name: gelu_has_its_textbook_values
    why: The tanh form gives 0.8412 and −0.003637, and the sigmoid form 0.8458 and −0.018071.
    <<: &figures
      dtypes: [float32, float64]
      output_dtypes: [float32, float64]
      down_to: standard
    examples:
      - {x: 1, value: 0.8413}
      - {x: -3, value: -0.004050}
    when:
      y: gelu(x)
    then: agrees(y, value)

  - name: gelu_tanh_has_its_own_values
    <<: *figures
    examples:
      - {x: 1, value: 0.84119}
      - {x: -3, value: -0.003637}
    when:
      y: gelu_tanh(x)
    then: agrees(y, value)

  - name: quick_gelu_has_its_own_values
    why: With 1.7 for 1.702 it gives 0.84553 and −0.018179.
    <<: *figures
    examples:
      - {x: 1, value: 0.84580}
      - {x: -3, value: -0.018071}
    when:
      y: quick_gelu(x)
    then: agrees(y, value)

  - name: keeps_its_left_tail
    why: 1 + erf and 1 + tanh cancel to 0 near −5.5, long before the exact value underflows.
    <<: *figures
    functions: [gelu, gelu_tanh, quick_gelu, mish]
    for_each:
      x: [-5.5, -6, -8, -9.5]
    when:
      y: f(x)
    then: y < 0

  - name: survives_where_its_gate_overflows
    why: Inside the gate, exp overflows from x = 10.1, 44.4 or 88.7 in float32, and x³ from 40.3 in float16.
    functions: [gelu, gelu_tanh, quick_gelu, mish, hard_swish]
    for_each:
      size: [4.2, 5.6, 10.1, 10.7, 21.2, 41, 44.5, 53, 89, 256, 355, 710, 11000, 7e12, 2e19, 6e102, largest]
      sign: [1, -1]
    when:
      y: f(sign * size)
    then: conforms(y)

  - name: splits_x_between_its_two_sides
    why: The gate at x and the gate at −x add up to 1.
    <<: *figures
    functions: [gelu, gelu_tanh, quick_gelu, hard_swish]
    for_each:
      x: linspace(0, 8, 65)
    when:
      right: f(x)
      left: f(-x)
    then: abs(right - left - x) <= tolerance(right) + tolerance(left)

  - name: mish_dips_to_its_least_value
    <<: *figures
    when:
      y: mish([-1.25, -1.1924, -1.125])
    then:
      - agrees(y[1], -0.30884)
      - y[0] > y[1] < y[2]

  # Odd functions

  - name: is_odd
    functions: [softsign, softcap, erf]
    down_to: approx
    for_each:
      x: some_of_each_binade
    when:
      right: f(x)
      left: f(-x)
    then: not is_finite(x) or abs(right + left) <= tolerance(right) + tolerance(left)

  - name: keeps_tiny_inputs
    why: A formula that subtracts from 1, such as exp(x) − 1, returns 0 here.
    <<: *figures
    functions: [softsign, softcap, erf, elu]
    for_each:
      x: [-1e-9, -1e-17, -1e-30]
    when:
      y: f(x)
    then: y < x / 2

  - name: softsign_nears_one_slowly
    <<: *figures
    examples:
      - {x: 1, value: 0.50000}
      - {x: 999, value: 0.99900}
      - {x: 1e30, value: 1.00000}
    when:
      y: softsign(x)
    then: agrees(y, value)

  - name: erf_gives_the_shares_within_one_two_and_three_deviations
    <<: *figures
    examples:
      - {deviations: 1, share: 0.6827}
      - {deviations: 2, share: 0.9545}
      - {deviations: 3, share: 0.9973}
    when:
      y: erf(deviations / sqrt(2))
    then: agrees(y, share)

  # Piecewise functions

  - name: hard_sigmoid_is_a_line_from_minus_three_to_three
    why: ONNX's default slope of 0.2 gives 0.7 at 1, and saturates at ±2.5.
    <<: *figures
    examples:
      - {x: -4, value: 0.00000}
      - {x: -2.75, value: 0.04167}
      - {x: 1, value: 0.66667}
      - {x: 4, value: 1.00000}
    when:
      y: hard_sigmoid(x)
    then: agrees(y, value)

  - name: hard_swish_dips_to_minus_three_eighths
    <<: *figures
    when:
      y: hard_swish([-1.625, -1.5, -1.375])
    then:
      - agrees(y[1], -0.37500)
      - y[0] > y[1] < y[2]

  - name: keeps_nan_through_its_branches
    why: C's fmin and fmax, and a comparison with its branches swapped, turn NaN into a number.
    functions: [hard_sigmoid, hard_swish, elu]
    when:
      y: f([nan, 1, -nan, -4])
    then: conforms(y)

  - name: elu_is_x_above_zero_and_levels_off_below
    <<: *figures
    examples:
      - {x: 100, value: 100.000}
      - {x: -1, value: -0.63212}
      - {x: -100, value: -1.00000}
    when:
      y: elu(x)
    then: agrees(y, value)

  # The exponential, which is called as f, since exp(x) in a spec is exact arithmetic

  - name: turns_sums_into_products
    <<: *figures
    functions: exp
    for_each:
      a: linspace(-20, 20, 33)
      b: [-3.5, 0.25, 6]
    when:
      whole: f(a + b)
      first: f(a)
      second: f(b)
    then: abs(whole - first * second) <= tolerance(whole) + 2 * (tolerance(first) * second + first * tolerance(second))

  - name: is_finite_until_it_must_overflow
    why: A kernel that scales by 2^n in one step overflows half a binade too early.
    functions: exp
    dtypes: [16_bit, float32, float64]
    for_each:
      short_by: [0.3, 0.2, 0.1, 0.01]
    when:
      y: f(log(largest) - short_by)
    then: conforms(y)
