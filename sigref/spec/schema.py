"""The file format of specs. The JSON Schema for editors is generated from these models."""

from typing import Annotated

from pydantic import Field

from sigref.formats.registry import ALL_FLOATS
from sigref.functions.definitions import Pairing
from sigref.functions.fields import Functions
from sigref.storage.documents import DtypeNames, Model, Names, OneOrMany, Scalar, Version

Value = Scalar | list[Scalar]
Bindings = dict[str, Value]


class Repeat(Model):
    """A loop."""

    times: Scalar
    """How many times the steps run: at most 10,000."""
    steps: Annotated[Bindings, Field(min_length=1)]
    """Run in order. They may reassign earlier names."""


class ScenarioText(Model):
    """A scenario: inputs, calls of the target, and conditions on its outputs."""

    name: Annotated[str, Field(min_length=1, max_length=200)]
    why: str = ""
    """What this protects against."""
    tags: Names = []
    """For -k, and as pytest markers."""
    functions: Functions | None = None
    """Makes one scenario for each of these, prefixed with its name. Call it as f."""
    second_argument: OneOrMany[Pairing] = []
    """Keeps only those of the functions whose second argument is of this kind."""
    dtypes: DtypeNames = list(ALL_FLOATS)
    """Input types, or the groups all, float, wide, 16_bit, 8_bit and quantized. Default: float."""
    output_dtypes: DtypeNames | None = None
    """Output types, for targets that return another type. Default: float if all of dtypes are floats, or else all."""
    down_to: str | None = None
    """Applies under each of the five profiles from exact down to this one."""
    profiles: Annotated[Names, Field(min_length=1)] | None = None
    """Applies only under these profiles. Default: under every profile."""
    opt_in: bool = False
    """Runs only when -k asks for it."""
    examples: Annotated[OneOrMany[Bindings], Field(min_length=1)] | None = None
    """A table: the scenario runs once for each row."""
    for_each: Annotated[Bindings, Field(min_length=1)] | None = None
    """Input sets, checked in batches: binades, thresholds, windows, specials, a list of numbers."""
    for_all: Annotated[Bindings, Field(min_length=1)] | None = None
    """Drawn at random, and shrunk: finite, any, between(a, b), integers(a, b), batches(finite, 0, 64)."""
    given: Bindings = {}
    repeat: Repeat | None = None
    """Runs between given and when."""
    when: Bindings = {}
    then: Annotated[OneOrMany[Scalar], Field(min_length=1)]
    """Conditions that must all hold, at every element of a batch."""


class SpecFile(Model):
    """A sigref spec."""

    sigref: Version
    feature: str = ""
    tags: Names = []
    """For every scenario in the file."""
    scenarios: Annotated[OneOrMany[ScenarioText], Field(min_length=1)]
