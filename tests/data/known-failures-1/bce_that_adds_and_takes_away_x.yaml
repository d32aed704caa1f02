sigref: 1
known_failures:
- scenario: bce_with_logits_is_accurate_in_every_binade
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_is_accurate_around_thresholds
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_is_accurate_while_it_saturates
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_stays_in_its_range
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_handles_special_values_with_each_label
  function: bce_with_logits
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_is_accurate_for_hard_and_even_labels
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  - zero
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_is_right_at_every_length
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_is_right_in_long_batches
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_is_not_disturbed_by_its_neighbours
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_is_right_at_any_offset
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_follows_strides
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_follows_negative_strides
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_follows_a_transpose
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_is_right_for_a_matrix
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_is_right_at_rank_four
  function: bce_with_logits
  dtype: float32
  kinds:
  - value
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
- scenario: bce_with_logits_keeps_small_losses
  function: bce_with_logits
  dtype: float32
  kinds:
  - zero
  reason: 'cancellation: small results, such as at x = -14.55481, keep only the absolute
    accuracy of larger numbers on the way. Avoid the subtraction: use exp(−|x|), log1p
    or expm1.'
