"""The result of a comparison, in the structure that `--json` writes. Values are bit patterns, as `0x…` text."""

from dataclasses import dataclass, field
from typing import Literal

from sigref.results.provenance import Provenance
from sigref.results.verdict import ExitStatus


@dataclass
class BandErrors:
    """The errors of one of the two targets in a band."""

    max_ulp: float  # the maximum finite error
    boundless: bool  # some output has no finite error: it or the exact value is ±inf or NaN, and the other is not
    misses: int  # the number of outputs that the profile does not accept


@dataclass
class Band:
    """The figures of both targets in a wide interval of x."""

    name: str
    inputs: int
    old: BandErrors
    new: BandErrors
    nearer: Literal["old", "new", "neither"]  # the more accurate target
    other_bits: int | None = None  # the number of inputs whose outputs differ


@dataclass
class Difference:
    """One input for which the outputs of the two targets differ."""

    input: list[str]
    old: str
    new: str
    shown: str  # the same, as text for the report


@dataclass
class BitDifferences:
    """The inputs for which the outputs of the two targets differ. All NaNs count as equal."""

    count: int = 0
    by_band: dict[str, int] = field(default_factory=dict)
    first: Difference | None = None  # in the order of the sweep
    other_nans: int = 0  # the number of inputs for which both outputs are NaN, with different bits


@dataclass
class OperationComparison:
    """The comparison of one function in one type."""

    old: str  # the target, or the entry of a target file
    new: str
    function: str
    dtype: str
    profile: str
    unit: str  # of errors
    bands: list[Band]
    regressions: list[str]  # a sentence for each
    other_bits: BitDifferences | None = None  # None for stored results, which do not hold the outputs


@dataclass
class Comparison:
    """The comparison of two targets, or of two stored sweep results."""

    old: str
    new: str
    slack: float
    same_bits: bool
    changes: list[OperationComparison] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)  # a sentence for each part that could not be compared
    notes: list[str] = field(default_factory=list)
    provenance: dict[str, list[Provenance]] = field(default_factory=lambda: {"old": [], "new": []})
    format: Literal["sigref-comparison/1"] = "sigref-comparison/1"

    @property
    def exit_status(self) -> ExitStatus:
        """The exit status of `sigref compare`. A regression takes precedence over a gap."""
        if any(change.regressions for change in self.changes):
            return ExitStatus.WRONG
        return ExitStatus.NO_VERDICT if self.gaps or not self.changes else ExitStatus.PASSED

    @property
    def passed(self) -> bool:
        """True if the comparison is complete, and found no regression."""
        return self.exit_status is ExitStatus.PASSED
