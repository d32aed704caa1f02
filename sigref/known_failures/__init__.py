"""Known failures: recorded faults of a target, each with a reason, which do not fail a run."""

from sigref.known_failures.entry_set import KnownFailures
from sigref.known_failures.schema import KnownFailuresFile

__all__ = ["KnownFailures", "KnownFailuresFile"]
