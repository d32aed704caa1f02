"""The keys of comparison files. A key is never renamed or removed."""

import sigref.results.schema  # noqa: F401  (declares Provenance)
from sigref.commands.compare.comparison import (
    Band,
    BandErrors,
    BitDifferences,
    Comparison,
    Difference,
    OperationComparison,
)
from sigref.storage.schema import declare_record, dump_json

declare_record(Comparison, "format passed old new slack same_bits changes gaps notes provenance")
declare_record(OperationComparison, "old new function dtype profile unit bands regressions other_bits")
declare_record(Band, "name inputs old new nearer other_bits")
declare_record(BandErrors, "max_ulp boundless misses")
declare_record(BitDifferences, "count by_band first other_nans")
declare_record(Difference, "input old new shown")


def dump_comparison(comparison: Comparison) -> str:
    """Return the text of the file for `comparison`."""
    return dump_json(comparison, indent=1) + "\n"
