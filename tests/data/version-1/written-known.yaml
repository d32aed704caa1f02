sigref: 1
known_failures:
- scenario: sigmoid_is_accurate_in_every_binade
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_is_accurate_around_thresholds
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_stays_in_its_range
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_handles_special_values
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_is_right_at_every_length
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_is_right_for_extremes_in_every_lane
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_is_not_disturbed_by_its_neighbours
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_is_right_at_any_offset
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_follows_strides
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_follows_negative_strides
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_follows_a_transpose
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_is_right_for_a_matrix
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_is_right_at_rank_four
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_survives_where_exp_overflows
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: sigmoid_has_no_tunable_parameter
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: forward_never_leaves_the_unit_interval
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: forward_is_symmetric_everywhere
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: forward_is_never_nan_for_a_number
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
- scenario: forward_batch_preserves_every_length
  function: sigmoid
  dtype: float32
  kinds:
  - nan
  reason: 'overflow of exp: results break from x = 88.7228, where an exponential outgrows
    its type. Split on the sign of x, and take the exponential of −|x| only.'
