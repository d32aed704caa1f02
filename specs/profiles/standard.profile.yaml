sigref: 1
about: What a correct kernel achieves on any hardware (the default)
extends: strict
rules:
  - signed_zero: false
    same_bits: false
    monotone: false
    subnormal_inputs_as_zero: true
    flush_to_zero: true
    flush_to_subnormal: true
    flush_keeps_sign: true
    flush_terms: true
    flush_times_constant: true
    beside_joints: true
    by_gate: true
    exact_labels: true
    saturate: true
  # Their subnormal numbers are large enough to matter.
  - {dtypes: [float16, 8_bit], flush_toward_zero: true}

  # A bound of k ULP also allows k/2 eps of the cancellation between a function's terms. A fast exponential's error is
  # proportional to |x|, like a backward error of 2 eps; that term is capped at 16 eps.
  - {dtypes: float32, ulp: 8, cancellation: 0x4p-23, input_error: 0x2p-23, input_error_cap: 0x10p-23}
  - {dtypes: float64, ulp: 8, cancellation: 0x4p-52, input_error: 0x2p-52, input_error_cap: 0x10p-52}
  # Where a function grows exponentially, the cap grows with the exponent.
  - {dtypes: [float32, float64], exponential_cap: true}
  # In 16 bits a backward error is allowed only where x is transformed before the exponential.
  - {dtypes: float16, cancellation: 0x2p-10, input_error: 0x1p-10, input_error_cap: 0x10p-10}
  - {dtypes: bfloat16, cancellation: 0x2p-7, input_error: 0x1p-7, input_error_cap: 0x10p-7}
  - {dtypes: 16_bit, traits: plain_exponent, input_error: 0}
  - {dtypes: quantized, ulp: 1}

  # Autodiff uses the rounded output, whose error is eps, until that saturates.
  - {traits: derivative, dtypes: float16, slope_error: 0x1p-10}
  - {traits: derivative, dtypes: bfloat16, slope_error: 0x1p-7}
  - {traits: derivative, dtypes: float32, slope_error: 0x1p-23}
  - {traits: derivative, dtypes: float64, slope_error: 0x1p-52}

  # These multiply a gate, which may be flushed, by x.
  - {traits: times_x, flush_times_x: true}
  # A derivative such as the hard sigmoid's only compares x, and comparisons do not propagate NaN.
  - {traits: derivative, nan_takes_a_step: true}
  # Their usual formulas evaluate 0 · inf or inf − inf.
  - {traits: [times_x, meets_infinity], nan_at_infinity: true}
