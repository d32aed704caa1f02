"""Collects the outputs of a text log, and accounts for every other line that may hold one."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from sigref.commands.verify import column_parser, column_roles, line_formats, row_matcher
from sigref.commands.verify.column_parser import Column
from sigref.commands.verify.log_model import LogRequest, OutputLog
from sigref.errors import UsageError
from sigref.formats.quantities import format_count
from sigref.formats.registry import Codes
from sigref.loops.records import Array
from sigref.vectors.vector_set import format_stem

MAX_REPEATS = 8  # of each vector, where inputs are logged
MAX_EXTRA_ROWS = 1 << 12
MAX_BANNER_LINES = 32
CHUNK_LENGTH = 1 << 17
DECIMAL_SAMPLE_LENGTH = 1 << 21  # characters of decimal results that show how many digits were printed
SINGLE_FORMAT_HINT = "The results of one log must share one line format. Choose them with --match."


def parse_log(blocks: Iterator[str], request: LogRequest) -> OutputLog:
    """Return the outputs in `blocks`, the normalized text of the log of `request`, paired with their inputs."""
    head = next(blocks)
    parser = _PatternParser(request) if request.match else _InferredFormatParser(request, head)
    for block in chain([head], blocks):
        for chunk in re.finditer(rf"(?s:.{{0,{CHUNK_LENGTH}}}).*\n", block):
            parser.add_chunk(chunk[0])
    return parser.build_log()


class _LogParser(ABC):
    """Accumulates the columns of a text log, chunk by chunk."""

    roles: column_roles.ColumnRoles

    def __init__(self, request: LogRequest) -> None:
        self.request = request
        self.lines_read = 0
        self.row_count = 0
        self.columns: dict[int, list[str]] = {position: [] for position in self.roles.used_positions}
        self.lines: list[Array] = []

    @abstractmethod
    def _extract_columns(self, text: str) -> tuple[Array, list[str]]:
        """Return the indices of the lines of `text` that hold outputs, and the text of each used column."""

    def _check_unmatched_lines(self, lines: Array) -> list[str]:
        """Return notes on the lines other than the output `lines`. Raise UsageError if one may hold an output."""
        return []

    def add_chunk(self, text: str) -> None:
        """Append the rows in `text`, which consists of whole lines. Raise UsageError if there are far too many."""
        line_indices, columns = self._extract_columns(text)
        self.lines.append((line_indices + self.lines_read + 1).astype(np.int32))
        for chunks, column in zip(self.columns.values(), columns, strict=True):
            chunks.append(column)
        self.lines_read += text.count("\n")
        self.row_count += len(line_indices)
        count = self.request.count
        has_inputs = self.roles.inputs or self.roles.id is not None
        if self.row_count > (limit := count * (MAX_REPEATS if has_inputs else 2) + MAX_EXTRA_ROWS):
            line = int(np.concatenate(self.lines)[count])
            raise self.request.make_error(
                line, f"there are more than {limit:,} results, but {format_count(count, 'vector')}."
            )

    def build_log(self) -> OutputLog:
        """Parse the accumulated columns, and return the outputs paired with their inputs."""
        request = self.request
        input_format = request.operation.input_format
        lines = np.concatenate(self.lines)
        if not self.row_count:
            qualifier = " that --match finds" if request.match else ""
            raise request.make_error(
                1, f"there are no results{qualifier}, but {format_count(request.count, 'vector')}."
            )
        notes = [f"Checked {self.roles.output_name}.", *self._check_unmatched_lines(lines)]
        text = self._pop_column(self.roles.output)
        codes, is_decimal = Column(request, text, lines, request.output_format).parse_codes()
        decimals = text[:DECIMAL_SAMPLE_LENGTH].rpartition("\n")[0] if is_decimal else None
        del text  # a million results must fit in little memory
        self._require_single_output(codes, lines, is_decimal)
        input_texts = (
            map(self._pop_column, self.roles.inputs)
            if self.roles.id is None
            else self._extract_id_inputs(self.roles.id, lines)
        )
        if logged := [
            Column(request, input_text, lines, input_format, is_output=False).parse_codes()
            for input_text in input_texts
        ]:
            log = row_matcher.match_by_inputs(request, codes, lines, logged)
        else:
            index_text = None if self.roles.index is None else self._pop_column(self.roles.index)
            log = row_matcher.match_by_position(request, codes, lines, index_text)
        return replace(log, notes=notes, decimals=decimals, has_logged_inputs=bool(logged))

    def _require_single_output(self, codes: Codes, lines: Array, is_decimal: bool) -> None:
        """Raise UsageError if another column that may be the target's output differs from `codes` on any line."""
        output = self.request.output_format
        for position, name in self.roles.other_outputs.items():
            try:
                other_codes, is_other_decimal = Column(
                    self.request, self._pop_column(position), lines, output
                ).parse_codes()
            except UsageError:
                line = lines[0]
            else:
                is_equal = (codes == other_codes) | (output.is_nan(codes) & output.is_nan(other_codes))
                if is_other_decimal and not is_decimal and output.as_float and position == self.roles.annotation:
                    is_equal |= np.isclose(output.decode(codes), output.decode(other_codes), rtol=1e-5, atol=1e-6)
                if is_equal.all():
                    continue
                line = lines[is_equal.argmin()]
            raise self.request.make_error(
                line,
                f"it is not clear which column holds the results: {self.roles.output_name} or {name}. "
                f"{column_roles.AMBIGUITY_HINT}",
            )

    def _pop_column(self, position: int) -> str:
        """Remove the column at `position`, to free its memory, and return its text."""
        return "".join(self.columns.pop(position))

    def _extract_id_inputs(self, position: int, lines: Array) -> Iterable[str]:
        """Return the text of each input column, from the vector ids in the column at `position`."""
        text = self._pop_column(position)
        prefix = format_stem(self.request.operation).lower()
        arity = len(self.request.inputs)
        valid_ids = re.match(rf"(?:{re.escape(prefix)}(?:\.[0-9a-f]++){{{arity}}}\n)*+", text)
        if valid_ids and valid_ids.end() < len(text):
            invalid_id = text[valid_ids.end() :].partition("\n")[0]
            raise self.request.make_error(
                lines[text.count("\n", 0, valid_ids.end())], f"{invalid_id[:80]} is no id of {prefix}."
            )
        if arity == 1:
            return [text.replace(f"{prefix}.", "0x")]
        return [re.sub(r".*\.(\w+)\.(\w+)", rf"0x\{group}", text) for group in (1, 2)]


class _PatternParser(_LogParser):
    """A parser for the lines that --match selects."""

    def __init__(self, request: LogRequest) -> None:
        try:
            self.pattern = re.compile(request.match or "", re.IGNORECASE)
            self.pattern = self.pattern if self.pattern.groups else re.compile(f"({request.match})", re.IGNORECASE)
        except re.error as error:
            raise UsageError(f"--match is not a regular expression: {error}.") from None
        self.roles = column_roles.assign_pattern_roles(self.pattern, request.operation)
        super().__init__(request)

    def _extract_columns(self, text: str) -> tuple[Array, list[str]]:
        """Return a row for each match in `text`. A line may have several."""
        rows = [
            (index, match) for index, line in enumerate(text.split("\n")[:-1]) for match in self.pattern.finditer(line)
        ]
        columns = ["".join(f"{(match[index + 1] or '').strip()}\n" for _, match in rows) for index in self.columns]
        return np.array([index for index, _ in rows], int), columns


class _InferredFormatParser(_LogParser):
    """A parser that infers the line format from the start of the log."""

    def __init__(self, request: LogRequest, head: str) -> None:
        line_format = line_formats.infer_line_format(head, request, column_roles.get_known_names(request.operation))
        if not line_format:
            raise request.make_error(1, f"there are no results, but {format_count(request.count, 'vector')}.")
        if line_format.competing_lines:
            cause = f"many lines are like this one, and many like line {line_format.line}."
            raise request.make_error(line_format.competing_lines[0], f"{cause} {SINGLE_FORMAT_HINT}")
        self.line_format = line_format
        self.roles = column_roles.assign_format_roles(line_format, request)
        self.pattern = re.compile(f"^{line_format.build_pattern(self.roles.used_positions)}$", re.MULTILINE)
        self.notations = [
            column_parser.infer_notation(line_format.fields[position].sample)
            for position in (self.roles.output, *self.roles.inputs)
        ]
        self.unmatched_lines: list[int] = []  # lines in another format that may hold outputs
        self.comment_lines: list[int] = []  # comments that may hold outputs
        super().__init__(request)

    def _extract_columns(self, text: str) -> tuple[Array, list[str]]:
        rows = self.pattern.findall(text)
        line_indices = np.arange(text.count("\n"))
        header_line_count = max(self.line_format.header - self.lines_read, 0)  # a table's header, and what precedes it
        if len(rows) < len(line_indices) or header_line_count:
            lines = text.split("\n")[:-1]
            is_matching = np.fromiter(map(bool, map(self.pattern.match, lines)), bool)
            rows = rows[is_matching[:header_line_count].sum() :]
            is_matching[:header_line_count] = False
            for index in line_indices[~is_matching].tolist():
                self._record_unmatched_line(lines[index], self.lines_read + index + 1)
            line_indices = line_indices[is_matching]
        columns = [rows] if len(self.columns) == 1 else list(zip(*rows, strict=True)) or [()] * len(self.columns)
        return line_indices, [
            self.line_format.normalize_decimal_commas("\n".join(tokens) + "\n" if tokens else "") for tokens in columns
        ]

    def _record_unmatched_line(self, line: str, number: int) -> None:
        """Record the `number` of `line`, which is in another format, if it may hold an output.

        If inputs are logged, such a line must have an input too, so a board's banner may appear in the middle of a log.
        """
        line_numbers = (
            self.comment_lines
            if line_formats.COMMENT.match(line) and not self.line_format.is_commented
            else self.unmatched_lines
        )
        if (
            len(line_numbers) < MAX_EXTRA_ROWS
            and self.notations[0].search(line)
            and not line_formats.FAILURE_REPORT.search(line)
        ):
            values = line_formats.find_values(line)
            has_input = not self.roles.inputs or (len(values) > 1 and any(map(self._may_be_input, values)))
            if has_input and any(map(self.notations[0].fullmatch, values)):
                line_numbers.append(number)

    def _may_be_input(self, token: str) -> bool:
        """Return True if `token` is in the inputs' notation and, if it is a bit pattern, is an input of the vectors."""
        if not self.notations[1].fullmatch(token):
            return False
        return not re.fullmatch("0x[0-9a-f]+", token) or bool((self.request.inputs[0] == int(token, 16)).any())

    def _check_unmatched_lines(self, lines: Array) -> list[str]:
        """Allow an unmatched value only in a comment, banner or trailer, and only if it may not be a missing output."""
        count = self.request.count
        line_numbers = sorted(self.unmatched_lines + self.comment_lines)
        suspect_lines = [line for line in self.unmatched_lines if lines[0] < line < lines[-1]]
        if len(self.unmatched_lines) >= min(max(count / 2, MAX_BANNER_LINES), MAX_EXTRA_ROWS):
            suspect_lines += self.unmatched_lines
        if self.row_count < count and (self.roles.inputs or self.row_count + len(line_numbers) >= count):
            suspect_lines += line_numbers
        if suspect_lines:
            raise self.request.make_error(
                suspect_lines[0],
                f"this line may hold a result, but is not like line {lines[0]}. There "
                f"{'is' if self.row_count == 1 else 'are'} {format_count(self.row_count, 'result')} like that, "
                f"and {format_count(count, 'vector')}. {SINGLE_FORMAT_HINT}",
            )
        suffix = f" and {len(line_numbers) - 1:,} more" if len(line_numbers) > 1 else ""
        return [
            f"Line {line}{suffix} held a number, but not in the format of line {lines[0]}." for line in line_numbers[:1]
        ]
