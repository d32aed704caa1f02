sigref: 1
feature: The double sigmoid rises from −1 to 1, and pauses at (1, 0)
scenarios:
  - name: double_sigmoid_stays_between_minus_one_and_one
    down_to: approx
    for_all:
      x: finite
    when:
      y: double_sigmoid(x)
    then: -1 <= y <= 1

  - name: double_sigmoid_never_falls
    <<: &figures
      dtypes: [float32, float64]
      output_dtypes: [float32, float64]
      down_to: standard
    when:
      y: double_sigmoid(linspace(-2, 4, 49))
    then: y[1:] >= y[:-1]

  - name: double_sigmoid_is_zero_and_flat_at_one
    <<: *figures
    given:
      step: 0x1p-10
    when:
      middle: double_sigmoid(1)
      slope: (double_sigmoid(1 + step) - double_sigmoid(1 - step)) / (2 * step)
    then:
      - abs(middle) <= tolerance(middle)
      - abs(slope) < 2 * step

  - name: double_sigmoid_is_odd_about_one
    <<: *figures
    for_each:
      distance: linspace(0, 8, 129)
    when:
      right: double_sigmoid(1 + distance)
      left: double_sigmoid(1 - distance)
    then: abs(right + left) <= tolerance(right) + tolerance(left)
