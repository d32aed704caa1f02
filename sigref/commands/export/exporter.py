"""`sigref export`: builds the vectors of each operation, and writes them in each format."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import product
from pathlib import Path

import numpy as np

from sigref import oracle
from sigref.accuracy.checker import AccuracyChecker
from sigref.commands.export import input_selection, writers
from sigref.commands.export.accepted_intervals import AcceptedIntervals, distinguishes_zero_signs
from sigref.commands.export.input_selection import FlaggedInputs
from sigref.commands.export.output_formats import list_output_files
from sigref.commands.export.scenario_inputs import collect_scenario_inputs
from sigref.commands.export.writers import flash_size
from sigref.config.settings import Settings
from sigref.errors import UnsupportedError, UsageError
from sigref.formats import literals
from sigref.formats.quantities import format_count
from sigref.functions.catalog import Function
from sigref.functions.operation import Inputs, Operation
from sigref.loops.records import Array
from sigref.profiles.model import Profile
from sigref.spec import loader
from sigref.vectors.vector_set import Vectors, format_stem, make_input_keys

MAX_COUNT = 1 << 22
MAX_IDLE_ROUNDS = 3  # idle sampling rounds after which the type is considered exhausted
MIN_NEW_INPUTS = 64  # a round that adds fewer inputs is idle


def export_vectors(
    settings: Settings, formats: Sequence[str], out: str, count: str | None, every_code: bool
) -> Iterator[str]:
    """Write the vectors of each selected operation in `formats` to the directory `out`, and yield the lines to print.

    `count` and `every_code` are the values of --count and --all. Nothing is written unless every file is replaceable.
    """
    vector_count = None if count is None else literals.parse_integer(count)
    if vector_count is not None and (every_code or not 1 <= vector_count <= MAX_COUNT):
        raise UsageError(f"--count must be from 1 to the limit of {MAX_COUNT:,}, and cannot go with --all.")
    operations, omitted = _select_operations(settings, every_code)
    input_paths = settings.input_paths
    output_files = list_output_files(formats)
    for operation, output_file in product(operations, output_files):
        writers.require_replaceable(
            output_file, writers.get_output_path(output_file, operation, Path(out)), input_paths
        )
    scenarios = loader.load_scenarios(settings.specs, settings.catalog)
    scenario_inputs = collect_scenario_inputs(scenarios, operations, settings.profile_set)
    for operation in operations:
        vectors = build_vectors(
            operation, settings.profile_set.profile, scenario_inputs[operation], settings.seed, vector_count, every_code
        )
        for output_file in output_files:
            path = writers.get_output_path(output_file, operation, Path(out))
            writers.write_vectors(vectors, output_file, path, input_paths)
            yield f"{path}: {format_count(len(vectors), 'vector')}"
            if output_file.writer == "c" and (size_hint := flash_size.suggest_smaller_count(vectors)):
                yield f"  {size_hint}"
        if vectors.omitted_count:
            reason = "the results that pass lie in two wide intervals"
            yield f"  Inputs left out, since {reason}: {vectors.omitted_count:,}."
    if omitted:
        yield f"Functions left out: {len(omitted):,}. For the first, {omitted[0]}"


def _select_operations(settings: Settings, every_code: bool) -> tuple[list[Operation], list[str]]:
    """Return the operations to export, and the reason for each omitted one.

    A function that --function names must be exportable in every type.
    """
    operations: list[Operation] = []
    omitted: list[str] = []
    functions = list(map(settings.catalog.get_function, settings.functions)) or settings.catalog.listed_functions
    for dtype in settings.dtypes or ["float32"]:
        error_messages = []
        previous_count = len(operations)
        for function in functions:
            try:
                operations.append(_resolve_operation(function, dtype, settings, every_code))
            except (UsageError, UnsupportedError) as error:
                error_messages.append(f"{str(error).rstrip('.')}.")
        if error_messages and (settings.functions or len(operations) == previous_count):
            raise UsageError(error_messages[0])
        omitted += error_messages
    settings.quantization.require_quantized_type(operations)
    for name, name_count in Counter(map(format_stem, operations)).items():
        if name_count > 1:
            raise UsageError(f"two of these exports would both be named {name}. Export them to different directories.")
    return operations, omitted


def _resolve_operation(function: Function, dtype: str, settings: Settings, every_code: bool) -> Operation:
    """Return the operation of `function` in `dtype`. Raise UnsupportedError if it cannot be exported."""
    operation = Operation.from_names(function, dtype, settings.quantization).with_bounds(settings.bounds)
    profile = settings.profile_set.profile
    if not profile.covers_operation(operation):
        raise UnsupportedError(f"the profile {profile.name} has no rule for {operation}")
    if every_code and operation.input_format.bits * operation.function.arity > 16:
        raise UnsupportedError(
            f"--all is for inputs of up to 16 bits in all, and {operation} has more. Use --count, or a narrower --dtype"
        )
    sample = input_selection.sample_within_bounds(operation, settings.seed)
    if not len(_filter_checked_inputs(AccuracyChecker(operation, profile), sample)[0]):
        raise UnsupportedError(f"the profile {profile.name} checks no input of {operation} {operation.bounds}")
    return operation


def build_vectors(
    operation: Operation,
    profile: Profile,
    points: list[FlaggedInputs],
    seed: int,
    count: int | None = None,
    every_code: bool = False,
) -> Vectors:
    """Return the vectors of `operation` under `profile`, including `points`, the inputs that scenarios name.

    With `count`, the lowest-priority inputs are dropped, or random ones added, to reach that number. With `every_code`,
    every input within the operation's bounds is included.
    """
    checker = AccuracyChecker(operation, profile)
    sources = [
        (flags, _filter_checked_inputs(checker, inputs))
        for flags, inputs in input_selection.select_inputs(operation, points, seed)
    ]
    if every_code:
        axes = [operation.input_format.enumerate_codes()] * operation.function.arity
        grid = tuple(column.ravel() for column in np.meshgrid(*axes))
        sources.append(((), tuple(column[operation.contains_inputs(grid)] for column in grid)))
    inputs = _deduplicate_inputs(sources)
    random = np.random.default_rng([seed, 1])
    idle_rounds = 0
    while count and len(inputs[0]) < count and idle_rounds < MAX_IDLE_ROUNDS:
        previous_count = len(inputs[0])
        flags, sample = input_selection.sample_extra_inputs(operation, max(count - previous_count, 1 << 16), random)
        inputs = _deduplicate_inputs([((), inputs), (flags, _filter_checked_inputs(checker, sample))])
        if len(inputs[0]) - previous_count < MIN_NEW_INPUTS:
            idle_rounds += 1
    # Shuffle: in sorted order, an output with the wrong latency would be close to the expected one.
    order = np.random.default_rng([seed, 2]).permutation(len(inputs[0][:count]))
    return _make_vectors(checker, tuple(column[order] for column in inputs), order, sources)


def _filter_checked_inputs(checker: AccuracyChecker, inputs: Inputs) -> Inputs:
    """Return `inputs` without those that are out of bounds, or for which every output passes."""
    mask = checker.operation.contains_inputs(inputs) & checker.get_checked_mask(inputs)
    return tuple(column[mask] for column in inputs)


def _deduplicate_inputs(sources: Sequence[FlaggedInputs]) -> Inputs:
    """Return the distinct inputs of `sources`, in order of first occurrence."""
    columns = tuple(map(np.concatenate, zip(*(inputs for _, inputs in sources), strict=True)))
    first_rows = np.sort(np.unique(make_input_keys(columns), return_index=True)[1])
    return tuple(column[first_rows] for column in columns)


def _make_vectors(
    checker: AccuracyChecker, inputs: Inputs, priority: Array, sources: Sequence[FlaggedInputs]
) -> Vectors:
    """Return a vector for each of `inputs` whose accepted outputs one can represent, flagged by `sources`."""
    row_chunks = []
    output_chunks = []
    vector_count = 0
    also: dict[int, list[int]] = {}
    for start in range(0, len(inputs[0]), oracle.CHUNK_SIZE):
        accepted = AcceptedIntervals(checker, tuple(column[start : start + oracle.CHUNK_SIZE] for column in inputs))
        rows = np.delete(np.arange(len(accepted.expected)), list(accepted.unrepresentable))
        also |= {
            vector_count + int(rows.searchsorted(row)): sorted(codes)
            for row, codes in accepted.also.items()
            if row not in accepted.unrepresentable
        }
        row_chunks.append(start + rows)
        output_chunks.append((accepted.expected[rows], accepted.low[rows], accepted.high[rows]))
        vector_count += len(rows)
    rows = np.concatenate(row_chunks)
    inputs = tuple(column[rows] for column in inputs)
    expected, low, high = map(np.concatenate, zip(*output_chunks, strict=True))
    flag_sets, flags = _assign_flags(checker.operation, inputs, expected, sources)
    return Vectors(
        operation=checker.operation,
        profile=checker.profile,
        inputs=inputs,
        flag_sets=flag_sets,
        flags=flags,
        expected=expected,
        low=low,
        high=high,
        also=also,
        signed_zero=distinguishes_zero_signs(checker),
        priority=priority[rows],
        omitted_count=len(priority) - len(rows),
    )


def _assign_flags(
    operation: Operation, inputs: Inputs, expected: Array, sources: Sequence[FlaggedInputs]
) -> tuple[list[tuple[str, ...]], Array]:
    """Return the distinct flag sets, and the index of the set of each row of `inputs`."""
    flag_sets: list[tuple[str, ...]] = [()]
    flag_indices = np.zeros(len(expected), np.intp)
    keys = make_input_keys(inputs)
    order = np.argsort(keys)
    flagged_rows: list[tuple[tuple[str, ...], Array]] = [
        ((name,), np.flatnonzero(mask))
        for name, mask in input_selection.classify_vectors(operation, inputs, expected).items()
    ]
    for flags, source_inputs in sources:
        rows = order[keys.searchsorted(make_input_keys(source_inputs), sorter=order) % len(keys)]
        flagged_rows.append((flags, rows[keys[rows] == make_input_keys(source_inputs)]))
    for flags, rows in flagged_rows:
        previous_indices, inverse = np.unique(flag_indices[rows], return_inverse=True)
        flag_indices[rows] = len(flag_sets) + inverse
        flag_sets += [tuple(dict.fromkeys(flag_sets[index] + flags)) for index in previous_indices]
    used_indices, flag_indices = np.unique(flag_indices, return_inverse=True)
    return [flag_sets[index] or ("sample",) for index in used_indices], flag_indices
