"""The file format of profiles."""

import math
from collections.abc import Callable, Container
from pathlib import Path
from typing import Annotated

from pydantic import Field

from sigref.functions.catalog import Catalog, Trait
from sigref.functions.fields import Functions
from sigref.profiles.model import Profile, ProfileRule
from sigref.storage.documents import Document, DtypeNames, Model, OneOrMany, Real, Version

Magnitude = Annotated[Real, Field(ge=0, le=2.0**100)]
SELECTORS = {"functions", "dtypes", "traits"}


class RuleText(Model):
    """t is the exact result, y the target's, N the smallest normal number. Tolerances add up, except the or_ ones."""

    functions: Functions | None = None
    """The functions that these terms are for. Default: all."""
    dtypes: DtypeNames | None = None
    """The types that these terms are for. Default: all."""
    traits: OneOrMany[Trait] | None = None
    """Only for the functions that have one of these."""
    max_ulp: Magnitude | None = None
    """Replaces the whole tolerance so far by this many ULP, as --max-ulp does."""
    ulp: Magnitude = 0
    """Tolerance in ULP of t; for a quantized type, in steps from the correctly rounded integer."""
    ulp_per_x: Magnitude = 0
    """Tolerance in ULP of t, as a multiple of |x|."""
    absolute: Magnitude = 0
    """Tolerance as a plain number."""
    relative: Magnitude = 0
    """Tolerance as a multiple of |t|."""
    normal_relative: Magnitude = 0
    """Tolerance as a multiple of max(|t|, N)."""
    normal_relative_per_x: Magnitude = 0
    """Tolerance as a multiple of |x| max(|t|, N)."""
    input_error: Magnitude = 0
    """Tolerance as a multiple of |x f′(x)|: what this relative error in the input would cost."""
    input_error_cap: Magnitude = 0
    """The most that `input_error` adds, as a multiple of max(1, |t|)."""
    exponential_cap: bool = False
    """For a formula with an exponential, that cap is at least `input_error` |t| ln |t|."""
    exact_labels: bool = False
    """`input_error` adds nothing for a label other than 0 or 1."""
    cancellation: Magnitude = 0
    """Tolerance as a multiple of M − |t|, where M is the sum of the sizes of the function's terms."""
    slope_error: Magnitude = 0
    """Tolerance as a multiple of M min(|x|, p ln 2), where p is the type's precision."""
    or_absolute: Magnitude = 0
    """An error up to this passes too."""
    or_absolute_up_to_result: Magnitude = 0
    """With this or the next, `or_absolute` holds only where |t| is at most this, or x is at most that."""
    or_absolute_up_to_input: Real = 0
    or_absolute_from_input: Real = Field(default_factory=lambda: -math.inf)
    """The lower bound of the inputs that `or_absolute_up_to_input` selects."""
    or_relative: Magnitude = 0
    """An error up to this multiple of |t| passes too."""
    or_steps: Magnitude = 0
    """A result this many bit patterns from the correctly rounded one passes too."""
    or_range_fraction: Magnitude = 0
    """For quantized types: an error up to this share of the function's range passes too."""
    rounded_reference: bool = False
    """The tolerance is computed from, and centred on, t rounded to the output type."""
    float64_reference: bool = False
    """The same for t rounded to float64. With `overflow_within_tolerance`, a bound past the largest number is ±inf."""
    inputs_within: Magnitude = Field(default_factory=lambda: math.inf)
    """Only inputs with |x| up to this are checked."""
    inputs_from: Real = Field(default_factory=lambda: -math.inf)
    """Only inputs from this up are checked."""
    inputs_to: Real = Field(default_factory=lambda: math.inf)
    """Only inputs up to this are checked."""
    finite_inputs_to: Real = Field(default_factory=lambda: math.inf)
    """The same, except that +inf is still checked."""
    nan_inputs: bool = True
    """NaN must give NaN."""
    range: bool = False
    """Results must lie in the function's closed range."""
    magnitude: bool = False
    """Results must be no larger in size than the range allows, whatever their sign."""
    exact_limits: bool = False
    """±inf must give the limit itself."""
    exact_at_zero: bool = False
    """±0 must give the exact result, where the type can hold it."""
    signed_zero: bool = False
    """A zero result must have the sign of the correctly rounded one."""
    zero_keeps_sign: bool = False
    """The same, but only where x is ±0."""
    limit_keeps_sign: bool = False
    """The same, but only where x is ±inf."""
    subnormal_inputs_as_zero: bool = False
    """A subnormal input may be read as zero."""
    subnormal_inputs_as_normal: bool = False
    """A subnormal input may be read as ±N."""
    flush_to_zero: bool = False
    """Zero passes where |t| − tolerance < N."""
    flush_to_subnormal: bool = False
    """Any other result below N passes there too."""
    flush_keeps_sign: bool = False
    """But not one of the wrong sign."""
    flush_toward_zero: bool = False
    """And only one from 0 to t."""
    flush_terms: bool = False
    """A term g below N X may be flushed: it adds |g| + min(N, |t|), up to N X. X is 1, or |x| if that multiplies.
    So may x, where the formula scales it to below N: that adds |x f′(x)|."""
    beside_joints: bool = False
    """Where `input_error` could carry x to a kink or a jump, what passes on either side of it passes."""
    by_gate: bool = False
    """A gated or backward result passes if it is the rounded product of u and a value that passes for the gate."""
    flush_times_x: bool = False
    """Anything from 0 to 2t passes where |t| < N |x|."""
    flush_times_constant: bool = False
    """The same where |t| < N c, if the formula is a constant c above 1 times something that may be flushed."""
    nan_takes_a_step: bool = False
    """A function that is constant between its jumps may give any of those constants for NaN."""
    nan_at_infinity: bool = False
    """NaN passes when an argument is infinite."""
    saturate: bool = False
    """In a float of 8 bits or fewer, the largest number passes for a result that overflows."""
    overflow_within_tolerance: bool = False
    """An infinite result passes where a value within the tolerance would overflow."""
    same_bits: bool = False
    """An input must give the same bits in every batch length and layout."""
    monotone: bool = False
    """A monotone function must never step the wrong way."""


class ProfileFile(Model):
    """A sigref profile."""

    sigref: Version = "1"
    name: str | None = None
    """Default: the file's name."""
    about: str = ""
    extends: str | None = None
    """A built-in profile whose rules and scenarios this one starts from."""
    rules: OneOrMany[RuleText] = []
    """A later rule overrides an earlier one, term by term. What no rule matches is not covered."""


def read_profile_file(
    path: Path, catalog: Catalog, load_base: Callable[[str], Profile], reserved_names: Container[str]
) -> Profile:
    """Read and validate the profile file `path`.

    `load_base` resolves `extends`. A name in `reserved_names` gets the file's name appended.
    """
    document = Document(path)
    file = document.validate_model(ProfileFile, catalog)
    name = file.name or path.name.split(".")[0]
    if name in reserved_names:  # a result must never claim a built-in profile that it was not checked against
        name = f"{name} ({path.name})"
    with document.locate_errors("extends"):
        base = load_base(file.extends.lower()) if file.extends else None
    rules = tuple(
        ProfileRule(rule.model_dump(exclude_unset=True, exclude=SELECTORS), rule.functions, rule.dtypes, rule.traits)
        for rule in file.rules
    )
    if base:
        return Profile(name, file.about, base.rules + rules, base.scenario_profile_name)
    if not rules:
        raise document.make_error((), "the profile says nothing. Add `rules`, or `extends: standard`.")
    return Profile(name, file.about, rules, name)
