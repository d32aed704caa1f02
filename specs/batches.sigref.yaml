# Each scenario here expands to one per function. same_bits applies only where the profile requires it.
sigref: 1
feature: A result does not depend on the batch that it is in
tags: batch
scenarios:
  - name: is_right_at_every_length
    why: Vector loops leave a remainder, and the widest vectors hold 64 values.
    <<: &every_function
      functions: all
      dtypes: all
    for_each:
      n: lengths
    given:
      whole: f(ordinary(256))
    when:
      y: f(ordinary(n))
      among_extremes: f(mixed(n))
    then:
      - len(y) == n
      - conforms(y) and conforms(among_extremes)
      - same_bits(y, whole[:n])

  - name: is_right_in_long_batches
    why: Kernels split long batches into blocks and threads, and lose elements at the block boundaries.
    <<: *every_function
    for_each:
      n: long_lengths
    given:
      start: f(ordinary(128))
    when:
      y: f(ordinary(n))
    then:
      - conforms(y)
      - same_bits(y[:128], start)

  - name: is_right_for_extremes_in_every_lane
    why: A vector body and its scalar tail often differ on overflow and NaN. 127 leaves the longest tail.
    <<: *every_function
    for_each:
      x: one_by_one(extremes)
    when:
      alone: f(x)
      y: f(filled(x, 127))
    then:
      - conforms(y)
      - same_bits(y, alone)

  - name: is_not_disturbed_by_its_neighbours
    why: One extreme lane can switch a whole vector to another code path.
    <<: *every_function
    examples:
      - {n: 4223, first: 0, step: 65}  # alone in its vector, in each of 64 lanes
      - {n: 127, first: 0, step: 2}
      - {n: 127, first: 1, step: 2}
    for_each:
      neighbour: one_by_one(extremes)
    given:
      calm: ordinary(n)
    when:
      undisturbed: f(calm)
      y: f(planted(calm, neighbour, first, step))
    then:
      - conforms(y)
      - same_bits(y, undisturbed)

  - name: recovers_from_an_empty_batch
    <<: *every_function
    given:
      before: f(ordinary(7))
      nothing: f([])
    when:
      after: f(ordinary(7))
    then:
      - len(nothing) == 0
      - conforms(after)
      - same_bits(before, after)

  - name: is_right_at_any_offset
    why: Aligned loads fault on a slice that starts in the middle of a vector.
    given: {layout: offset}
    <<: &in_a_layout
      <<: *every_function
      examples: [n: 1, n: 6, n: 16, n: 35, n: 64, n: 120, n: 127, n: 4104]
      when:
        y: f(mixed(n), layout=layout)
        contiguous: f(mixed(n))
      then:
        - conforms(y)
        - same_bits(y, contiguous)

  - name: follows_strides
    given: {layout: strided}
    <<: *in_a_layout

  - name: follows_negative_strides
    given: {layout: reversed}
    <<: *in_a_layout

  - name: follows_a_transpose
    given: {layout: transposed}
    <<: *in_a_layout

  - name: is_right_for_a_matrix
    given: {layout: matrix}
    <<: *in_a_layout

  - name: is_right_at_rank_four
    given: {layout: rank_4}
    <<: *in_a_layout

  - name: skips_the_gaps_between_rows
    why: A slice of a matrix has contiguous rows, and passes a test of the last stride alone.
    given: {layout: gapped}
    <<: *in_a_layout

  - name: follows_permuted_axes
    why: A channels-last tensor is dense, but not in the order of its indices.
    given: {layout: permuted}
    <<: *in_a_layout

  - name: follows_the_strides_of_its_output
    given: {layout: strided_out}
    <<: *in_a_layout

  - name: is_right_at_rank_zero
    why: A rank-0 array has one value and no length, and cannot be indexed by a mask.
    given: {layout: rank_0}
    <<: *in_a_layout
    examples: [n: 1, n: 16]

  - name: is_right_in_several_threads_at_once
    why: A static scratch buffer is shared by every caller.
    given: {layout: threads}
    <<: *in_a_layout
    examples: [n: 127, n: 4104, n: 65537]
    opt_in: true

  - name: is_right_in_place
    why: When the output aliases the input, a second read of x returns the output instead.
    given: {layout: in_place}
    <<: *in_a_layout

  - name: is_right_past_two_billion_elements
    why: A 32-bit index wraps around. This needs memory for two arrays of 2^31 values, and more for Python.
    functions: all
    dtypes: all
    opt_in: true
    when:
      y: f(ordinary(4099), layout=huge)
    then: conforms(y)
