sigref: 1
feature: Correct rounding reaches 1 and 0 at known inputs, and only between them is the sigmoid inside (0, 1)
tags: saturation
scenarios:
  - name: float16_sigmoid_saturates_where_rounding_does
    dtypes: float16
    output_dtypes: float16
    given: {top: 8.3203125, bottom: -17.34375}
    <<: &edges
      profiles: exact
      when:
        at_top: sigmoid(top)
        below_top: sigmoid(top - top * eps / 1.5)
        at_bottom: sigmoid(bottom)
        above_bottom: sigmoid(bottom - bottom * eps / 1.5)
      then:
        - at_top == 1
        - below_top < 1
        - at_bottom == 0
        - above_bottom > 0

  - name: bfloat16_sigmoid_saturates_where_rounding_does
    dtypes: bfloat16
    output_dtypes: bfloat16
    given: {top: 6.25, bottom: -93}
    <<: *edges

  - name: float32_sigmoid_saturates_where_rounding_does
    dtypes: float32
    output_dtypes: float32
    given: {top: rounded(17.32868), bottom: rounded(-103.972084)}
    <<: *edges

  - name: float64_sigmoid_saturates_where_rounding_does
    dtypes: float64
    output_dtypes: float64
    given: {top: rounded(37.42994775023705), bottom: rounded(-745.1332191019412)}
    <<: *edges
