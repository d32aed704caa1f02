"""Identifies the fields of a line format that hold the output, and its inputs, id or index."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from sigref.commands.verify.column_labels import PROCESSOR_WORDS, LabelKind, classify_label, split_label
from sigref.commands.verify.column_parser import Column, infer_notation
from sigref.commands.verify.line_formats import Field, LineFormat
from sigref.commands.verify.log_model import LogRequest
from sigref.errors import UsageError
from sigref.functions.operation import Operation
from sigref.loops.records import Array

INDEX_NAMES = ("i", "n", "index", "idx", "row", "vector")
AMBIGUITY_HINT = "Label it `got` and any reference `expected`, or select it with --match."
OUTPUT_KINDS = (LabelKind.DEVICE, LabelKind.OUTPUT)


@dataclass
class ColumnRoles:
    """The role of each column, as a position among the fields of a line format or the groups of a pattern."""

    output: int
    inputs: list[int] = field(default_factory=list)
    id: int | None = None
    index: int | None = None
    output_name: str = ""  # for the report
    other_outputs: dict[int, str] = field(default_factory=dict)  # the name of each other column that may be the output
    annotation: int | None = None  # of those, one that may repeat the output with few digits: `0x3f3b26a8 (0.731059)`

    @property
    def used_positions(self) -> list[int]:
        """The sorted positions of all columns that have a role."""
        positions = {self.output, *self.inputs, self.id, self.index, *self.other_outputs}
        return sorted(position for position in positions if position is not None)


def list_output_names(operation: Operation) -> list[tuple[str, ...]]:
    """Return groups of labels that may name the output of `operation`, in descending order of confidence."""
    function = operation.function
    function_names = (
        function.bare_name.lower(),
        function.identifier.lower(),
        "grad" if function.derivation else "loss",
    )
    return [("got", "actual"), ("result", "results", "res", "output", "out"), function_names, ("y", "value")]


def list_input_names(operation: Operation) -> list[tuple[str, ...]]:
    """Return, for each argument of `operation`, the labels that may name it, in descending order of confidence."""
    generic_names = [("input", "input1", "x", "x1", "in"), ("input2", "x2", "in2", "label")]
    return [
        (*names, argument.lower()) for names, argument in zip(generic_names, operation.function.arguments, strict=False)
    ]


def get_known_names(operation: Operation) -> set[str]:
    """Return all labels that name an output, input, index or id in a log of `operation`."""
    groups = [*list_output_names(operation), *list_input_names(operation), INDEX_NAMES, ("id",)]
    return {name for names in groups for name in names}


def assign_format_roles(line_format: LineFormat, request: LogRequest) -> ColumnRoles:
    """Return the roles of the fields of `line_format`. Raise UsageError if the output is ambiguous.

    Labels take precedence. Without them, the output is the last value, and every other value must be accounted for.
    """
    fields = line_format.fields
    labels = [column.label for column in line_format.fields]

    def make_error(cause: str) -> UsageError:
        return request.make_error(
            line_format.header or line_format.line,
            f"it is not clear which column holds the results: {cause}. {AMBIGUITY_HINT}",
        )

    inputs = _find_named_inputs(labels, request.operation, make_error)
    id_position = next((i for i, column in enumerate(fields) if column.is_id), None)
    kinds = [_classify_field(line_format, i, request.operation) for i in range(len(fields))]
    candidates = [
        i
        for i, column in enumerate(fields)
        if i not in inputs and not column.is_id and kinds[i] not in (LabelKind.REFERENCE, LabelKind.METADATA)
    ]
    output_candidates = [i for i in candidates if not fields[i].is_argument and kinds[i] is not LabelKind.INPUT]
    # A word such as `dut` outranks `output`, which may as well name a model's value.
    device_positions = [i for i in output_candidates if kinds[i] is LabelKind.DEVICE]
    output = _find_named_output(
        {i: labels[i] for i in device_positions or output_candidates}, request.operation, make_error
    )
    if output is None:
        output = next((i for i in device_positions or output_candidates if kinds[i] in OUTPUT_KINDS), None)
    if output is not None and _is_title(line_format, output):
        output = None
    is_named = output is not None
    candidates = [i for i in candidates if fields[i].sample.strip() or kinds[i] in OUTPUT_KINDS]
    if output is None:
        plain_positions = [
            i for i in output_candidates if i in candidates and (len(fields) == 1 or not fields[i].is_metadata)
        ]
        plain_positions = plain_positions or [
            i for i in candidates if len(fields) == 1 and kinds[i] is not LabelKind.INPUT
        ]
        if not plain_positions:
            raise make_error("every value has another meaning")
        output = plain_positions[-1]
    others = [i for i in candidates if i != output]
    if not inputs and id_position is None:
        input_candidates = [i for i in others if i < output and _contains_inputs(fields[i], line_format, request)]
        inputs = input_candidates[-len(request.inputs) :]
    others = [i for i in others if i not in inputs]
    counters = [i for i in others if i < output and _is_counter(fields[i], fields[output])]
    unexplained = [i for i in others if i not in counters and kinds[i] is not LabelKind.INPUT]
    if not is_named and (unexplained_values := [i for i in unexplained if not fields[i].is_metadata]):
        token = fields[unexplained_values[-1]].sample.partition("\n")[0]
        raise make_error(f"{token} is no input of the vectors and no counter. Decimals need a point")
    index = next(
        (i for i in reversed(others) if kinds[i] not in OUTPUT_KINDS and _is_vector_index(fields[i], request.count)),
        None,
    )
    roles = ColumnRoles(output, inputs, id_position, index, _describe_field(line_format, output))
    for i in others:
        if (kinds[i] in OUTPUT_KINDS and fields[i].is_assigned) or (
            i in unexplained and _may_be_output(line_format, i, roles, request)
        ):
            roles.other_outputs[i] = _describe_field(line_format, i)
            if i == output + 1 and fields[i].is_metadata and not fields[i].full_label:
                roles.annotation = i
    return roles


def _classify_field(line_format: LineFormat, position: int, operation: Operation) -> LabelKind:
    """Return the kind of the label at `position`, or UNKNOWN if it is ambiguous.

    A reference label is ambiguous before an unlabeled value (`got/ref: A B`). A processor label is ambiguous unless
    all its values have one or two digits.
    """
    column = line_format.fields[position]
    kind = classify_label(column.full_label, operation)
    next_fields = line_format.fields[position + 1 : position + 2]
    if kind is LabelKind.REFERENCE and any(
        not next_field.label and not next_field.is_metadata for next_field in next_fields
    ):
        return LabelKind.UNKNOWN
    is_processor = not PROCESSOR_WORDS.isdisjoint(split_label(column.label)[-1:])
    if kind is LabelKind.METADATA and is_processor and not re.fullmatch(r"(?:\d{1,2}\n)*", column.sample):
        return LabelKind.UNKNOWN
    return kind


def _may_be_output(line_format: LineFormat, position: int, roles: ColumnRoles, request: LogRequest) -> bool:
    """Return True if the field at `position`, which is no input, reference or counter, may hold the target's output.

    A wrong output may have any value, so a field is ruled out by its label or its position, not by its values alone.
    """
    column = line_format.fields[position]
    output_column = line_format.fields[roles.output]
    if (column.label in INDEX_NAMES and _parse_unsigned(column) is not None) or (
        position == roles.index and column.is_metadata
    ):
        return False
    if column.is_metadata and not column.label and position - 1 in roles.inputs and position < roles.output:
        return not _contains_inputs(column, line_format, request) and _has_same_notation(column, output_column)
    if position < min([roles.output, *roles.inputs]) and not (column.is_assigned and column.label):  # a logger's prefix
        values = _parse_unsigned(column)
        is_timestamp = values is not None and (np.diff(values) < 0).sum() <= len(values) / 10
        return not is_timestamp and _has_same_notation(column, output_column)
    return output_column.label != "got" or _has_same_notation(column, output_column)


def _has_same_notation(column: Field, output_column: Field) -> bool:
    """Return True if any sampled value of `column` is in the notation of `output_column`."""
    return any(map(infer_notation(output_column.sample).fullmatch, column.sample.split()))


def _describe_field(line_format: LineFormat, position: int) -> str:
    """Return the name of the field at `position`, for messages."""
    column = line_format.fields[position]
    if column.label:
        return f"the column `{column.full_label}`"
    return f"value {position + 1} of {len(line_format.fields)} on each line"


def assign_pattern_roles(pattern: re.Pattern[str], operation: Operation) -> ColumnRoles:
    """Return the roles of the groups of the --match `pattern`.

    Named groups are treated as column headings. Unnamed groups are the inputs, followed by the output.
    """

    def make_error(cause: str) -> UsageError:
        return UsageError(f"--match does not say which group is the result: {cause}. Name it, as in (?P<got>\\w+).")

    if not pattern.groupindex:
        if pattern.groups not in (1, operation.function.arity + 1):
            raise make_error(f"it has {pattern.groups} groups")
        return ColumnRoles(
            pattern.groups - 1, list(range(pattern.groups - 1)), output_name=f"group {pattern.groups} of --match"
        )
    labels = {number - 1: name.lower() for name, number in pattern.groupindex.items()}
    inputs = _find_named_inputs([labels.get(position, "") for position in range(pattern.groups)], operation, make_error)
    output = _find_named_output(
        {position: name for position, name in labels.items() if position not in inputs}, operation, make_error
    )
    if output is None:
        raise make_error(f"its groups are named {', '.join(labels.values())}")
    id_position, index = (
        next((position for position in labels if labels[position] in names), None) for names in (["id"], INDEX_NAMES)
    )
    return ColumnRoles(output, inputs, id_position, index, f"the group `{labels[output]}` of --match")


def _find_named_inputs(labels: list[str], operation: Operation, make_error: Callable[[str], UsageError]) -> list[int]:
    """Return the position in `labels` of each argument of `operation`, up to the first one that is not named."""
    positions = []
    for names in list_input_names(operation):
        name = next((candidate for candidate in names if candidate in labels), None)
        if name is None:
            break
        if labels.count(name) > 1:
            raise make_error(f"two are named {name}")
        positions.append(labels.index(name))
    return positions


def _find_named_output(
    labels: dict[int, str], operation: Operation, make_error: Callable[[str], UsageError]
) -> int | None:
    """Return the position in `labels` whose label names the output of `operation`, or None."""
    arguments = [argument.lower() for argument in operation.function.arguments]
    for names in list_output_names(operation):
        positions = [position for position, label in labels.items() if label in names and label not in arguments]
        if len(positions) > 1:
            raise make_error(f"one is named {labels[positions[0]]}, and another {labels[positions[1]]}")
        if positions:
            return positions[0]
    # Beside x and x2, y is not an argument, whatever the function calls them.
    return next((position for position, label in labels.items() if label == "y" and "x2" in labels.values()), None)


def _is_title(line_format: LineFormat, position: int) -> bool:
    """Return True if the label at `position` may head all the values after it, as in `sigmoid: INPUT RESULT`."""
    return not line_format.header and any(
        not later_field.label and not later_field.is_metadata for later_field in line_format.fields[position + 1 :]
    )


def _parse_unsigned(column: Field) -> Array | None:
    """Return the sampled values of `column` if all are unsigned decimals, and otherwise None."""
    return np.array(column.sample.split(), float) if re.fullmatch(r"(?:\d+(?:\.\d+)?\n)++", column.sample) else None


def _is_counter(column: Field, output_column: Field) -> bool:
    """Return True if `column` is a timestamp or a counter.

    Sorted or stuck outputs are also non-decreasing, and must not be mistaken for one.
    """
    values = _parse_unsigned(column)
    if values is None or (increments := np.diff(values)).min(initial=0) < 0:
        return False
    return bool(increments.all() or (increments.any() and _parse_unsigned(output_column) is None))


def _is_vector_index(column: Field, count: int) -> bool:
    """Return True if the sampled values of `column` are integers from 0 to `count`, and over half are distinct."""
    values = _parse_unsigned(column)
    return (
        values is not None and "." not in column.sample and values.max() <= count and len(set(values)) > len(values) / 2
    )


def _contains_inputs(column: Field, line_format: LineFormat, request: LogRequest) -> bool:
    """Return True if `column` is written as an argument, or most of its sampled values are inputs of `request`.

    Otherwise exclude an index label or non-decreasing unsigned values. Raise UsageError if those may be inputs too.
    """
    input_format = request.operation.input_format
    row_count = column.sample.count("\n")
    values = _parse_unsigned(column)
    if column.is_argument:
        return True
    if column.label in INDEX_NAMES or not column.sample.strip():
        return False
    if values is not None and row_count > 2 and np.diff(values).min() >= 0:
        # Every code of an unsigned type, in rising order, reads as an index too.
        if (
            input_format.ordinal_limits == (0, request.count - 1)
            and not values[0]
            and (np.diff(input_format.to_ordinals(request.inputs[0])) != 1).any()
        ):
            raise request.make_error(
                line_format.line, "0, 1, 2 … may be inputs or indices. Head or label them `x` or `index`."
            )
        return False
    for radix in ("hex", "decimal"):
        try:
            parsed_column = Column(
                replace(request, results_format=radix),
                column.sample,
                np.zeros(row_count, int),
                input_format,
                is_output=False,
            )
            codes, is_decimal = parsed_column.parse_codes()
        except UsageError:
            continue
        for vector_inputs in request.inputs:
            distinct = np.unique(_coarsen_decimals(input_format.decode(vector_inputs), is_decimal))
            logged = _coarsen_decimals(input_format.decode(codes), is_decimal)
            if np.isin(logged, distinct).mean() > 0.8 and len(np.unique(logged)) > min(row_count, len(distinct)) / 16:
                return True
    return False


def _coarsen_decimals(values: Array, is_decimal: bool) -> Array:
    """Return `values` for comparison, with NaN and ±inf made finite. If `is_decimal`, round them to float16 first.

    A logged decimal may have few digits.
    """
    with np.errstate(all="ignore"):
        return np.nan_to_num(values.astype(np.float16) if is_decimal else values)
