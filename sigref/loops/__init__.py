"""The hot loops, written for Numba.

Only `records` is imported in ordinary use. The compiler process of `sigref.jit` imports the other modules, when their
object code is not in the cache.

Notation: x is an input, y an output, t the exact value, and N the smallest normal number. The suffix `_lo` marks the
low half of a double-double. `spec` is the `ErrorSpec` that decides the verdict, and `candidate_spec` is that of the
strictest accuracy tier that has not failed yet. A table piece gives t as an exact part plus a polynomial residual.

Loop bodies use `select`, `&` and `|` in place of branches, so that LLVM vectorises them. Error bounds depend on the
order of the floating-point operations. Entry points return an integer, which is 0 if they have nothing to report.
"""
