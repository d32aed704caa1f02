"""Parses text in Python's expression syntax into a tree that preserves numeric literals. Nothing is executed."""

import ast
import re

from sigref.errors import UsageError
from sigref.formats import literals

MAX_LENGTH = 2_000
NUMBER_PATTERN = re.compile(
    rf"(?<![\w.])(?:{literals.HEX_FLOAT}|0x[0-9a-f]+|{literals.DECIMAL}|\.?(?:infinity|inf|nan))(?![\w.])",
    re.IGNORECASE,
)
_ASCII_EQUIVALENTS = str.maketrans({"−": "-", "≤": "<=", "≥": ">=", "≠": "!=", "×": "*", "·": "*", "π": "pi"})


class Syntax:
    """The syntax tree of `text`.

    In `tree`, a numeric literal is a name made of underscores, since Python would round it or reject it.
    """

    def __init__(self, text: str) -> None:
        if len(text) > MAX_LENGTH:
            raise UsageError(f"it exceeds the limit of {MAX_LENGTH:,} characters. Define subexpressions as functions.")
        self.text = " ".join(text.translate(_ASCII_EQUIVALENTS).split())
        if invalid := re.search("[^ -~]|#", self.text):
            raise UsageError(
                f"cannot read {invalid[0]!r}, at character {invalid.end()}. Write it in plain ASCII, as x**2."
            )
        try:
            self.tree = ast.parse(NUMBER_PATTERN.sub(lambda match: "_" * len(match[0]), self.text), mode="eval").body
        except (SyntaxError, RecursionError, MemoryError) as error:
            column = min(getattr(error, "offset", None) or len(self.text), len(self.text))
            if self.text.count("(") != self.text.count(")"):
                hint = "Its brackets do not match."
            else:
                hint = "Write it as in Python, with * for each product and ** for a power."
            raise UsageError(f"cannot read it at character {column}. {hint}") from None

    def get_source(self, node: ast.expr) -> str:
        """Return the source text of `node`."""
        return self.text[node.col_offset : node.end_col_offset]

    def is_number(self, node: ast.expr) -> bool:
        """Return True if `node` is a numeric literal."""
        return isinstance(node, ast.Name) and bool(NUMBER_PATTERN.fullmatch(self.get_source(node)))
