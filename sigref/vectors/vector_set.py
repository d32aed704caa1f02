"""A set of test vectors, as arrays in memory and as the records of a JSON file."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

from sigref.formats.bounds import Bounds
from sigref.formats.registry import Codes
from sigref.functions.operation import Inputs, Operation, Quantization
from sigref.functions.operator_graph import build_graph
from sigref.loops.records import Array
from sigref.profiles.model import Profile

FORMAT = "sigref-vectors/1"
Bits = Annotated[str, Field(pattern="^0x[0-9a-f]+$")]


@dataclass
class Vectors:
    """The test vectors of one operation under one profile, with one array element for each vector."""

    operation: Operation
    profile: Profile
    inputs: Inputs
    flag_sets: list[tuple[str, ...]]
    flags: Array  # an index into flag_sets
    expected: Codes
    low: Codes
    high: Codes
    also: dict[int, list[int]]  # codes that pass outside [low, high], by index, for the few vectors with any
    signed_zero: bool
    priority: Array  # 0 is the highest: --count N keeps the vectors with a priority below N
    omitted_count: int  # inputs whose accepted outputs no vector can represent

    def __len__(self) -> int:
        return len(self.expected)

    @property
    def header_notes(self) -> list[str]:
        """Extra lines for the header comment of an exported test: user-defined formulas, and input bounds."""
        lines = [
            f"Here {definition['name']} is {definition['formula']}{_format_defaults(definition)}."
            for definition in self.operation.function.definitions
            if definition.get("formula")
        ]
        if self.operation.bounds:
            lines.append(f"Only inputs {self.operation.bounds} are tried.")
        return lines


def _format_defaults(definition: dict[str, Any]) -> str:
    """Return a clause that gives the default value of each parameter of `definition`."""
    return "".join(f", with {name} = {value} by default" for name, value in definition.get("parameters", {}).items())


def _resolve_terms(profile: Profile, operation: Operation) -> dict[str, float]:
    """Return the tolerance parameters of `profile` for `operation`, as floats."""
    return {name: float(value) for name, value in profile.resolve_parameters(operation).items()}


def _get_call_terms(profile: Profile, operation: Operation) -> dict[str, dict[str, float]]:
    """Return the terms of `profile` for each function that the formula of `operation` calls and `profile` covers."""
    graph = build_graph(operation.function)
    calls = [
        Operation(callee, operation.input_format, operation.output_format)
        for callee in (graph.callees if graph else ())
    ]
    terms = {call.function.name: _resolve_terms(profile, call) for call in calls if profile.covers_operation(call)}
    return dict(sorted(terms.items()))


def format_stem(operation: Operation) -> str:
    """Return the prefix of the data file names and vector ids of `operation`, such as `sigmoid.float32`.

    Both types are named if they differ, unless both are quantized.
    """
    input_format = operation.input_format
    output_format = operation.output_format
    if input_format == output_format or (input_format.as_quantized and output_format.as_quantized):
        return f"{operation.function.identifier}.{input_format.name}"
    return f"{operation.function.identifier}.{input_format.name}_to_{output_format.name}"


def make_input_keys(inputs: Inputs) -> Array:
    """Return one sortable key for each row of `inputs`. Rows with equal bit patterns have equal keys."""
    return inputs[0] if len(inputs) == 1 else np.stack(inputs, axis=1).view(f"V{2 * inputs[0].itemsize}").ravel()


def format_source_name(operation: Operation) -> str:
    """Return the identifier that names the exported source files and tests of `operation`."""
    return format_stem(operation).replace(".", "_")


@dataclass
class Vector:
    """A result y passes when low ≤ y ≤ high as numbers, or when its bits are in `also`."""

    id: Annotated[str, Field(description="The function, the type and the input's bits, so it never changes.")]
    input: list[Bits]
    expected: Annotated[Bits, Field(description="Correctly rounded. If it is a NaN, any NaN passes.")]
    low: Bits
    high: Bits
    also: Annotated[list[Bits], Field(description="A NaN here stands for any NaN.")]
    flags: Annotated[list[str], Field(description="What the vector tests, and the scenarios that it is from.")]


@dataclass(kw_only=True)
class Header:
    """The keys of a vector file other than `vectors`."""

    format: Literal["sigref-vectors/1"]
    function: str
    dtype: str
    profile: str
    count: int
    signed_zero: Annotated[
        bool, Field(description="If true, a zero from low to high passes only with the sign of `expected`.")
    ] = False
    quantization: Annotated[
        Quantization | None,
        Field(description="The output's type and any scales, unless one float type is used throughout."),
    ] = None
    max_ulp: float | None = None
    terms: Annotated[dict[str, float], Field(description="The profile's terms, for `sigref verify`.")] = field(
        default_factory=dict
    )
    gate_terms: Annotated[
        dict[str, float], Field(description="The terms for the function that a gated or backward one multiplies.")
    ] = field(default_factory=dict)
    call_terms: Annotated[
        dict[str, dict[str, float]], Field(description="The terms for each function that the formula calls, by name.")
    ] = field(default_factory=dict)
    definitions: Annotated[
        list[dict[str, Any]], Field(description="The functions that are not built in, in the format of --define.")
    ] = field(default_factory=list)
    bounds: Annotated[Bounds | None, Field(description="--from and --to, as they were typed.")] = None

    @classmethod
    def from_vectors(cls, vectors: Vectors) -> "Header":
        """Return the header that describes `vectors`."""
        operation = vectors.operation
        profile = vectors.profile
        gate = operation.gate
        return cls(
            format="sigref-vectors/1",
            function=operation.function.name,
            dtype=operation.input_format.name,
            profile=profile.name,
            count=len(vectors),
            signed_zero=vectors.signed_zero,
            quantization=operation.quantization,
            max_ulp=profile.max_ulp,
            terms=_resolve_terms(profile, operation),
            gate_terms=_resolve_terms(profile, gate) if gate and profile.covers_operation(gate) else {},
            call_terms=_get_call_terms(profile, gate or operation),
            definitions=operation.function.definitions,
            bounds=operation.bounds or None,
        )


@dataclass(kw_only=True)
class VectorFile(Header):
    """sigref test vectors for one function in one type. Values are bit patterns."""

    vectors: list[Vector]
