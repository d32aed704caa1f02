"""Inference of the function that a kernel computes from its name in the user's code."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from sigref.errors import UsageError
from sigref.functions.catalog import ALIASES, Catalog, Function
from sigref.targets.base import Target, TargetCallContext, TargetSpec

DEFAULT_FUNCTION = ALIASES["forward"]

# Qualifiers that describe a kernel's implementation, and so leave its function unchanged.
_WORDS_BY_TOPIC = {
    "algorithm": "fast faster fastest slow stable safe naive simple basic plain approx approximate approximation "
    "accurate precise exact opt optimized ref reference generic portable fallback lut table poly polynomial rational "
    "minimax pade taylor cordic branchless unrolled",
    "role": "compute calc calculate eval apply run my custom old impl kernel ukernel op fn func function functional "
    "activation act layer module model forward fwd inplace elementwise unary",
    "batching": "scalar vec vector vectorized array batch batched simd parallel threaded",
    "type": "f half single float double bfloat quant quantized fixed ps pd ph",
    "hardware": "cpu gpu host device sse ssse avx fma neon neonfma advsimd sve rvv vsx wasm wasmsimd arm aarch amd "
    "cuda hip rocm metal vulkan opencl",
    "toolchain": "c cpp rust asm native py python np numpy scipy torch pytorch jax tf onnx tflite numba cython triton "
    "pallas jit jitted compiled eager autograd ggml xnn xnnpack sleef mkl",
}
IMPLEMENTATION_WORDS = frozenset(word for words in _WORDS_BY_TOPIC.values() for word in words.split())
# These need a number after them, as in `v2`, `bf16`, `q15`, `x4` and `e4m3`.
NUMBERED_PREFIXES = frozenset(("v", "fp", "bf", "i", "u", "s", "int", "uint", "q", "qs", "qu", "x", "e", "m"))


@dataclass(frozen=True)
class NameMatch:
    """The function that an identifier refers to."""

    function: Function
    is_exact: bool  # the identifier has no qualifier: True for `logSigmoid` and `tanhf`, False for `fast_tanh`
    has_unknown_qualifier: bool = (
        False  # an unknown qualifier may make it another function, as in `hard_mish` or `tanh_prime`
    )


class NamedTarget(Target):
    """A target whose functions are inferred from names."""

    # The identifiers that have an unknown qualifier, by the bare name of the function inferred from each.
    unconfirmed_names: Mapping[str, str] = {}


class SingleFunctionTarget(NamedTarget):
    """A target that computes one function."""

    def __init__(
        self, spec: TargetSpec, call_context: TargetCallContext, name: str, requested_functions: Sequence[str]
    ) -> None:
        self.spec = spec
        self.call_context = call_context
        self.function = infer_function(self, spec, name, requested_functions)

    def list_functions(self, requested_functions: Sequence[str]) -> Sequence[str]:
        """Return the one function that was inferred when the target loaded."""
        return [self.function]


def find_unknown_qualifiers(words: Sequence[str]) -> list[str]:
    """Return those of the consecutive lowercase `words` that may change the function, such as `hard` or `scaled`.

    A number describes an implementation only after a word, as in `avx2`. In `exp2` it changes the function.
    """
    unknown_words = []
    for index, word in enumerate(words):
        if word.isdigit():
            is_known = index > 0
        else:
            is_numbered = index + 1 < len(words) and words[index + 1].isdigit()
            is_known = word in IMPLEMENTATION_WORDS or (is_numbered and word in NUMBERED_PREFIXES)
        if not is_known:
            unknown_words.append(word)
    return unknown_words


@cache
def _index_spellings(catalog: Catalog) -> dict[str, str]:
    """Map each name of a function in `catalog`, in lowercase and without underscores, to its bare name."""
    return {
        name.replace("_", "").lower(): function.bare_name
        for function in catalog.all_functions
        for name in (function.bare_name, *function.other_names)
        if name.isidentifier()
    }


def match_function_name(name: str, catalog: Catalog) -> NameMatch | None:
    """Return the function with the longest name among the consecutive words of `name`, or None.

    The match may have C's suffix `f`, or the prefix `v` of a vector kernel.
    """
    words = re.findall(r"[a-z]+|\d+", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower())
    spellings = _index_spellings(catalog)
    matches = []
    for end in range(len(words) + 1):
        for start in range(end):
            phrase = "".join(words[start:end])
            candidates = phrase, phrase.removesuffix("f"), phrase.removeprefix("v")
            matches += [(spelling, start, end) for spelling in candidates if spelling in spellings]
    if not matches:
        return None
    spelling, start, end = max(matches, key=lambda match: len(match[0]))
    type_suffix = ["f"] if "".join(words[start:end]) == f"{spelling}f" else []  # a width may follow it: `tanhf16`
    unknown_words = find_unknown_qualifiers(words[:start]) + find_unknown_qualifiers(type_suffix + words[end:])
    return NameMatch(
        catalog.get_function(spellings[spelling]),
        is_exact="".join(words) in (spelling, f"{spelling}f"),
        has_unknown_qualifier=bool(unknown_words),
    )


def infer_function(target: NamedTarget, spec: TargetSpec, name: str, requested_functions: Sequence[str]) -> str:
    """Return the function of a single-function target: the requested one, or else the one that `name` refers to.

    An uncertain inference is recorded on `target`.
    """
    if len(requested_functions) > 1:
        raise UsageError(f"{spec} computes one function. To check several, list them in a *.target.yaml file.")
    if requested_functions:
        return requested_functions[0]
    if name in ALIASES:
        return ALIASES[name]
    match = match_function_name(name, spec.catalog)
    if not match:
        target.guessed_function = DEFAULT_FUNCTION
        return DEFAULT_FUNCTION
    if not match.is_exact:
        target.assumptions = [describe_inference(name, match.function.name)]
    if match.has_unknown_qualifier:
        target.unconfirmed_names = {match.function.bare_name: name}
    return match.function.name


def describe_inference(name: str, function: str) -> str:
    """Return the sentence that reports that the identifier `name` is assumed to compute `function`."""
    return f"{name} was assumed to compute {function}, from its name."
