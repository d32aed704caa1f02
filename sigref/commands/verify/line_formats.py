"""Infers the format of a log's output lines: a table row, or fixed text with values in it."""

import csv
import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import zip_longest

from sigref.commands.verify import column_labels, column_parser
from sigref.commands.verify.log_model import LogRequest

SAMPLE_LINE_COUNT = 1 << 11  # lines from which the format is inferred
MAX_HEADER_LINES = 200  # a table must start within these
TYPING_ROW_COUNT = 64  # rows of a table that decide which columns hold numbers
MAX_LINE_LENGTH = 2000  # of a line that may hold a result

STATUS_WORDS = ("pass", "passed", "fail", "failed", "ok", "true", "false", "match", "mismatch")
FAILURE_REPORT = re.compile(r"\bfail[a-z ]*: input ")  # an exported test's report on a result that it has also logged
COMMENT = re.compile(r"\s*(?:#|//)")
_TRAILER = r"[ \t,;]*+(?:(?:#|//).*+)?"
_TRAILING_COMMENT = re.compile(r"(?<=[^\s#/])[ \t,;]*(?:#(?!\d)|//).*|[ \t,;]+$")
_COMMENT_WITH_OUTPUT = re.compile(
    rf"\d.*(?:#|//).*\b(?:{'|'.join(sorted(column_labels.OUTPUT_WORDS))})[ =:]+[-+]?(?:\d|nan|inf)"
)
_CLOCK = r"\d+:\d\d:\d\d(?:[.,:]\d+)?"
# A token in a value's position. It matches more than numbers, so that a garbled one is rejected and not skipped.
_VALUE = r"[-+]?+(?:nan(?:\(\w*+\))?+|inf(?:inity)?+|\.?+[0-9a-fxzu'][0-9a-fxzu'._hps]*+(?:(?<=[ep])[-+]\d++)?+)"
_ID = r"[a-z]\w*+\.(?:b?float|u?int)\d\w*+\.[0-9a-f.]++"
_TOKEN = re.compile(
    rf"(?P<clock>{_CLOCK})|(?P<id>{_ID})(?!\w)|(?P<value>(?:(?<!\w)|(?![-+])){_VALUE})(?!\w)|(?P<word>\w[\w.]*)|[-=]+>|\S"
)
_NUMBER_OR_UNKNOWN = re.compile(rf"{column_parser.NUMBER.pattern}|(?=..){column_parser.UNKNOWN_BITS}")


@dataclass
class Field:
    """A position in a line format at which each line has its own value."""

    label: str = ""  # the word before it, or its column's heading
    is_metadata: bool = False  # in brackets or before a colon, as times and counters are
    is_argument: bool = False  # before an arrow, or in the brackets of a call
    is_id: bool = False
    sample: str = ""  # its tokens on the sampled lines, one to a line
    qualifier: str = ""  # the word before the label, as in `expected output:`
    bracketed_word: str = ""  # the word that shares its brackets, as in `(12 cycles)` or `(ref 0.5)`
    is_assigned: bool = False  # under a heading, or after `=` or `:`

    @property
    def full_label(self) -> str:
        """The label with its qualifier, or else the word that shares the value's brackets."""
        return f"{self.qualifier} {self.label}".strip() if self.label else self.bracketed_word


@dataclass
class LineFormat:
    """The fixed text and the fields that the output lines of a log share."""

    fragments: list[str]  # patterns for the text before each field, for the field, and so on
    fields: list[Field]
    line: int  # the number of the first line in this format
    header: int = 0  # the line of a table's headings
    decimal_commas: bool = False
    is_commented: bool = False  # as some simulators print every line
    competing_lines: list[int] = field(default_factory=list)  # the first line of each other format that many lines have

    def build_pattern(self, captured: Collection[int]) -> str:
        """Return a regular expression for the line, with a group for each field whose position is in `captured`."""
        fragments = list(self.fragments)
        for index in range(len(self.fields)):
            fragments[2 * index + 1] = f"({'' if index in captured else '?:'}{fragments[2 * index + 1]})"
        return "".join(fragments)

    def fill_samples(self, lines: list[str]) -> "LineFormat":
        """Set the `sample` of each field from those of `lines` that match this format, and return self."""
        pattern = re.compile(self.build_pattern(range(len(self.fields))))
        rows = [match.groups() for line in lines if (match := pattern.fullmatch(line))]
        for column, tokens in zip(self.fields, zip(*rows, strict=True), strict=False):
            column.sample = self.normalize_decimal_commas("".join(f"{token}\n" for token in tokens))
        return self

    def normalize_decimal_commas(self, column: str) -> str:
        """Return the text `column` with decimal points, if this format allows decimal commas."""
        return column.replace(",", ".") if self.decimal_commas else column


def infer_line_format(text: str, request: LogRequest, known_names: Collection[str]) -> LineFormat | None:
    """Return the format of the output lines in `text`, the start of a log, or None if no line has a value.

    A line with labels from `known_names` is the header of a table.
    """
    lines = text.split("\n", 64 * SAMPLE_LINE_COUNT)[:-1]
    line_indices = [index for index, line in enumerate(lines) if line.strip(' \t,;"') and len(line) <= MAX_LINE_LENGTH]
    sample = line_indices[:: len(line_indices) // SAMPLE_LINE_COUNT + 1]
    line_format = _infer_table_format(
        lines, [index for index in line_indices[:MAX_HEADER_LINES] if not COMMENT.match(lines[index])], known_names
    )
    line_format = line_format or _infer_most_common_format(
        lines, sample, min(request.count / max(len(line_indices), 1), 1.0)
    )
    return line_format and line_format.fill_samples([lines[index] for index in sample])


def _is_number(cell: str) -> bool:
    """Return True if `cell` is a number, possibly with a decimal comma or a simulator's unknown bits."""
    return bool(_NUMBER_OR_UNKNOWN.fullmatch(cell.replace(",", ".")))


def _split_cells(line: str, delimiter: str) -> list[str]:
    """Split `line` at `delimiter` as CSV, and drop trailing empty cells."""
    line = line.strip(" ") if delimiter != " " else " ".join(line.split())
    cells = [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def _infer_table_format(lines: list[str], line_indices: list[int], known_names: Collection[str]) -> LineFormat | None:
    """Return the format of the first table among `lines` at `line_indices`, or None."""
    for position, (previous_index, index) in enumerate(zip([None, *line_indices], line_indices, strict=False)):
        row = _TRAILING_COMMENT.sub("", lines[index])
        delimiter = next((character for character in "\t;,|" if character in row), " ")
        cells = _split_cells(row, delimiter)
        if len(cells) < 2 or not any(map(_is_number, cells)):
            continue
        headings = (
            [] if previous_index is None else _split_cells(_TRAILING_COMMENT.sub("", lines[previous_index]), delimiter)
        )
        known_count = sum(
            heading in known_names or not column_labels.KNOWN_WORDS.isdisjoint(column_labels.split_label(heading))
            for heading in headings
        )
        if not any(heading[:1].isdigit() or "=" in heading or ":" in heading for heading in headings) and (
            known_count > 0 and len(headings) > 1
            if delimiter != " "
            else known_count > 1 and len(headings) == len(cells)
        ):
            later_rows = [lines[row_index] for row_index in line_indices[position + 1 : position + TYPING_ROW_COUNT]]
            cells = _fill_numeric_cells(cells, later_rows, delimiter)
            headings += [""] * (len(cells) - len(headings))
            return _make_table_format(headings, cells, delimiter, index + 1, (previous_index or 0) + 1)
        if all(map(_is_number, cells)) and delimiter in "\t;":  # which may have decimal commas
            return _make_table_format([""] * len(cells), cells, delimiter, index + 1, 0)
    return None


def _fill_numeric_cells(first_cells: list[str], later_rows: list[str], delimiter: str) -> list[str]:
    """Return `first_cells` with a number in each column that is numeric in most of `later_rows`.

    A column whose first value is missing would otherwise be skipped as text.
    """
    rows = [_split_cells(_TRAILING_COMMENT.sub("", row), delimiter) for row in later_rows]
    cells = []
    for first_cell, *later_cells in zip_longest(first_cells, *rows, fillvalue=""):
        is_numeric = 2 * sum(map(_is_number, later_cells)) > len(later_cells)
        cells.append("0" if is_numeric and not _is_number(first_cell) else first_cell)
    while not cells[-1]:
        cells.pop()
    return cells


def _make_table_format(headings: list[str], cells: list[str], delimiter: str, line: int, header: int) -> LineFormat:
    """Return the format of a table with `headings` on line `header`, whose first row is `cells` on `line`.

    Text columns are skipped. A row must have a value in every column in which the first row has one.
    """
    space = " *+" if delimiter == "\t" else "" if delimiter == " " else r"[ \t]*+"
    separator = r"[ \t]++" if delimiter == " " else re.escape(delimiter)
    text = r"\S++" if delimiter == " " else rf'{space}(?:"(?:[^"\n]|"")*+"{space}|[^{separator}\n]*+)'
    value = _VALUE if delimiter != "," else rf'(?:(?<=")[-+]?\d++,\d++(?:e[-+]?\d++)?+|{_VALUE})'
    value = value.replace("._hps", ".,_hps") if delimiter in "\t;" else value
    fragments = [r"[ \t]*+" if delimiter != "\t" else ""]
    fields = []
    cells = [*cells, *[""] * len(headings)][: len(headings)]
    for position, (heading, cell) in enumerate(zip(headings, cells, strict=True)):
        is_id = bool(re.fullmatch(_ID, cell))
        if is_id or _is_number(cell) or (cell == "x" and heading):
            fragments[-1] += f'{separator if position else ""}{space}"?+'
            fragments += [_ID if is_id else value, f'"?+{space}']
            fields.append(Field(heading, is_id=is_id, is_assigned=bool(header)))
        else:
            fragments[-1] += f"(?:{separator}{text})?" if position else text
            if heading and cell not in STATUS_WORDS:  # its name still counts: the result may be unreadable
                fragments += ["", ""]
                fields.append(Field(heading))
    fragments[-1] += rf"(?:{separator}.*+|{_TRAILER})" if header else _TRAILER
    return LineFormat(fragments, fields, line, header, decimal_commas=True)


def _infer_most_common_format(lines: list[str], sample: list[int], output_fraction: float) -> LineFormat | None:
    """Return the most common format among `lines` at the indices `sample`, or None if none has a value.

    `output_fraction` of the lines should have outputs. Comments count only if the other lines are too few.
    """
    indices_by_format: dict[tuple[str, ...], list[int]] = defaultdict(list)
    for index in sample:
        if not FAILURE_REPORT.search(lines[index]) and (fragments := _parse_line_format(lines[index])[0])[1:]:
            indices_by_format[tuple(fragments)].append(index)
    line_counts = Counter({key: len(indices) for key, indices in indices_by_format.items()})
    frequent = [key for key, line_count in line_counts.most_common() if line_count >= output_fraction * len(sample) / 2]
    ranked = [key for key in frequent if not COMMENT.match(lines[indices_by_format[key][0]])] or frequent
    ranked = ranked or [key for key, _ in line_counts.most_common(1)]
    if not ranked:
        return None
    first, *other_indices = (indices_by_format[key][0] for key in ranked)
    is_commented = bool(COMMENT.match(lines[first]))
    competing_lines = [index + 1 for index in other_indices]
    return LineFormat(
        *_parse_line_format(lines[first]), first + 1, is_commented=is_commented, competing_lines=competing_lines
    )


def _parse_line_format(line: str) -> tuple[list[str], list[Field]]:
    """Return the pattern fragments and fields of `line`. Digits and spaces in its fixed text may vary between lines."""
    if not _COMMENT_WITH_OUTPUT.search(line):
        line = _TRAILING_COMMENT.sub("", line)
    fragments = [""]
    fields = []
    label = qualifier = previous_word = ""
    depth = 0  # of brackets
    in_call = was_word = False
    for token in _TOKEN.finditer(line):
        text = token[0]
        kind = token.lastgroup
        before = line[: token.start()]
        after = line[token.end() :].lstrip()
        fragments[-1] += r"[ \t]++" if was_word and kind and before[-1] in " \t" else r"[ \t]*+"
        was_word = bool(kind)
        follows_word = bool(label) and before.endswith(label)
        if kind == "id" or (kind == "value" and _is_value(text, after, before)):
            is_metadata = depth > 0 or after.startswith(":") or before.rstrip().endswith("@") or before.endswith("#")
            is_argument = in_call or bool(re.match("[-=]+>", after))
            column = Field(
                "" if depth and not _ends_with_assignment(before) else label,
                is_metadata=is_metadata,
                is_argument=is_argument,
                is_id=kind == "id",
            )
            column.is_assigned = _ends_with_assignment(before)
            column.qualifier = (
                "" if column_labels.KNOWN_WORDS.isdisjoint(column_labels.split_label(qualifier)) else qualifier
            )
            if depth and (word := re.match(r"([a-z]+)[)\]]", after) or re.search(r"[(\[]([a-z]+) $", before)):
                column.bracketed_word = word[1]
            fields.append(column)
            previous_word = ""
            fragments += [_ID if kind == "id" else _VALUE, ""]
            label = label if depth and not _ends_with_assignment(before) else ""
        elif kind:
            fragments[-1] += _CLOCK if kind == "clock" else re.sub(r"\d+", r"\\d+", re.escape(text))
            qualifier = previous_word if re.search(r"\w[ -]$", before) else ""
            label = previous_word = "" if kind == "clock" else text
        else:
            fragments[-1] += re.escape(text)
            depth = max(depth + (text in "([{<") - (text in ")]}>"), 0)
            in_call = bool(depth) and (in_call or (text == "(" and before[-1:].isalnum()))
            # A label extends across its own brackets, as in `y[3] =` and `sigmoid(1) =`, but not across a prefix's.
            is_own_bracket = (text in "([" and before[-1:].isalnum()) or (text in ")]" and not follows_word)
            label = label if text in '=:"' or is_own_bracket else ""
    fragments[-1] += _TRAILER
    return fragments, fields


def _is_value(token: str, after: str, before: str) -> bool:
    """Return True if `token`, between the texts `before` and `after`, is a value: `a` or `acc` may be hex or a name."""
    if not (re.search(r"\d", token) and column_parser.NUMBER.fullmatch(token)) and re.match(r"=(?!>)|:|\[", after):
        return False
    if _ends_with_assignment(before) and re.match(r"[-+]?\d+(?:\.\d*(?:e[-+]?\d+)?f|'s?[bd]\w+)$", token):
        return True  # a literal that cannot be read, such as 0.5f, must not be skipped as fixed text
    return bool(_NUMBER_OR_UNKNOWN.fullmatch(token) or (before.rstrip().endswith("=") and token in "xz"))


def _ends_with_assignment(before: str) -> bool:
    """Return True if the text `before` a value ends with `=` or `:`, so that the value has its own label."""
    return before.rstrip(' \t"').endswith(("=", ":"))


def find_values(line: str) -> list[str]:
    """Return the tokens of `line` that are numbers or vector ids."""
    tokens = _TOKEN.finditer(line[:MAX_LINE_LENGTH])
    return [token[0] for token in tokens if token.lastgroup == "id" or _NUMBER_OR_UNKNOWN.fullmatch(token[0])]
