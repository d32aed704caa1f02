"""The keys of result files, and their conversion to and from reports. A key is never renamed or removed."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from sigref.functions.operation import Quantization
from sigref.results.causes import Cause
from sigref.results.migration import migrate_report
from sigref.results.operation_result import ErrorSample, Failure, OperationResult, Region, Violations
from sigref.results.provenance import Provenance
from sigref.results.run_report import CombinedReport, Report
from sigref.results.run_scope import Coverage, RunRequest, ScenarioOutcome
from sigref.storage.files import read_json, validate_json_data
from sigref.storage.schema import declare_record, dump_json


@dataclass(kw_only=True)
class MultiTargetFile:
    """The reports on several targets, with their combined verdict."""

    format: Literal["sigref-results/1"] = "sigref-results/1"
    conforms: bool = False
    passed: bool = False
    reports: list[Report]


ResultFile = Report | MultiTargetFile

declare_record(MultiTargetFile, "format conforms passed reports")
declare_record(
    Report,
    """format target profile conforms passed results scenarios problems gaps no_verdict command max_ulp seed asked
    not_covered=omissions coverage provenance rerun""",
    unstored=["durations"],
)
declare_record(ScenarioOutcome, "scenario function dtype status reason needs")
declare_record(RunRequest, "functions dtypes low high selection")
declare_record(
    Coverage, "plan shards shard_count inputs_done inputs_planned interrupted", unstored=["has_comparable_terms"]
)
declare_record(Provenance, "identity assumptions widenings versions cpu")
declare_record(
    OperationResult,
    """function dtype conforms best_profile inputs violations misrounded flushed max_ulp worst_input failures cause
    max_absolute_error range_breaks monotonicity_breaks mean_error quantization errors_beyond worst regions notes
    allowances failing_inputs unjudged definitions terms monotonicity_counts""",
    unstored=["unattributed_cause"],
)
declare_record(Quantization, "input_scale input_zero_point output_dtype output_scale output_zero_point")
declare_record(
    Failure,
    """scenario kind message input got expected count span then why functions where values length position layout
    stderr known inputs rule error tolerance excess in_some_batches cause""",
    unstored=["exception_type", "failing_outputs"],
)
declare_record(Cause, "kind evidence fix")
declare_record(Region, "index inputs least_ulp greatest_ulp violations limit_ulp")
declare_record(Violations, "count lowest highest worst error_range subtotals")
declare_record(ErrorSample, "input got ulp excess")


def dump_reports(reports: Sequence[Report]) -> str:
    """Return the text of the result file for `reports`, one for each target."""
    if len(reports) == 1:
        return dump_json(reports[0], indent=1) + "\n"
    total = CombinedReport(reports)
    contents = MultiTargetFile(conforms=total.conforms, passed=total.passed, reports=list(reports))
    return dump_json(contents, indent=1) + "\n"


def load_reports(path: Path) -> list[Report]:
    """Return the reports in the result file `path`, migrated to the current model, with their stored verdicts."""
    data = read_json(path, dict[str, Any], (Report.format, MultiTargetFile.format))
    if data["format"] == MultiTargetFile.format:
        reports = validate_json_data(path, MultiTargetFile, data).reports
    else:
        reports = [validate_json_data(path, Report, data)]
    for report in reports:
        migrate_report(report)
    return reports
