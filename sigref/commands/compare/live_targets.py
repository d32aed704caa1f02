"""Sweeps two targets in lockstep, each in its own workers, and counts the inputs for which their outputs differ."""

from collections import Counter
from dataclasses import replace

import numpy as np

from sigref.commands.compare.comparison import BitDifferences, Comparison, Difference
from sigref.commands.compare.stored_results import compare_reports, require_comparable
from sigref.commands.sweep.driver import Sweep
from sigref.commands.sweep.plan import WorkUnit
from sigref.commands.sweep.work_units import WorkUnitResult
from sigref.config.settings import Settings
from sigref.formats.registry import Codes, Format
from sigref.functions.operation import Operation
from sigref.isolation.call_state import OUTPUT_BUFFER_BYTES
from sigref.isolation.pool import Pool, ProgressCallback
from sigref.isolation.runners import Runner
from sigref.results.regions import BAND_NAMES, find_band_indices
from sigref.system import fenv


def compare_targets(
    comparison: Comparison, old_settings: Settings, new_settings: Settings, progress: ProgressCallback
) -> None:
    """Sweep the operations that both targets support, and add the outcome to `comparison`."""
    with (
        fenv.use_default_fenv() as caller_fenv,
        Pool(old_settings.request, old_settings.timeout, caller_fenv, allow_threads=False) as old_pool,
        Pool(new_settings.request, new_settings.timeout, caller_fenv, allow_threads=False) as new_pool,
    ):
        for pool in (old_pool, new_pool):
            pool.get_runners()  # so that both targets load concurrently
        old = Sweep(old_settings, old_pool)
        new = Sweep(new_settings, new_pool)
        require_comparable(old.report, new.report)
        differences = _run_in_lockstep(old, new, progress)
        compare_reports(comparison, old.assemble_report(), new.assemble_report(), differences)
        for report in (old.report, new.report):
            for note in dict.fromkeys(note for result in report.results for note in result.notes):
                if not any(note in line for line in comparison.notes):  # a widening note is already listed
                    comparison.notes.append(f"Note: {note} ({report.target})")


def _run_in_lockstep(old: Sweep, new: Sweep, progress: ProgressCallback) -> dict[str, BitDifferences]:
    """Run each work unit in both sweeps. Return the differences of their outputs, by operation name."""
    old_operations = {str(plan.operation): plan.operation for plan in old.plans}
    plans = [plan for plan in new.plans if str(plan.operation) in old_operations]
    units = []
    for plan in plans:
        units += plan.split_into_units(OUTPUT_BUFFER_BYTES // plan.operation.output_format.storage_dtype.itemsize)
    input_count = sum(unit.size for unit in units)
    old.coverage.inputs_planned = input_count
    new.coverage.inputs_planned = input_count

    # A pool for a callable has only one runner, whatever --jobs is.
    job_count = len(new.pool.get_runners(min(new.settings.jobs, len(units))))
    job_count = len(old.pool.get_runners(job_count))
    old_runners = dict(zip(new.pool.get_runners(job_count), old.pool.get_runners(job_count), strict=True))

    def run_unit_pair(new_runner: Runner, unit: WorkUnit) -> tuple[WorkUnitResult, WorkUnitResult, BitDifferences]:
        old_runner = old_runners[new_runner]
        old_plan = replace(unit.plan, operation=old_operations[str(unit.plan.operation)])
        old_result = old.run_unit(old_runner, replace(unit, plan=old_plan), store_outputs=True)
        new_result = new.run_unit(new_runner, unit, store_outputs=True)
        if not (old_result.covered_count and new_result.covered_count):
            return old_result, new_result, BitDifferences()
        dtype = unit.plan.operation.output_format.storage_dtype
        old_outputs = old_runner.call_state.get_output_buffer(dtype, unit.size)
        new_outputs = new_runner.call_state.get_output_buffer(dtype, unit.size)
        return old_result, new_result, _find_differences(unit, old_outputs, new_outputs)

    differences = {str(plan.operation): BitDifferences() for plan in plans}
    outcomes = new.pool.map_items(run_unit_pair, units, job_count)
    for unit, (old_result, new_result, unit_differences) in zip(units, outcomes, strict=True):
        old.add_unit_result(old_result)
        new.add_unit_result(new_result)
        _merge_differences(differences[str(unit.plan.operation)], unit_differences)
        progress(new.coverage.inputs_done, input_count)
    return differences


def _find_differences(unit: WorkUnit, old_outputs: Codes, new_outputs: Codes) -> BitDifferences:
    """Compare the two targets' outputs for `unit` bit for bit. Pairs of different NaNs are counted separately."""
    operation = unit.plan.operation
    output_format = operation.output_format
    differences = BitDifferences()
    for block in unit.split_into_blocks():
        offset = block.start - unit.start
        old = old_outputs[offset : offset + block.size]
        new = new_outputs[offset : offset + block.size]
        is_different = old != new
        count_with_nans = int(np.count_nonzero(is_different))
        if not count_with_nans:
            continue
        is_old_nan = output_format.is_nan(old)
        if is_old_nan.any():
            is_different &= ~(is_old_nan & output_format.is_nan(new))
        count = int(np.count_nonzero(is_different))
        differences.other_nans += count_with_nans - count
        if not count:
            continue
        _merge_differences(differences, BitDifferences(count, _count_by_band(block, is_different, count)))
        if not differences.first:
            index = is_different.argmax()
            inputs = [column[index] for column in block.generate_inputs()]
            differences.first = _make_difference(operation, inputs, old[index], new[index])
    return differences


def _make_difference(operation: Operation, inputs: list[int], old_output: int, new_output: int) -> Difference:
    input_format = operation.input_format
    output_format = operation.output_format
    input_text = ", ".join(_format_code(input_format, code) for code in inputs)
    old_text = _format_code(output_format, old_output)
    new_text = _format_code(output_format, new_output)
    return Difference(
        input=[input_format.format_hex(code) for code in inputs],
        old=output_format.format_hex(old_output),
        new=output_format.format_hex(new_output),
        shown=f"at {input_text}, OLD gives {old_text} and NEW {new_text}",
    )


def _format_code(number_format: Format, code: int) -> str:
    return f"{number_format.format_value(code)} ({number_format.format_hex(code)})"


def _count_by_band(block: WorkUnit, is_different: Codes, count: int) -> dict[str, int]:
    """Return how many of the `count` inputs of `block` that `is_different` selects lie in each band, by name."""
    operation = block.plan.operation
    input_format = operation.input_format
    # Most blocks lie in one band, as their endpoints show. The only block of a narrow type has NaN at both endpoints.
    if operation.function.arity == 1 and not block.plan.samples and input_format.bits > 16:
        endpoints = input_format.from_order_indices(np.array([block.start, block.start + block.size - 1]))
        first_band, last_band = find_band_indices(operation.get_axis_positions((endpoints,)))
        if first_band == last_band:
            return {BAND_NAMES[first_band]: count}
    positions = operation.get_axis_positions(tuple(column[is_different] for column in block.generate_inputs()))
    band_counts = np.bincount(find_band_indices(positions)).tolist()
    return {BAND_NAMES[index]: band_count for index, band_count in enumerate(band_counts) if band_count}


def _merge_differences(total: BitDifferences, other: BitDifferences) -> None:
    """Add `other`, which covers later inputs, to `total`."""
    total.count += other.count
    total.other_nans += other.other_nans
    total.by_band = dict(Counter(total.by_band) + Counter(other.by_band))
    total.first = total.first or other.first
