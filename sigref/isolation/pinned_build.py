"""Pins a run to one build of its target, which its workers load at different times and on different machines."""

from contextlib import suppress
from dataclasses import dataclass

from sigref.errors import UnsupportedError, UsageError
from sigref.functions.operation import Operation
from sigref.isolation.call_state import CallFailedError
from sigref.isolation.invoker import TargetInvoker
from sigref.results.provenance import Fingerprint, list_missing_entries


@dataclass(frozen=True)
class PinnedBuild:
    """The files that the run's first worker had loaded after a first call of each of `operations`."""

    fingerprint: Fingerprint
    operations: tuple[Operation, ...]

    def verify_worker(self, invoker: TargetInvoker) -> None:
        """Raise `UsageError` if the new worker's `invoker` has loaded another build of the target."""
        # A preset has hundreds of operations, and one is enough to load its library.
        operations = self.operations[:1] if invoker.target.is_preset else self.operations
        for operation in operations:
            with suppress(CallFailedError, UnsupportedError):  # `try_call` has recorded a failed call
                invoker.make_first_call(operation, operation.function.name)
        if names := list_missing_entries(self.fingerprint, invoker.compute_fingerprint()):
            raise UsageError(
                f"a worker loaded another build of {invoker.request.target} than the run's first worker: "
                f"they differ in {', '.join(names)}. Give every worker the same files, and do not rebuild during a run."
            )
