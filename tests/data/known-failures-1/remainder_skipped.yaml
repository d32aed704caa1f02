sigref: 1
known_failures:
- scenario: sigmoid_is_accurate_in_every_binade
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_is_accurate_around_thresholds
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_is_accurate_while_it_saturates
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_stays_in_its_range
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_handles_special_values
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_is_right_at_every_length
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_is_right_in_long_batches
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_is_right_for_extremes_in_every_lane
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_is_not_disturbed_by_its_neighbours
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_recovers_from_an_empty_batch
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_is_right_at_any_offset
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_follows_strides
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_follows_negative_strides
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_follows_a_transpose
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_is_right_for_a_matrix
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_is_right_at_rank_four
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: the_better_answer_is_preferred_three_to_one
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: the_push_fades_as_the_gap_grows
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: logistic_regression_learns_from_every_point
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: one_more_point_multiplies_the_odds_by_e
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_survives_where_exp_overflows
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_keeps_its_tails
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: forward_at_zero_is_one_half
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: forward_confined_to_unit_interval
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: forward_batch_preserves_length
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: forward_is_symmetric_about_one_half
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_has_no_tunable_parameter
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: forward_is_one_half_at_both_zeros
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: forward_never_leaves_the_unit_interval
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: forward_is_symmetric_everywhere
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: forward_is_never_nan_for_a_number
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: forward_batch_preserves_every_length
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_has_its_textbook_values
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: sigmoid_rises
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
- scenario: a_step_in_x_moves_the_sigmoid_most_at_zero
  function: sigmoid
  dtype: float32
  kinds:
  - zero
  reason: 'remainder lanes: whole vectors are right, but not the elements left over.
    Mask the last vector, or finish with a scalar loop.'
