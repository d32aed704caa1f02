"""Builds the command that reproduces one failure."""

import shlex
from pathlib import Path

from sigref.config.options import OPTIONS
from sigref.errors import FailureKind
from sigref.results.causes import CauseKind
from sigref.results.operation_result import FIRST_CALL, Failure, OperationResult
from sigref.results.run_report import Report
from sigref.storage.files import SPECS_DIRECTORY, shorten_path

FLAG_BY_OPTION = {option.name: option.flag for option in OPTIONS}
Overrides = dict[str, list[str]]  # by option name: the values that replace those of the original run


def build_rerun_command(report: Report, result: OperationResult, failure: Failure) -> str | None:
    """Return the command of the run in `report`, narrowed as far as `failure` still occurs; None for a callable."""
    if not report.rerun:
        return None
    arguments = shlex.split(report.rerun)
    overrides = {
        "function": failure.functions or [result.function],
        "dtype": [report.asked.get_dtype_spelling(result.dtype)],
    }
    if report.command == "check":
        overrides |= _select_scenario(arguments, failure)
    else:
        overrides |= _select_inputs(report, result, failure)
    for name, values in overrides.items():
        while FLAG_BY_OPTION[name] in arguments:
            index = arguments.index(FLAG_BY_OPTION[name])
            del arguments[index : index + 2]
        arguments += [argument for value in values for argument in (FLAG_BY_OPTION[name], value)]
    return " ".join(argument if argument == "&&" else shlex.quote(argument) for argument in arguments)


def _select_scenario(arguments: list[str], failure: Failure) -> Overrides:
    """Return the options that select the scenario of `failure`, unless it may depend on other scenarios' calls."""
    overrides: Overrides = {}
    has_state = failure.cause and failure.cause.kind is CauseKind.STATE and not failure.layout
    if failure.scenario != FIRST_CALL and not has_state:
        overrides["keyword"] = [failure.scenario]
    if failure.where:  # pytest also runs the spec files that it collects, which no option names
        spec_file = Path(failure.where.rpartition(":")[0])
        named_specs = [
            Path(arguments[index + 1])
            for index, argument in enumerate(arguments)
            if argument == FLAG_BY_OPTION["specs"]
        ]
        is_built_in = str(spec_file) == shorten_path(SPECS_DIRECTORY / spec_file.name)
        if not is_built_in and not any(spec_file.resolve().is_relative_to(path.resolve()) for path in named_specs):
            overrides["specs"] = [str(spec_file.absolute() if arguments[0] == "cd" else spec_file)]
    return overrides


def _select_inputs(report: Report, result: OperationResult, failure: Failure) -> Overrides:
    """Return the options that narrow a sweep to the failing inputs, if those are wrong in any batch.

    Another range has other batches, so any other failure keeps the range and the sample of the original run. That
    includes a crash: a range that held only its input would crash the first call, which gives no verdict.
    """
    depends_on_batch = failure.in_some_batches or failure.kind == FailureKind.ORDER or failure.scenario == FIRST_CALL
    if depends_on_batch or not (failure.input and failure.got) or result.operation.function.arity > 1:
        return {}
    is_sampled = report.coverage and report.coverage.is_sampled
    low, high = failure.span if failure.span and not is_sampled else failure.input * 2
    return {"low": [low], "high": [high], "samples": []}
