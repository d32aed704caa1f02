"""Scenarios as pytest items. They run through the same `ScenarioRunner` as `sigref check`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from sigref import diagnosis
from sigref.commands.check import selection
from sigref.errors import UsageError
from sigref.plugin.state import STATE_KEY, SessionState
from sigref.report import failure_blocks
from sigref.report.text_layout import escape_control_characters
from sigref.results.failure_groups import group_failures
from sigref.results.run_report import PartialReport, ScenarioOutcome
from sigref.spec.scenario import Case
from sigref.storage.files import SPECS_DIRECTORY
from sigref.system import fenv

RESERVED_MARKERS = ("skip", "skipif", "xfail", "parametrize", "usefixtures", "filterwarnings", "timeout")


class SpecCollector(pytest.File):
    """The collector of one spec file."""

    def collect(self) -> list["ScenarioItem"]:
        """Return an item for each target, scenario and type, or only those that pytest's arguments name."""
        state = self.config.stash[STATE_KEY]
        requested_names = state.suite.requested_tests.get(self.path, [""])
        try:
            with fenv.use_default_fenv():
                items = [item for index in range(len(state.runners)) for item in self._make_items(state, index)]
        except UsageError as error:
            raise self.CollectError(escape_control_characters(f"sigref: {error}")) from None
        for name in requested_names:
            if name and not any(item.matches_name(name) for item in items):
                state.suite.missing_node_ids.append(f"{self.nodeid}::{name}")
        return [item for item in items if any(map(item.matches_name, requested_names))]

    def _make_items(self, state: SessionState, target_index: int) -> Iterator["ScenarioItem"]:
        runner = state.activate_runner(target_index)
        selected = runner.select_cases(state.suite.load_file(self.path), None, state.opt_in_text)
        for case in selected.cases:
            item = ScenarioItem.from_outcome(self, target_index, selection.make_planned_outcome(case), case)
            for tag in (*case.scenario.tags, *case.scenario.functions, case.dtype):
                item.add_marker(self._register_marker(state, tag))
            yield item
        if self.path.parent != SPECS_DIRECTORY:  # a user's unsupported scenario is reported as skipped
            for outcome in selected.unsupported:
                yield ScenarioItem.from_outcome(self, target_index, outcome, None)

    def _register_marker(self, state: SessionState, tag: str) -> str:
        """Register a pytest marker for `tag`, and return its name."""
        name = re.sub(r"\W+", "_", tag).strip("_")
        if name in RESERVED_MARKERS or not name:  # a tag such as `skip` must not skip its scenario
            name = f"tag_{name}"
        if name not in state.registered_markers:
            state.registered_markers.add(name)
            self.config.addinivalue_line("markers", f"{name}: sigref scenarios with this tag, function or type")
        return name


class SigrefItem(pytest.Item):
    """A test of the session's target at `target_index`, whose outcome is merged into that target's report."""

    def __init__(self, *, target_index: int, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.target_index = target_index
        self.partial_report: PartialReport | None = None  # set from the test's run until pytest's report takes it
        self.add_marker("sigref")

    def runtest(self) -> None:
        """Run the check. A scenario that is not covered is a skip, and a known failure is an xfail."""
        try:
            with fenv.use_default_fenv():
                self.partial_report, failure_message = self.run_check(self.config.stash[STATE_KEY])
        except UsageError as error:
            self.partial_report = PartialReport(gaps=[str(error)])
            failure_message = f"sigref: {error}"
        if failure_message:
            pytest.fail(escape_control_characters(failure_message), pytrace=False)
        for outcome in self.partial_report.scenarios:
            if outcome.status == "not covered":
                pytest.skip(escape_control_characters(f"not covered: {outcome.reason}"))
            if outcome.status == "known":
                pytest.xfail(escape_control_characters(str(outcome.reason)))

    def run_check(self, state: SessionState) -> tuple[PartialReport, str]:
        """Return the item's partial report, and its failure message, which is "" unless it fails."""
        raise NotImplementedError


class ScenarioItem(SigrefItem):
    """One scenario in one type. `case` is None if the target does not support it."""

    def __init__(self, *, planned_outcome: ScenarioOutcome, case: Case | None, **keywords: Any) -> None:
        super().__init__(**keywords)
        self.planned_outcome = planned_outcome
        self.case = case

    @classmethod
    def from_outcome(
        cls, parent: SpecCollector, target_index: int, outcome: ScenarioOutcome, case: Case | None
    ) -> "ScenarioItem":
        """Return an item of `parent` that is named after the scenario and the type of the planned `outcome`."""
        state = parent.config.stash[STATE_KEY]
        name = state.format_test_name(re.sub("::+", ":", outcome.scenario), target_index, outcome.dtype)
        # The node id is explicit, since --lf matches ids as pytest parses them, with the type as a parameter.
        node_id = f"{parent.nodeid}::{name}"
        return cls.from_parent(
            parent, name=name, nodeid=node_id, target_index=target_index, planned_outcome=outcome, case=case
        )

    def matches_name(self, name: str) -> bool:
        """Return True if `name` is empty, or is the name of this item or of its scenario."""
        return name in ("", self.name, self.planned_outcome.scenario)

    def reportinfo(self) -> tuple[Path, int, str]:
        """Return the spec file, the scenario's zero-based line number, and the item's name."""
        return self.path, self.case.scenario.line - 1 if self.case else 0, self.name

    def run_check(self, state: SessionState) -> tuple[PartialReport, str]:
        """Run the scenario, and return its partial report and its failure message."""
        runner = state.activate_runner(self.target_index)
        report = runner.run_case(runner.runner, self.case) if self.case else PartialReport([self.planned_outcome])
        if report.scenarios[0].status != "failed":
            return report, ""
        return report, "\n\n".join(self._describe_failures(state, report))

    def _describe_failures(self, state: SessionState, report: PartialReport) -> Iterator[str]:
        """Yield a diagnosed block for each new fault in `report`, and one line for each that an earlier test showed."""
        runner = state.activate_runner(self.target_index)
        yield from report.problems
        for result in report.results:
            groups = {(self.target_index, str(result.operation), group.key): group for group in group_failures(result)}
            new_failures = []
            for key, group in groups.items():
                if key in state.first_test_by_fault:
                    line = failure_blocks.format_failure_line(result, group.worst_failure)
                    yield f"FAIL {line} See {state.first_test_by_fault[key]}."
                else:
                    state.first_test_by_fault[key] = self.name
                    new_failures += group.failures
            if new_failures:
                new_result = replace(result, failures=new_failures)
                diagnosis.diagnose_result(runner.runner, new_result, runner.settings)
                yield from failure_blocks.render_failure_blocks(runner.make_report(), new_result)


class KnownFailuresItem(SigrefItem):
    """A test that fails if the known-failures file has stale entries."""

    def reportinfo(self) -> tuple[Path, int, str]:
        """Return the known-failures file, line 0, and the item's name."""
        return Path(str(self.config.stash[STATE_KEY].settings.known_failures)).absolute(), 0, self.name

    def run_check(self, state: SessionState) -> tuple[PartialReport, str]:
        """Return a partial report and a failure message that list the stale entries."""
        problems = state.activate_runner(self.target_index).list_stale_known_failures(state.suite.loaded_scenarios)
        return PartialReport(problems=problems), "\n".join(problems)
