"""The source form of a function. Every field is text, so that result and vector files can store it."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, Literal

Text = str | float  # the second is for the JSON Schema: YAML's scalars arrive as text


class Trait(StrEnum):
    """A property of a function that profiles and input sets depend on. A definition declares the first five."""

    PROBABILITY = "probability"  # its argument is a probability, so ordinary inputs lie between 0 and 1
    UNJUDGED_OUTSIDE = "unjudged_outside"  # any output passes outside its domain
    SIGNED_ZERO = "signed_zero"  # correct formulas agree on the sign of an exact zero
    EXACT_AT_ZERO = "exact_at_zero"  # even an approximate kernel is exact at 0
    MEETS_INFINITY = "meets_infinity"  # its usual formula is inf − inf or 0 · inf at an infinite argument
    TIMES_X = "times_x"  # it multiplies x by a gate, or is a derivative of one that does
    DERIVATIVE = "derivative"
    PLAIN_EXPONENT = "plain_exponent"  # x reaches exp without an intermediate rounding


class Derivation(StrEnum):
    """The suffix of a derived function's name."""

    GRAD = "grad"
    GRAD2 = "grad2"
    GATED = "gated"
    BACKWARD = "backward"


class Pairing(StrEnum):
    """The role of a function's second argument."""

    LABEL = "label"  # from 0 to 1, and the function is linear in it
    FACTOR = "factor"  # it multiplies a function of the first
    DIFFERENCE = "difference"  # the function depends only on a − b


@dataclass(frozen=True, eq=False)
class Definition:
    """A function's name, its formula and its declared properties."""

    name: str
    formula: Text | None = None
    """In the arguments and parameters. A derived function, such as `f_grad`, may omit it and declare properties."""
    about: str = ""
    arguments: list[str] = field(default_factory=lambda: ["x"])
    """One name; or two, where the formula is F(x) * u, is linear in a label, or depends only on their difference."""
    domains: dict[str, list[Text]] = field(default_factory=dict)
    """For a second argument: [0, 1] makes it a label, whatever its name, and [-inf, inf] lets it take every value."""
    parameters: dict[str, Text] = field(default_factory=dict)
    """The name and default value of each parameter."""
    range: list[Text] | None = None
    """The minimum and maximum output. A profile may require every output to lie in this range."""
    monotone: Literal["rising", "falling"] | None = None
    domain: list[Text] | None = None
    """The minimum and maximum input. The exact value is NaN outside."""
    limits: dict[str, Text] = field(default_factory=dict)
    """The value at inf, at -inf or at a 0/0, where sigref cannot derive it."""
    terms: list[Text] = field(default_factory=list)
    """Summands of the function, each free of cancellation. `standard` allows for cancellation between them."""
    soft_terms: list[Text] = field(default_factory=list)
    """Like `terms`, but only for labels other than 0 and 1."""
    traits: list[Trait] = field(default_factory=list)
    other_names: list[str] = field(default_factory=list)
    """Other names that libraries use for the function."""
    stretch: Text | None = None
    """The scale of x relative to a sigmoid's input. Default: derived from where the function saturates."""

    __pydantic_config__ = {"extra": "forbid", "use_attribute_docstrings": True}

    def to_json(self) -> dict[str, Any]:
        """Return the fields that differ from their defaults, as JSON data."""
        defaults = vars(Definition(""))
        return {key: value for key, value in vars(self).items() if value != defaults[key]}
