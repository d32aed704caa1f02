"""Faulty kernels that the specs must fail, and correct ones that they must pass."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

import sigref


@dataclass(frozen=True)
class KernelCase:
    name: str
    call: Callable
    function: str = "sigmoid"
    dtype: str = "float32"
    causes: tuple = ()  # the diagnosis must report at least one of these
    secondary_causes: tuple = ()  # the causes of secondary faults, which the diagnosis may also report
    is_cause_diagnosed: bool = True  # False if the diagnosis cannot confirm the cause yet, and reports none
    failing_profile: str | None = "standard"  # the loosest of standard and strict that it fails
    caught_by: str = ""  # part of the name of a scenario that must fail it
    has_sparse_failures: bool = False  # wrong for only a few inputs
    depends_on_batch: bool = False  # its behaviour depends on the batch or on earlier calls
    options: dict = field(default_factory=dict)

    def __str__(self):
        return self.name

    def check(self, **options):
        return sigref.check(self.call, self.function, self.dtype, **self.options, **options)


def make_registrar(cases, **defaults):
    """Return a decorator factory that appends each decorated kernel to `cases`, with its causes and fields."""

    def make_decorator(*causes, **details):
        def register_kernel(call):
            name = "_".join(filter(None, [call.__name__, details.get("dtype")]))
            cases.append(KernelCase(name, call, causes=causes, **defaults | details))
            return call

        return register_kernel

    return make_decorator


def rounded_to(x, dtype):
    """Return `x` rounded to `dtype` and converted back to its own type."""
    return x.astype(dtype).astype(x.dtype)


def get_flat_indices(x):
    """Return the flat index of each element of `x`, in the shape of `x`."""
    return np.arange(x.size).reshape(x.shape)
