"""`sigref export`: writes test vectors as data, or as a test in another language."""
