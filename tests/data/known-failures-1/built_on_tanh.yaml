sigref: 1
known_failures:
- scenario: sigmoid_is_accurate_in_every_binade
  function: sigmoid
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_is_accurate_around_thresholds
  function: sigmoid
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_is_accurate_while_it_saturates
  function: sigmoid
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_stays_in_its_range
  function: sigmoid
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_handles_special_values
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_is_right_at_every_length
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_is_right_for_extremes_in_every_lane
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_is_not_disturbed_by_its_neighbours
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_is_right_at_any_offset
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_follows_strides
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_follows_negative_strides
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_follows_a_transpose
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_is_right_for_a_matrix
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_is_right_at_rank_four
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: training_follows_the_exact_run_and_beats_the_perceptron
  function: sigmoid
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: one_more_point_multiplies_the_odds_by_e
  function: sigmoid
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_survives_where_exp_overflows
  function: sigmoid
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_keeps_its_tails
  function: sigmoid
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: forward_confined_to_unit_interval
  function: sigmoid
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_has_no_tunable_parameter
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: forward_never_leaves_the_unit_interval
  function: sigmoid
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: forward_is_symmetric_everywhere
  function: sigmoid
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: forward_is_never_nan_for_a_number
  function: sigmoid
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: forward_batch_preserves_every_length
  function: sigmoid
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: sigmoid_rises
  function: sigmoid
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: a_step_in_x_moves_the_sigmoid_most_at_zero
  function: sigmoid
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -20, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
