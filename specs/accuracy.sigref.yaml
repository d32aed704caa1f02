# Each scenario here expands to one per function: sigmoid_is_accurate_in_every_binade, and so on.
# A function of two arguments gets a second argument derived from each x.
sigref: 1
feature: Every function is as accurate as the profile demands, everywhere
scenarios:
  - name: is_accurate_in_every_binade
    why: One extreme binade can be wrong while all the others are correct. Up to 16 bits, this is every input.
    tags: accuracy
    functions: all
    dtypes: all
    for_each:
      x: binades
    when:
      y: f(x)
    then:
      - conforms(y)
      - monotone(y)

  - name: is_accurate_around_thresholds
    why: Branches meet at round numbers and at the logarithms of the type's limits.
    tags: accuracy
    functions: all
    dtypes: wide
    output_dtypes: all
    for_each:
      x: [hard_cases, thresholds]
    when:
      y: f(x)
    then:
      - conforms(y)
      - monotone(y)

  - name: is_accurate_while_it_saturates
    why: An approximation can overshoot for twenty inputs in sixteen million, so float32 is checked exhaustively.
    tags: [accuracy, saturation]
    functions: all
    dtypes: wide
    output_dtypes: all
    for_each:
      x: windows
    when:
      y: f(x)
    then:
      - in_range(y)
      - conforms(y)
      - monotone(y)

  - name: stays_in_its_range
    tags: range
    functions: all
    dtypes: all
    for_each:
      x: [extremes, some_of_each_binade]
    when:
      y: f(x)
    then: in_range(y)

  - name: handles_special_values
    why: Zeros, subnormals, the largest numbers, infinities and NaNs take separate code paths.
    tags: special
    functions: all
    dtypes: all
    for_each:
      x: [specials, one_by_one(extremes)]
    when:
      y: f(x)
    then: conforms(y)

  - name: handles_pairs_of_special_values
    tags: special
    functions: all
    second_argument: [difference, factor]
    for_each:
      a: [specials, extremes]
      b: [specials, extremes]
    when:
      y: f(a, b)
    then: conforms(y)

  - name: handles_special_values_with_each_label
    tags: special
    <<: &losses
      functions: all
      second_argument: label
      when:
        y: f(x, label)
      then: conforms(y)
    for_each:
      x: [specials, extremes]
      label: [0, -0, 0.25, 0.5, 1, nan, 1 - eps, smallest_normal]

  - name: is_accurate_for_hard_and_even_labels
    tags: accuracy
    <<: *losses
    for_each:
      x: some_of_each_binade
      label: [0, 0.5, 1]

  - name: is_accurate_for_smoothed_labels
    why: A label rounded to lower precision, or to 0 or 1, causes the largest error where the score agrees with it.
    tags: accuracy
    <<: *losses
    for_each:
      x: [ordinary(64), "linspace(-100, 100, 81)"]
      label: [0.001, 0.1, 0.9, 0.975, 0.999, 1 - eps, 1 - eps / 2, eps, smallest_normal, 3 * smallest_normal / 4]
