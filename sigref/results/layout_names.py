"""The closed set of layout names. `targets/layouts.py` and `targets/repeated_layouts.py` implement them."""

from typing import TYPE_CHECKING, Literal

Layout = Literal[
    "plain",
    "rank_0",
    "matrix",
    "rank_4",
    "offset",
    "strided",
    "reversed",
    "transposed",
    "gapped",
    "permuted",
    "in_place",
    "strided_out",
    "threads",
    "huge",
]

# The type of a stored field: mypy checks it as a `Layout`, while the reader and the JSON Schema accept any string.
if TYPE_CHECKING:
    StoredLayout = Layout
else:
    StoredLayout = str
