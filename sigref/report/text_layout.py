"""Text formatting that all report formats share."""

import re
from collections.abc import Iterator, Sequence

MAX_LISTED_NAMES = 3
_CONTROL_CHARACTER = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_CI_COMMAND = re.compile(r"^[^\S\n]*::|##(?:vso)?\[", re.MULTILINE)  # of GitHub Actions and Azure Pipelines


def escape_control_characters(text: str) -> str:
    """Escape whatever in `text` could control a terminal, be a command to a CI runner, or be invalid in XML."""
    text = _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)
    return _CI_COMMAND.sub(lambda match: f"{match[0][:-1]}\\{match[0][-1]}", text)


def format_table(rows: Sequence[Sequence[str]], numeric: Sequence[int] = ()) -> Iterator[str]:
    """Yield `rows` as aligned lines. The columns whose indices are in `numeric` are aligned right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        cells = (f"{cell:{'>' if index in numeric else '<'}{widths[index]}}" for index, cell in enumerate(row))
        yield "  ".join(cells).rstrip()


def format_first_names(names: Sequence[str]) -> str:
    """Join the first MAX_LISTED_NAMES of `names` with commas, and append a count of the others."""
    text = ", ".join(names[:MAX_LISTED_NAMES])
    if len(names) > MAX_LISTED_NAMES:
        text += f" and {len(names) - MAX_LISTED_NAMES:,} more"
    return text


def format_sentence(clause: str) -> str:
    """Return `clause` with its first letter in upper case and a final period."""
    return f"{clause[:1].upper()}{clause[1:].removesuffix('.')}."
