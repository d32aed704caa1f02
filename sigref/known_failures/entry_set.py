"""Loads a known-failures file, marks the failures that it accepts, and finds its stale entries."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from sigref.config.settings import Settings
from sigref.diagnosis.probe import ProbeRunner
from sigref.errors import UsageError
from sigref.functions.function import Function
from sigref.functions.operation import Operation
from sigref.isolation.call_state import Call
from sigref.isolation.runners import Runner
from sigref.known_failures import matcher
from sigref.known_failures.resume import KnownCrashResumer
from sigref.known_failures.schema import Entry, KnownFailuresFile, is_from_version_1
from sigref.results.messages import format_profile_title
from sigref.results.observations import list_argument_names
from sigref.results.operation_result import FIRST_CALL, OperationResult
from sigref.spec import loader
from sigref.spec.scenario import Case, Scenario
from sigref.storage.documents import Document

MIN_WIDESPREAD_SCENARIO_COUNT = 6  # more than a fault of one layout or one threshold fails
REMOVE_HINT = "Remove or narrow this known failure."
REWRITE_HINT = "--write-known-failures brings the file up to date."


class KnownFailures:
    """The entries of the file `path`, if there is one, for the target of `settings`.

    `target` is that target's name in a run that has several. The entries that are written then include it.
    """

    def __init__(self, path: str | None, settings: Settings, target: str | None = None) -> None:
        self.settings = settings
        self.target_name = target
        self.entries: list[Entry] = []  # for every target
        if path is not None:
            self._document = Document(Path(path))
            entries = self._document.validate_model(KnownFailuresFile).known_failures
            self.entries = [self._resolve_entry(index, entry) for index, entry in enumerate(entries)]
        target_name = target or str(settings.request.target)
        # The entries that apply to this target, by their index in `entries`.
        self.target_entries = {
            index: entry for index, entry in enumerate(self.entries) if entry.target in (None, target_name)
        }
        self._resumer = KnownCrashResumer(
            self.target_entries.values(), is_recording=bool(settings.write_known_failures)
        )

    def __bool__(self) -> bool:
        return bool(self.target_entries)

    @property
    def profile_title(self) -> str:
        """The run's profile, as the `profile` of an entry names it."""
        profile = self.settings.profile_set.profile
        return format_profile_title(profile.name, profile.max_ulp)

    @property
    def covers_all_examples(self) -> bool:
        """True if the entries are being written, or were written, from every example of each `for_all`.

        Versions up to 0.2 stopped at the first counterexample, so their entries need not cover the later ones.
        """
        return bool(self.settings.write_known_failures) or not any(
            entry.is_legacy for entry in self.target_entries.values()
        )

    def list_remaining_cases(
        self, case: Case, stopped: OperationResult, call: Call | None, runner: Runner
    ) -> list[Case]:
        """Return the cases that can still run after `call` has stopped `case` with the failure in `stopped`."""
        return self._resumer.list_remaining_cases(case, stopped, call, ProbeRunner(runner, self.settings))

    def mark_case_failures(self, case: Case, results: list[OperationResult], runner: Runner) -> list[str]:
        """Mark the known failures in the `results` of `case`. Return an error message for each of its stale entries."""
        scenario = case.scenario
        used_entries = self.mark_known_failures(results, runner, scenario.name, is_built_in=scenario.is_built_in)
        if not self.settings.write_known_failures:
            for failure in (failure for result in results for failure in result.failures):
                failure.failing_outputs = []  # only recording needs them later
        messages = []
        for index, entry in self.target_entries.items():
            if (
                entry.scenario != scenario.name
                or entry in used_entries
                or not any(map(entry.matches_operation, case.operations))
            ):
                continue
            if scenario.is_built_in or scenario.for_all:  # their inputs change with the version or the seed
                results[0].notes.append(f"some known failures that name a scenario no longer occur. {REWRITE_HINT}")
            elif entry.profile in (self.profile_title, "standard"):
                outcome = "fails in another way" if any(result.failures for result in results) else "passes"
                messages.append(self._format_error(index, f"{case.name} now {outcome}. {REMOVE_HINT}"))
        return messages

    def mark_known_failures(
        self, results: list[OperationResult], runner: Runner, scenario: str, *, is_built_in: bool = True
    ) -> list[Entry]:
        """Set `known` on each failure of `scenario` in `results` that is accepted. Return the entries that match."""
        scenario_entries = [entry for entry in self.target_entries.values() if entry.scenario in (None, scenario)]
        version_1_entries = [
            entry for entry in self.target_entries.values() if is_built_in and is_from_version_1(entry.scenario or "")
        ]
        if not (scenario_entries or version_1_entries):
            return []
        probe_runner = ProbeRunner(runner, self.settings)
        used_entries = []
        for result in results:
            for failure in result.failures:
                # A file of version 1 lists the scenarios that its fault failed then. It cannot list a newer one, and
                # a fault that failed many may occur in one more, now that their inputs have changed.
                candidates = list(scenario_entries)
                similar = [entry for entry in version_1_entries if entry.matches_failure(failure, result.operation)]
                if len(similar) >= MIN_WIDESPREAD_SCENARIO_COUNT or not is_from_version_1(scenario):
                    candidates += similar
                if accepting_entry := matcher.find_accepting_entry(candidates, result, failure, probe_runner):
                    failure.known = accepting_entry.reason
                    used_entries.append(accepting_entry)
                    used_entries += [entry for entry in candidates if entry.matches_failure(failure, result.operation)]
        return used_entries

    def list_stale_entries(
        self, runner: Runner, operations: Sequence[Operation], scenarios: Iterable[Scenario]
    ) -> list[str]:
        """Return an error message for each entry whose example now passes, or whose scenario does not exist."""
        names = {scenario.name for scenario in scenarios}
        messages = [
            self._format_error(index, f"the known failure {entry.scenario} matches nothing. Remove or correct it.")
            for index, entry in self.target_entries.items()
            if entry.scenario and entry.scenario not in names and not self._is_built_in(entry.scenario)
        ]
        for index, operation in self.find_fixed_entries(runner, operations):
            text = f"{operation} is now correct at {self.entries[index].example}. {REMOVE_HINT} {REWRITE_HINT}"
            messages.append(self._format_error(index, text))
        return messages

    def find_fixed_entries(self, runner: Runner, operations: Sequence[Operation]) -> Iterator[tuple[int, Operation]]:
        """Yield the index of each entry whose example now passes, with the one of `operations` in which it does."""
        probe_runner = ProbeRunner(runner, self.settings)
        for index, entry in self.target_entries.items():
            if not entry.example or entry.profile != self.profile_title:
                continue
            for operation in filter(entry.matches_operation, operations):
                with self._document.locate_errors("known_failures", index, "example"):
                    if not matcher.fails_at_example(entry, operation, probe_runner):
                        yield index, operation

    def _resolve_entry(self, index: int, entry: Entry) -> Entry:
        """Return `entry` with the canonical name of its function. Raise `UsageError` if it does not fit that."""
        if not entry.function:
            return entry
        with self._document.locate_errors("known_failures", index, "function"):
            function = self.settings.catalog.get_function(entry.function)
        with self._document.locate_errors("known_failures", index, "example"):
            if entry.example and len(entry.example.split()) != function.arity:
                raise UsageError(f"an example for {function.name} is {' '.join(function.arguments)}, as numbers.")
        for key in ("ranges", "errors"):
            with self._document.locate_errors("known_failures", index, key):
                _validate_argument_names(entry, key, function)
        return entry.model_copy(update={"function": function.name})

    def _is_built_in(self, scenario_name: str) -> bool:
        """Return True if this version or version 1 has a built-in scenario named `scenario_name`."""
        if is_from_version_1(scenario_name) or scenario_name == FIRST_CALL:
            return True
        return any(scenario.name == scenario_name for scenario in loader.load_scenarios((), self.settings.catalog))

    def _format_error(self, index: int, text: str) -> str:
        """Return `text`, prefixed with the file and line of entry `index`."""
        return str(self._document.make_error(("known_failures", index), text))


def _validate_argument_names(entry: Entry, key: str, function: Function) -> None:
    """Raise `UsageError` if the mapping `key` of `entry` names an argument that it cannot bound for `function`."""
    names = list_argument_names(function)
    allowed_names = names[1:] if key == "ranges" else names
    if unknown_names := getattr(entry, key).keys() - allowed_names:
        choices = ", ".join(allowed_names) or "nothing; `inputs` bounds the first argument"
        raise UsageError(f"`{key}` names {min(unknown_names)!r}, but for {function.name} it can name {choices}.")
