"""Root-cause analysis. A failure gets a cause only if an experiment confirms one."""

from sigref.diagnosis.failure_causes import diagnose_output_log, diagnose_report, diagnose_result

__all__ = ["diagnose_output_log", "diagnose_report", "diagnose_result"]
