"""The hooks of a pytest session that uses sigref. They merge the items' outcomes into a report for each target."""

import pickle
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import pytest

from sigref import diagnosis
from sigref.config import report_targets
from sigref.errors import UsageError
from sigref.isolation.call_records import CallRecord
from sigref.plugin import configuration
from sigref.plugin.items import KnownFailuresItem, ScenarioItem, SigrefItem, SpecCollector
from sigref.plugin.state import STATE_KEY, SessionState
from sigref.plugin.suite import KNOWN_FAILURES_NODE_ID
from sigref.report import failure_blocks, footer, github, result_files, terminal
from sigref.report.text_layout import escape_control_characters
from sigref.results.operation_result import FIRST_CALL
from sigref.results.provenance import Fingerprint, list_missing_entries
from sigref.results.run_report import CombinedReport, PartialReport, Report, ScenarioOutcome
from sigref.results.verdict import ExitStatus
from sigref.system import fenv

# pytest's flags, by their attribute in its parsed arguments.
SELECTION_FLAGS = {"keyword": "-k", "markexpr": "-m", "deselect": "--deselect"}
RERUN_FLAGS = {"lf": "--lf", "stepwise": "--stepwise"}


@contextmanager
def _convert_usage_errors() -> Iterator[None]:
    """Run the block in the default floating-point environment, and raise sigref's UsageError as pytest's."""
    try:
        with fenv.use_default_fenv():
            yield
    except UsageError as error:
        raise pytest.UsageError(escape_control_characters(f"sigref: {error}")) from None


@dataclass
class _TargetProgress:
    """What the session has planned and received for one target."""

    planned_outcomes: list[ScenarioOutcome] = field(default_factory=list)
    partial_report: PartialReport = field(default_factory=PartialReport)
    xdist_fingerprints: list[Fingerprint] = field(default_factory=list)  # the target's build in each xdist worker
    xdist_call_records: list[CallRecord] = field(default_factory=list)


class SessionPlugin:
    """The plugin that is registered once a session has a target, a sigref option or a spec file."""

    def __init__(self, config: pytest.Config) -> None:
        """Create the session state for `config`. Except in an xdist worker, invalidate earlier result files."""
        self._config = config
        self._requested = configuration.Configuration(config, config.option)
        self._is_xdist_worker = hasattr(config, "workerinput")
        if not self._is_xdist_worker:
            configuration.invalidate_results(config, config.option)
        with _convert_usage_errors():
            self._state = SessionState(config, self._requested)
        self._targets = [_TargetProgress() for _ in self._state.runners]
        self._has_other_failures = False  # of tests that are not sigref's
        self._reports: list[Report] = []
        config.stash[STATE_KEY] = self._state
        config.add_cleanup(self._state.close_pools)

    def make_added_collectors(self, session: pytest.Session) -> list[SpecCollector]:
        """Return a collector for each spec file that sigref adds to `session`."""
        suite = self._state.suite
        return [
            SpecCollector.from_parent(session, path=path, nodeid=suite.node_id_by_path[path])
            for path in suite.added_paths
        ]

    def make_file_collector(self, path: Path, parent: pytest.Collector) -> SpecCollector | None:
        """Return a collector for the spec file `path` that pytest found, or None if sigref adds that file itself."""
        if path.resolve() in self._state.suite.added_paths:
            return None
        return SpecCollector.from_parent(parent, path=path)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        """Load the specs and the targets, and raise UsageError if no scenario applies to any target.

        Loading here reports an error once, in the controller: pytest does not show the error of an xdist worker.
        """
        state = self._state
        if self._requested.targets:
            with _convert_usage_errors():
                scenarios = state.suite.load_all_files()
                selections = [
                    state.activate_runner(index).select_cases(scenarios, None, state.opt_in_text)
                    for index in range(len(self._targets))
                ]
                if not any(selection.cases for selection in selections):
                    raise UsageError("nothing ran: no scenario applies to this target.")

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        """Take the node ids of sigref's specs out of pytest's arguments."""
        self._state.suite.extract_arguments()

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_modifyitems(self, session: pytest.Session, items: list[pytest.Item]) -> None:
        """Add the known-failures items, and sort sigref's `items` by target. Other items keep their positions.

        Raise UsageError if a requested node id was not found.
        """
        state = self._state
        suite = state.suite
        if suite.missing_node_ids:
            messages = (escape_control_characters(f"not found: {node_id}") for node_id in suite.missing_node_ids)
            raise pytest.UsageError(*messages)
        if suite.has_known_failures_argument or (suite.loaded_scenarios and not suite.has_node_id_arguments):
            for index, runner in enumerate(state.runners):
                if runner.known_failures:
                    name = state.format_test_name("known_failures", index)
                    node_id = state.format_test_name(KNOWN_FAILURES_NODE_ID, index)
                    items.append(KnownFailuresItem.from_parent(session, name=name, nodeid=node_id, target_index=index))
        sigref_items = [item for item in items if isinstance(item, SigrefItem)]
        sorted_items = iter(sorted(sigref_items, key=lambda item: item.target_index))
        items[:] = [next(sorted_items) if isinstance(item, SigrefItem) else item for item in items]

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        """Record the selected scenarios. An xdist worker sends them to the controller, with the target's build."""
        for item in session.items:
            if isinstance(item, ScenarioItem):
                self._targets[item.target_index].planned_outcomes.append(item.planned_outcome)
        if self._is_xdist_worker:
            plans = []
            for target, runner in zip(self._targets, self._state.runners, strict=True):
                fingerprint = runner.capabilities.provenance.identity if target.planned_outcomes else {}
                plans.append((list(map(vars, target.planned_outcomes)), fingerprint))
            vars(self._config)["workeroutput"]["sigref"] = plans

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Receive the planned scenarios, the fingerprints and the call records of the xdist worker `node`."""
        worker_output = getattr(node, "workeroutput", {})
        for index, (outcomes, fingerprint) in enumerate(worker_output.get("sigref", ())):
            self._targets[index].planned_outcomes = [ScenarioOutcome(**fields) for fields in outcomes]
            self._targets[index].xdist_fingerprints.append(fingerprint)
        for index, records in enumerate(worker_output.get("sigref_call_records", ())):
            self._targets[index].xdist_call_records += pickle.loads(records)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        """Move the partial report of `item` to pytest's report, as text, which xdist can serialize."""
        report = yield
        if isinstance(item, SigrefItem) and call.when == "call" and item.partial_report:
            report.sigref = item.target_index, pickle.dumps(item.partial_report).hex()
            item.partial_report = None
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        """Merge the partial report that is attached to `report` into that of its target."""
        if self._is_xdist_worker:
            return
        if attachment := vars(report).pop("sigref", None):
            target_index, pickle_hex = attachment
            self._targets[target_index].partial_report.merge_report(pickle.loads(bytes.fromhex(pickle_hex)))
        else:
            self._has_other_failures |= report.failed

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        """Write the result files. Unless other tests failed, a run that does not pass exits with sigref's status."""
        state = self._state
        if self._is_xdist_worker:
            records = [pickle.dumps(runner.pop_call_records()) for runner in state.runners]
            vars(self._config)["workeroutput"]["sigref_call_records"] = records
        if self._is_xdist_worker or not self._requested.runs_tests:
            return
        with _convert_usage_errors():
            if not any(target.planned_outcomes or target.partial_report.scenarios for target in self._targets):
                # Deselecting every scenario, to run other tests, is not a failure. But the files have no verdict.
                reason = "pytest ran no scenario."
                skipped_reports = [settings.make_skipped_report(reason) for settings in state.target_settings]
                result_files.write_result_files(state.settings, skipped_reports, state.input_paths)
                return
            self._reports = self._assemble_reports(exitstatus)
            result_files.write_result_files(state.settings, self._reports, state.input_paths)
        status = CombinedReport(self._reports).exit_status
        only_sigref_failed = exitstatus == pytest.ExitCode.TESTS_FAILED and not self._has_other_failures
        if status is not ExitStatus.PASSED and (exitstatus == pytest.ExitCode.OK or only_sigref_failed):
            session.exitstatus = int(status)

    def _assemble_reports(self, exit_status: int) -> list[Report]:
        """Return the final report of each requested target, given pytest's `exit_status`.

        A rerun requests only the tests that it names. -k and -m narrow the request of an ini file, but not of a flag.
        """
        option = self._config.option
        rerun_filters = [flag for name, flag in RERUN_FLAGS.items() if getattr(option, name, False)]
        if self._state.suite.has_node_id_arguments:
            rerun_filters.append("the node ids given")
        filters = [f"{flag} {value!r}" for name, flag in SELECTION_FLAGS.items() if (value := getattr(option, name))]

        def is_request_narrowed(is_from_flag: bool) -> bool:
            return bool(rerun_filters or (filters and not is_from_flag))

        target_settings = []
        reports = []
        for index, target in enumerate(self._targets):
            partial_report = target.partial_report
            has_scenarios = target.planned_outcomes or partial_report.scenarios
            if not has_scenarios and is_request_narrowed(self._requested.has_target_flags):
                continue
            if partial_report.scenarios and not target.planned_outcomes:  # no xdist worker survived to send its plan
                gap = f"pytest stopped with status {exit_status}, so some scenarios may not have run."
                partial_report.gaps.append(gap)
            runner = self._state.activate_runner(index)
            for fingerprint in target.xdist_fingerprints:
                if names := list_missing_entries(runner.capabilities.provenance.identity, fingerprint):
                    gap = f"A worker of xdist found another build of {', '.join(names)}."
                    partial_report.merge_report(PartialReport(gaps=[gap]))
            runner.call_audit.add_records(target.xdist_call_records)
            report = runner.assemble_report(partial_report, target.planned_outcomes)
            report.asked = replace(
                report.asked,
                functions=[] if is_request_narrowed("function" in self._requested.flags) else report.asked.functions,
                dtypes=[] if is_request_narrowed("dtype" in self._requested.flags) else report.asked.dtypes,
                selection=" and ".join(filters + rerun_filters) or None,
            )
            if exit_status != pytest.ExitCode.INTERRUPTED:  # the items diagnose only the first failure of each fault
                diagnosis.diagnose_report(runner.pool, report, runner.settings)
            target_settings.append(runner.settings)
            reports.append(runner.finalize_report(report))
        return report_targets.drop_unselected_entries(target_settings, reports)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        """Print the summary of each report or, with -q, only its warnings and its verdict."""
        if not self._reports:
            return
        for line in github.publish_annotations(self._reports):
            terminalreporter.line(line)
        is_quiet = self._config.get_verbosity() < 0
        if not is_quiet:
            terminalreporter.section("sigref")
        for report in self._reports:
            lines = []
            for result in report.results:  # a failure of the first call belongs to no item, so none has shown it
                if failures := [failure for failure in result.failures if failure.scenario == FIRST_CALL]:
                    lines += failure_blocks.render_failure_blocks(report, replace(result, failures=failures))
            if is_quiet:
                lines += [*footer.list_warnings(report), *report.no_verdict, footer.format_verdict(report)]
            else:
                lines += terminal.list_summary_lines(report)
            terminalreporter.line(escape_control_characters("\n".join(lines)))
        if not self._requested.targets:
            terminalreporter.line(
                "No target was set, so sigref's own reference was checked. Set one with --sigref=TARGET."
            )
