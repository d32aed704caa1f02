"""The loops that are precompiled are those that a check then calls."""

import os

import pytest

import sigref
from sigref import oracle
from sigref.accuracy import accumulator, checker
from sigref.functions.catalog import BUILT_IN
from sigref.jit import native
from sigref.targets.presets.reference_derivatives import get_reference_implementation

CHECK_OPTIONS = [
    {"function": "sigmoid", "dtype": "float32", "keyword": "saturates", "effort": "normal"},
    {"function": "silu_grad", "dtype": "float64"},
    {"function": "bce_with_logits", "dtype": "float16"},
    {"function": "swiglu", "dtype": "float64"},
    {"function": "tanh", "dtype": "float64", "output_dtype": "float32"},
]


@pytest.mark.parametrize("options", CHECK_OPTIONS, ids=lambda options: f"{options['function']}-{options['dtype']}")
def test_precompile_for_uses_argument_types_of_later_calls(monkeypatch, options):
    precompiled = set()
    called = set()
    bind_arguments = native.CompiledLoop.bind_arguments

    def record_precompilation(loop, *arguments):
        precompiled.add((loop, native._flatten_arguments(arguments, [])))

    def record_call(loop, *arguments):
        called.add((loop, native._flatten_arguments(arguments, [])))
        return bind_arguments(loop, *arguments)

    monkeypatch.setattr(native.CompiledLoop, "precompile_for", record_precompilation)
    monkeypatch.setattr(native.CompiledLoop, "bind_arguments", record_call)
    monkeypatch.setattr("sigref.commands.check.runner.MIN_INPUTS_TO_COMPILE", 1)
    for cached_function in (
        oracle.precompile_loops,
        checker.precompile_acceptance_loops,
        accumulator.precompile_accumulator_loops,
    ):
        cached_function.cache_clear()
    assert sigref.check(
        get_reference_implementation(BUILT_IN.get_function(options["function"])),
        **{"effort": "quick", "keyword": "handles_special"} | options,
    ).results
    assert called == precompiled


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_child_does_not_inherit_idle_compilers():
    native._idle_compilers.append(placeholder := object())
    try:
        if not (pid := os.fork()):
            os._exit(len(native._idle_compilers))
    finally:
        native._idle_compilers.remove(placeholder)
    assert os.waitpid(pid, 0)[1] == 0
