"""Targets: the implementations under test."""

import re
from collections.abc import Sequence
from functools import partial

from sigref.errors import UsageError
from sigref.targets.base import Target, TargetCallContext, TargetSpec
from sigref.targets.labels import TARGET_FILE_PATTERN

PRESETS = ("reference", "torch", "jax", "scipy", "onnxruntime")
LIBRARY_FILE_PATTERN = r".*\.(so|dylib|dll|DLL)(\.\d+)*"


def load_target(
    spec: TargetSpec, functions: Sequence[str], dtypes: Sequence[str], call_context: TargetCallContext
) -> Target:
    """Load the target that `spec` describes, importing only the modules that its kind needs.

    `functions` and `dtypes` are the requested ones. They identify what a single callable or symbol computes.
    """
    source = spec.source if isinstance(spec.source, str) else ""
    if source.startswith("exec:"):
        from sigref.targets.program import ProgramTarget

        return ProgramTarget(spec, call_context, functions)
    if TARGET_FILE_PATTERN.fullmatch(source):
        from sigref.targets.manifest_target import ManifestTarget

        return ManifestTarget(spec, partial(load_target, call_context=call_context))
    if source.lower().endswith(".onnx"):
        from sigref.targets.models.onnx_model import OnnxModel

        return OnnxModel(spec, call_context, functions)
    if source.lower().endswith(".tflite"):
        from sigref.targets.models.litert_model import LiteRtModel

        return LiteRtModel(spec, call_context, functions)
    if source == "onnxruntime":
        from sigref.targets.presets.onnx_operators import OnnxRuntimePreset

        return OnnxRuntimePreset(spec, call_context)
    if source in PRESETS:
        from sigref.targets.presets.target import PythonPreset

        return PythonPreset(spec, call_context)
    if re.fullmatch(LIBRARY_FILE_PATTERN, source):
        raise UsageError(f"name the function in the library: {source}:SYMBOL")
    if re.fullmatch(LIBRARY_FILE_PATTERN, source.rpartition(":")[0]):
        from sigref.targets.c.library import CTarget

        return CTarget(spec, call_context, functions, dtypes)
    from sigref.targets.python.target import load_python_target

    return load_python_target(spec, call_context, functions)
