# PyTorch 2.13, torch.testing.assert_close: the default rtol and atol of each type.
sigref: 1
about: The default tolerances of torch.testing.assert_close in PyTorch 2.13
rules:
  - {dtypes: float16, relative: 1e-3, absolute: 1e-5}
  - {dtypes: bfloat16, relative: 1.6e-2, absolute: 1e-5}
  - {dtypes: float32, relative: 1.3e-6, absolute: 1e-5}
  - {dtypes: float64, relative: 1e-7, absolute: 1e-7}
